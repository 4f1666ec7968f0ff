// Opening photos, and which one comes next.

import { request } from "./api.js";
import { plural, toast } from "./dom.js";
import { picture } from "./pictures.js";
import { outbox } from "./saving.js";
import { Sheet } from "./sheet.js";
import { isDone, passesFilters, redraw, state } from "./state.js";
import { showPicture } from "./view.js";

/** The photos that were edited, so that their history outlives a step away. */
export const sheets = new Map();
const passed = new Set(); // with "Next", which comes back to them last
const AT_ONCE_MS = 300;
let turn = 0;

export async function open(id) {
  const own = ++turn;
  leave(id);
  Object.assign(state, { currentId: id, sheet: null, gesture: null, fault: "" });
  history.replaceState(null, "", `/${location.search}#${id}`);
  redraw();
  const coming = sheetOf(id);
  coming.catch(() => {});
  try {
    const image = await picture(id);
    if (own !== turn) return;
    if (!state.status.ready) showPicture(id, image); // a large folder's labels take longer than its first photo
    const sheet = await coming;
    if (own !== turn) return;
    showPicture(id, image, sheet.size);
    state.sheet = Object.assign(sheet, { shownAt: performance.now() });
    prefetch();
    if (sheet.state === "unlabelled" && !sheet.touched) propose().catch(() => {});
  } catch (error) {
    if (own === turn) state.fault = error.message;
  }
  redraw();
}

function leave(id) {
  const { sheet } = state;
  if (!sheet?.touched) return;
  sheets.set(sheet.id, sheet);
  if (sheet.id === id || !sheet.pending.length) return;
  const { name } = state.photos.get(sheet.id) ?? {};
  if (sheet.state === "proposed") toast(`${name} stays proposed. It trains once you accept it.`);
  else
    toast(
      `${name} keeps your boxes, without the ${plural(sheet.pending.length, "proposal")} that you did not accept.`,
    );
}

async function sheetOf(id) {
  const waiting = outbox.get(id);
  if (waiting?.sheet) return waiting.sheet;
  const { revision } = state.photos.get(id);
  const labels = { ...(await request("GET", `photos/${id}/labels`)), revision };
  if (waiting) return new Sheet(id, { ...labels, ...waiting.edit });
  const known = sheets.get(id);
  return known?.version === labels.version ? Object.assign(known, { revision }) : new Sheet(id, labels);
}

/** Show the labels anew if another tab or tool has changed them. */
export async function refresh() {
  const { sheet } = state;
  if (!sheet || outbox.has(sheet.id) || state.gesture) return;
  const { version, editedAt } = sheet;
  sheet.revision = state.photos.get(sheet.id).revision;
  const labels = await request("GET", `photos/${sheet.id}/labels`).catch(() => sheet);
  if (labels.version === version || sheet !== state.sheet || sheet.editedAt !== editedAt || state.gesture)
    return;
  toast("This photo's labels were changed elsewhere. These are the new ones.");
  await open(sheet.id);
}

/** Ask the model about the open photo. Unless `asked` for, its answer is dropped once the person has begun. */
export async function propose(asked = false) {
  const { sheet } = state;
  sheet.generation = state.status.generation;
  const offer = await request("GET", `photos/${sheet.id}/proposals`);
  if (!offer || sheet !== state.sheet || (!asked && (sheet.touched || state.gesture || sheet.pending.length)))
    return 0;
  if (!sheet.pending.length) sheet.threshold = state.threshold ?? offer.threshold;
  const count = sheet.offer(offer.boxes);
  if (count && !asked && performance.now() - sheet.shownAt > AT_ONCE_MS) sheet.grewAt = performance.now();
  return count;
}

export function step(direction) {
  const photo = neighbour(direction, passesFilters);
  if (photo) open(photo.id);
  else toast(`This is the ${direction > 0 ? "last" : "first"} photo.`);
}

function neighbour(direction, test) {
  const at = state.order.findIndex((photo) => photo.id === state.currentId);
  return direction > 0
    ? state.order.slice(at + 1).find(test)
    : state.order.slice(0, Math.max(at, 0)).findLast(test);
}

/** Under a filter the next of its photos; else the one that should teach the most. */
function upcoming() {
  const other = (photo) => photo && photo.id !== state.currentId && photo.state !== "unreadable";
  if (state.stateFilter !== "all" || state.classFilter) {
    const test = (photo) => other(photo) && passesFilters(photo);
    return neighbour(1, test) ?? state.order.find(test);
  }
  const waits = (photo) => other(photo) && !isDone(photo) && outbox.get(photo.id)?.edit.state !== "reviewed";
  const ranked = [...state.status.upcoming.map((id) => state.photos.get(id)), ...state.order];
  const fresh = ranked.find((photo) => waits(photo) && !passed.has(photo.id));
  return fresh ?? [...passed].map((id) => state.photos.get(id)).find(waits);
}

export function goOn() {
  passed.delete(state.currentId);
  passed.add(state.currentId);
  const photo = upcoming();
  if (photo) open(photo.id);
  else toast("No other photo waits.");
}

export function prefetch() {
  for (const photo of [upcoming(), neighbour(1, passesFilters)]) {
    if (photo && photo.state !== "unreadable") picture(photo.id);
  }
}
