// The strip of thumbnails and its filters. Only those in sight exist, so a folder may be of any size.

import { $, capital, icon, make, refill } from "./dom.js";
import { open } from "./navigation.js";
import { loadThumbnails, thumbnail } from "./pictures.js";
import { passesFilters, redraw, state, summary } from "./state.js";

const ROW_HEIGHT = 118;
const STATES = ["all", "unlabelled", "proposed", "reviewed", "empty"];
const rows = new Map();
let listed = [];
let inSight = [];
let followed = "";

const after = (list, value) => list[(list.indexOf(value) + 1) % list.length];

export const cycleStateFilter = () => (state.stateFilter = after(STATES, state.stateFilter));

export const cycleClassFilter = () => (state.classFilter = after(["", ...state.classes], state.classFilter));

export function drawStrip() {
  drawFilters();
  listed = state.order.filter(passesFilters);
  $("thumbnails").classList.toggle("none", state.order.length > 0 && !listed.length);
  $("thumbnails").style.height = `${listed.length * ROW_HEIGHT + 10}px`;
  const wanted = [state.currentId, state.stateFilter, state.classFilter].join();
  if (followed !== wanted) {
    followed = wanted;
    const strip = $("strip");
    const top = listed.findIndex((photo) => photo.id === state.currentId) * ROW_HEIGHT;
    if (top < strip.scrollTop || top + ROW_HEIGHT > strip.scrollTop + strip.clientHeight) {
      strip.scrollTop = top - (strip.clientHeight - ROW_HEIGHT) / 2;
    }
  }
  drawRows();
}

function drawFilters() {
  const counts = { ...Object.fromEntries(STATES.map((name) => [name, 0])), all: state.order.length };
  for (const photo of state.order) counts[summary(photo).state] = (counts[summary(photo).state] ?? 0) + 1;
  refill($("states"), [counts, state.stateFilter], () =>
    Object.entries(counts).map(([name, count]) => {
      const onclick = () => {
        state.stateFilter = name;
        redraw();
      };
      return make(
        `button.row.${name === state.stateFilter ? "chosen" : ""}`,
        { "data-state": name, onclick, title: "Filter by state (F)" },
        [
          make("i.dot"),
          make("span.clipped", {}, capital(name)),
          make("span.number", {}, count.toLocaleString("en")),
        ],
      );
    }),
  );
  refill($("class-filter"), state.classes, () =>
    ["", ...state.classes].map((name) => new Option(name || "All classes", name)),
  );
  $("class-filter").value = state.classFilter;
}

function drawRows() {
  const first = Math.floor($("strip").scrollTop / ROW_HEIGHT);
  inSight = listed.slice(first, first + Math.ceil($("strip").clientHeight / ROW_HEIGHT) + 2);
  for (const [id, row] of rows) {
    if (inSight.every((photo) => photo.id !== id)) {
      rows.delete(id);
      row.remove();
    }
  }
  inSight.forEach((photo, at) => drawRow(photo, first + at));
  loadThumbnails(
    () => inSight.filter((photo) => photo.state !== "unreadable").map((photo) => photo.id),
    drawRows,
  );
}

function drawRow(photo, index) {
  if (!rows.has(photo.id))
    rows.set(photo.id, $("thumbnails").appendChild(make("div.thumbnail", { onclick: () => open(photo.id) })));
  const row = rows.get(photo.id);
  const own = summary(photo);
  const boxes = Object.values(own.counts).reduce((sum, some) => sum + some, 0);
  const count = state.sheet?.id === photo.id ? state.sheet.offered.length : boxes;
  row.style.top = `${index * ROW_HEIGHT}px`;
  row.title = `${photo.name}: ${own.state}`;
  row.dataset.state = own.state;
  row.classList.toggle("chosen", photo.id === state.currentId);
  refill(row, [own.state, count, Boolean(thumbnail(photo.id))], () => [
    make("div.frame", {}, own.state === "unreadable" ? icon("warning") : thumbnail(photo.id)),
    make(
      "p",
      {},
      make("i.dot"),
      make("span.clipped.path", {}, make("bdi", {}, photo.name.split("/").pop())),
      count && make("span.number", {}, `${count}`),
    ),
  ]);
}

$("strip").onscroll = drawRows;
$("class-filter").onchange = ({ target }) => {
  state.classFilter = target.value;
  target.blur();
  redraw();
};
