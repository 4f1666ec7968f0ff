// Edits on their way to disk. One stays here, and in the tab's storage, until the server has written it.

import { request } from "./api.js";
import { redraw, state } from "./state.js";

const RETRY_MS = 1500;
const writer = crypto.randomUUID();

/** By photo id: `{edit, sheet, error, conflict}`. A later edit of a photo replaces the one that waits. */
export const outbox = new Map();
let sending = null;
let retry;

export function save(sheet, content) {
  const earlier = outbox.get(sheet.id);
  const edit = { ...content, version: sheet.version, writer: earlier?.edit.writer ?? writer };
  outbox.set(sheet.id, { ...earlier, edit, sheet });
  remember();
  flush();
}

/** Resolves when all that can be sent has been tried. */
export function flush() {
  sending ??= sendAll().finally(() => {
    sending = null;
    redraw();
  });
  redraw();
  return sending;
}

/** Settle a conflict: write this tab's edit over the other, or drop it. */
export async function resolve(id, keepMine) {
  if (keepMine) {
    const { version } = await request("GET", `photos/${id}/labels`);
    const item = outbox.get(id);
    outbox.set(id, { sheet: item.sheet, edit: { ...item.edit, version } });
  } else outbox.delete(id);
  remember();
  await flush();
}

/** Send what a reload interrupted. */
export function recover() {
  for (const [id, edit] of JSON.parse(sessionStorage.getItem(storageKey()) ?? "[]")) outbox.set(id, { edit });
  return flush();
}

async function sendAll() {
  const tried = new Set();
  const waiting = () => [...outbox].find(([, item]) => !item.conflict && !tried.has(item.edit));
  for (let next = waiting(); next; next = waiting()) {
    tried.add(next[1].edit);
    await sendOne(...next);
    remember();
    redraw();
  }
  clearTimeout(retry);
  if (outbox.size) retry = setTimeout(flush, RETRY_MS);
}

async function sendOne(id, { edit, sheet }) {
  try {
    const { version, row, classes } = await request("PUT", `photos/${id}/labels`, edit);
    const latest = outbox.get(id);
    if (sheet) Object.assign(sheet, { version, revision: row.revision });
    if (latest?.edit === edit) outbox.delete(id);
    else if (latest) outbox.set(id, { sheet: latest.sheet, edit: { ...latest.edit, version } });
    Object.assign(state.photos.get(id) ?? {}, row);
    state.classes = classes;
  } catch (error) {
    Object.assign(outbox.get(id) ?? {}, { error: error.message, conflict: error.status === 409 });
  }
}

const storageKey = () => `unsaved ${state.status.folder}`;

function remember() {
  try {
    sessionStorage.setItem(storageKey(), JSON.stringify([...outbox].map(([id, item]) => [id, item.edit])));
  } catch {
    sessionStorage.removeItem(storageKey()); // too large to keep: leaving the page still asks first
  }
}

addEventListener("beforeunload", (event) => outbox.size && event.preventDefault());
