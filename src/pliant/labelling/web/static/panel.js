// The right-hand panel: classes, the model and its estimates, doubts, and the open photo's boxes.

import { attempt } from "./actions.js";
import { $, icon, make, plural, refill } from "./dom.js";
import { chooseClass, renameClass, toggleHidden } from "./editing.js";
import { hover } from "./pointer.js";
import { colourOf, state } from "./state.js";
import { showDoubt } from "./tasks.js";
import { reveal } from "./view.js";

const percent = (share) => `${Math.round(100 * share)}`;
const mean = (aps) => Object.values(aps).reduce((sum, ap) => sum + ap, 0) / Object.keys(aps).length;
const apOf = (aps, name) => (Object.hasOwn(aps, name) ? aps[name] : null);

let followedClass;

export function drawPanel() {
  drawClasses();
  drawModel();
  drawDoubts();
  drawObjects();
}

function drawClasses() {
  const counts = new Map();
  for (const photo of state.order) {
    if (photo.state !== "reviewed") continue;
    for (const [name, count] of Object.entries(photo.counts))
      counts.set(name, (counts.get(name) ?? 0) + count);
  }
  const aps = state.status.estimates.at(-1)?.[1] ?? {};
  const titles = () =>
    make(
      "div.row.class.titles",
      {},
      make("span.spring"),
      make("span.number", {}, "Boxes"),
      make("span.number", {}, "AP"),
    );
  refill($("classes"), [state.classes, [...counts], aps, state.activeClass, [...state.hidden]], () =>
    state.classes.length
      ? [
          titles(),
          ...state.classes.map((name, at) => classRow(name, at, counts.get(name) ?? 0, apOf(aps, name))),
        ]
      : make("p.soft", {}, "None yet. Your first box asks for a name."),
  );
  if (followedClass !== state.activeClass)
    $("classes").querySelector(".chosen")?.scrollIntoView({ block: "nearest" });
  followedClass = state.activeClass;
}

function classRow(name, index, count, ap) {
  const hidden = state.hidden.has(name);
  const tool = (symbol, title, work) => {
    const onclick = (event) => {
      event.stopPropagation();
      attempt(work);
    };
    return make("button.quiet.small", { title, "aria-label": title, onclick }, icon(symbol));
  };
  return make(
    `div.row.class.${name === state.activeClass ? "chosen" : ""}.${hidden ? "unseen" : ""}`,
    { "--colour": colourOf(name), onclick: () => chooseClass(name) },
    make("span.swatch", {}, index < 9 && `${index + 1}`),
    make("span.clipped", { title: name }, name),
    make("span.tools", {}, [
      tool("pen", "Rename or merge (R, M)", () => renameClass(name)),
      tool(hidden ? "closed" : "eye", "Hide or show (H)", () => toggleHidden(name)),
    ]),
    make("span.number", { title: "Reviewed boxes" }, count.toLocaleString("en")),
    make("span.number.ap", { title: "Estimated average precision" }, ap === null ? "–" : percent(ap)),
  );
}

function drawModel() {
  const { quick, full, estimates, generation } = state.status;
  const line = (name, title, { running, photos, error }) => [
    make(`p.activity.${running ? "busy" : photos ? "" : "idle"}`, { title }, [
      make("i"),
      name,
      make("span.number", {}, photos ? plural(photos, "photo") : running ? "training" : "–"),
    ]),
    error && make("p.error", {}, error),
  ];
  const facts = [quick, full].map(({ running, photos, error }) => [running, photos, error]);
  const starting = !state.status.started && !state.status.notice && state.order.length > 0;
  refill($("model"), [facts, starting, estimates, generation > 0, state.classes], () => {
    if (!quick.running && !quick.photos && !quick.error) {
      if (starting) return make("p.activity.busy", {}, make("i"), "Getting ready");
      return make(
        "p.soft",
        {},
        generation
          ? "Your detector proposes. Training starts with the first reviewed photo."
          : "It starts to learn from the first photo that you label.",
      );
    }
    return [
      ...line("Quick model", "Learns each photo within seconds", quick),
      ...line("Full model", "The one that is saved; it follows at its own pace", full),
      ...(estimates.length
        ? growth(estimates)
        : [make("p.soft", {}, "An estimate of its AP comes after a few more photos.")]),
    ];
  });
}

/** The mean AP, how it has grown, and what that means for going on. */
function growth(estimates) {
  const [photos, aps] = estimates.at(-1);
  const earlier = estimates.findLast(([count]) => count <= photos * 0.7);
  const gain = earlier && Math.round(100 * (mean(aps) - mean(earlier[1])));
  const verdict =
    gain >= 3
      ? `Up ${gain} since ${plural(earlier[0], "photo")}: more will help.`
      : `No real gain since ${plural(earlier?.[0] ?? 0, "photo")}.`;
  return [
    make(
      "p.score",
      { title: "On reviewed photos that were held out from training" },
      make("b", {}, percent(mean(aps))),
      make("span.soft", {}, "estimated AP"),
    ),
    estimates.length > 1 && curve(estimates),
    make("p.soft", {}, photos < 10 ? "A rough figure, from so few photos." : earlier ? verdict : ""),
  ];
}

function curve(estimates) {
  const [first, last] = [estimates[0][0], estimates.at(-1)[0]];
  const point = (photos, ap) => [26 + (186 * (photos - first)) / (last - first), 66 - 60 * ap];
  const line = (value) => {
    const points = estimates
      .filter(([, aps]) => value(aps) !== null)
      .map(([photos, aps]) => point(photos, value(aps)));
    return points.map((place, at) => `${at ? "L" : "M"}${place}`).join("");
  };
  const [cx, cy] = point(last, mean(estimates.at(-1)[1]));
  const text = (x, y, anchor, content) => make("text", { x, y, "text-anchor": anchor }, content);
  return make(
    "svg.curve",
    { viewBox: "0 0 220 84", role: "img", "aria-label": "Estimated AP by reviewed photos" },
    [
      make("path.grid", { d: "M26 6H214M26 36H214M26 66H214" }),
      ...state.classes.map((name) =>
        make("path.own", { d: line((aps) => apOf(aps, name)), "--colour": colourOf(name) }),
      ),
      make("path.mean", { d: line(mean) }),
      make("circle", { cx, cy, r: 3 }),
      ...[text(22, 10, "end", "100"), text(22, 69, "end", "0")],
      ...[text(26, 80, "start", `${first}`), text(214, 80, "end", plural(last, "photo"))],
    ],
  );
}

function drawDoubts() {
  const { doubts } = state.status;
  $("doubts-section").hidden = !doubts.length;
  refill($("doubts"), [doubts, state.classes], () =>
    doubts.map((doubt) => {
      const title = `In ${state.photos.get(doubt.photo)?.name}, a “${doubt.label}” looks like ${doubt.rival ? `a “${doubt.rival}”` : "background"}`;
      return make(
        "button.row",
        { title, onclick: () => showDoubt(doubt), "--colour": colourOf(doubt.label) },
        [
          make("i.outline"),
          make("span.clipped", {}, doubt.label, make("span.soft", {}, ` or ${doubt.rival || "nothing"}?`)),
        ],
      );
    }),
  );
}

function drawObjects() {
  const { sheet } = state;
  const boxes = sheet?.visible ?? [];
  const unseen = (sheet?.offered.length ?? 0) - boxes.length;
  const facts = boxes.map((box) => [box.key, box.label, box.pending, box.ignore, box.corners]);
  const row = (box) => {
    const onclick = () => {
      sheet.select(box);
      reveal(box.corners);
    };
    const note = box.ignore
      ? "ignored"
      : !box.pending
        ? ""
        : box.confidence
          ? `${percent(box.confidence)}%`
          : "proposed";
    return make(
      `button.row.${box.key === sheet.selectedKey ? "chosen" : ""}`,
      {
        onclick,
        onpointerenter: () => hover(box),
        onpointerleave: () => hover(null),
        "--colour": colourOf(box.label),
      },
      [
        make(`i.outline.${box.pending ? "pending" : ""}`),
        make("span.clipped", {}, box.label),
        make("span.number", {}, note),
      ],
    );
  };
  refill($("objects"), [facts, sheet?.selectedKey, unseen, state.classes, Boolean(sheet)], () => [
    ...boxes.map(row),
    unseen
      ? make("p.soft", {}, `${plural(unseen, "box", "boxes")} of hidden classes`)
      : sheet && !boxes.length && make("p.soft", {}, "No boxes."),
  ]);
}
