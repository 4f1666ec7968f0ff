// Keeping up with the server: photos, classes and the model's progress.

import { request } from "./api.js";
import { open, prefetch, propose, refresh } from "./navigation.js";
import { forgetFailures } from "./pictures.js";
import { recover } from "./saving.js";
import { isDone, redraw, state } from "./state.js";

const POLL_MS = 500;
const askedId = location.hash.slice(1);
let firstId;
let latest = Promise.resolve();

/** Requests take turns, so that no answer overtakes a later one. */
export const poll = () => (latest = latest.then(ask));

export async function keepUp() {
  let growing = false;
  for (let round = 0; ; round++) {
    await poll();
    // A folder that was empty is watched for as long as photos keep coming.
    const count = state.order.length;
    if (state.status?.ready && (!count || growing) && round % 3 === 2) {
      await request("POST", "rescan").catch(() => {});
      await poll();
      growing = state.order.length > count;
    }
    await new Promise((resolve) => setTimeout(resolve, document.hidden ? 4 * POLL_MS : POLL_MS));
  }
}

async function ask() {
  const before = state.status;
  const classes = state.classes;
  const status = await request(
    "GET",
    `status?listing=${before?.listing ?? -1}&since=${before?.revision ?? -1}`,
  ).catch(() => null);
  state.offline = !status;
  redraw();
  if (!status) return;
  state.status = status;
  if (status.listing !== before?.listing) {
    forgetFailures();
    state.order = status.photos;
    state.photos = new Map(status.photos.map((photo) => [photo.id, photo]));
  }
  for (const photo of status.photos) {
    const known = state.photos.get(photo.id);
    if (known && photo.revision >= known.revision) Object.assign(known, photo);
  }
  if (
    classes === state.classes &&
    !state.sheet?.boxes.some((box) => box.drawn && !status.classes.includes(box.label))
  ) {
    const renamed = classes.includes(state.activeClass) && !status.classes.includes(state.activeClass);
    state.classes = status.classes;
    if (renamed || !state.activeClass) state.activeClass = status.classes[0] ?? null;
  }
  if (!before) await recover();
  follow(before);
}

function follow(before) {
  const { sheet, status, photos } = state;
  // The first photo shows before it is known which ones wait.
  const provisional = status.ready && !before?.ready && state.currentId === firstId;
  if (provisional || !photos.has(state.currentId)) {
    const first = photos.get(askedId) ?? state.order.find((photo) => !isDone(photo)) ?? state.order[0];
    Object.assign(state, { currentId: null, sheet: null });
    firstId = first?.id;
    if (first) open(first.id);
  } else if (state.fault && before.listing !== status.listing) open(state.currentId);
  else if (sheet && photos.get(sheet.id).revision > sheet.revision) refresh();
  else if (
    sheet?.state === "unlabelled" &&
    !sheet.touched &&
    !sheet.pending.length &&
    sheet.generation < status.generation
  ) {
    propose().catch(() => {});
  }
  if (sheet && status.upcoming[0] !== before?.upcoming[0]) prefetch();
}

addEventListener("focus", refresh);
addEventListener(
  "hashchange",
  () => state.photos.has(location.hash.slice(1)) && open(location.hash.slice(1)),
);
