// What the person does to the open photo and to the classes.

import { request } from "./api.js";
import { askName, confirm } from "./dialog.js";
import { plural, toast } from "./dom.js";
import { clamp, moved, tidied } from "./geometry.js";
import { goOn, open, propose, sheets } from "./navigation.js";
import { flush, outbox } from "./saving.js";
import { redraw, state } from "./state.js";
import { convert } from "./tasks.js";
import { reveal, toPhoto, view } from "./view.js";

const TIME_TO_SEE_MS = 500;

export async function addBox(corners, selects = false) {
  const { sheet } = state;
  if (state.status.foreignCount) return convert();
  if (!state.activeClass) {
    const text = "You can add, rename and merge classes later.";
    state.gesture = { corners }; // so that the box shows meanwhile
    redraw();
    state.activeClass = await askName("What is this?", { text, button: "Add class" });
    state.gesture = null;
    if (!state.activeClass) return redraw();
  }
  const label = state.activeClass;
  state.hidden.delete(label);
  const box = sheet.add(corners, label);
  sheet.select(selects ? box : null); // or choosing the next class would relabel it
  // Where the model offers nothing of a class, its drawn boxes do.
  const own = sheet.offered.filter((box) => box.label === label);
  const unaided = own.length > 1 && own.every((box) => box.drawn) && !sheet.rejected.length;
  if (unaided && !sheet.confirmed && state.status.started) findSimilar(label).catch(() => {});
}

export function addBoxInTheMiddle() {
  const [width, height] = view.room;
  const corners = [
    ...toPhoto([width / 2 - 50, height / 2 - 50]),
    ...toPhoto([width / 2 + 50, height / 2 + 50]),
  ];
  return addBox(tidied(corners.map(Math.round), state.sheet.size), true);
}

/** Propose more objects like the person's own of one class, or of all. */
export async function findSimilar(label) {
  const { sheet } = state;
  if (state.searching) return;
  const examples = (box) => !box.pending && (!label || box.label === label);
  const boxes = [...sheet.offered, ...sheet.rejected].map((box) => ({
    ...box,
    entry: "",
    pending: !examples(box),
  }));
  state.searching = true;
  redraw();
  try {
    const found = await request("POST", `photos/${sheet.id}/similar`, { boxes });
    while (state.gesture) await new Promise(requestAnimationFrame);
    if (sheet !== state.sheet || (label && sheet.confirmed)) return;
    const count = sheet.offer(found.map((box) => ({ ...box, confidence: null }))); // not on the slider's scale
    if (count && label) sheet.grewAt = performance.now();
    if (count || !label) toast(count ? `Found ${count} more like yours.` : "Found no more like yours.");
  } finally {
    state.searching = false;
    redraw();
  }
}

export async function proposeAgain() {
  const count = await propose(true);
  toast(count ? `The model adds ${plural(count, "proposal")}.` : "The model has nothing to add.");
}

/** Nothing is accepted or dropped unseen: hidden boxes among these are shown instead. */
function allSeen(boxes) {
  const unseen = new Set(boxes.map((box) => box.label).filter((label) => state.hidden.has(label)));
  unseen.forEach((label) => state.hidden.delete(label));
  const justCame = boxes.length && performance.now() - state.sheet.grewAt < TIME_TO_SEE_MS;
  if (unseen.size) toast("This photo has boxes of a hidden class. Look at them first.");
  else if (justCame) toast("New proposals have just come. Look at them first.");
  return !unseen.size && !justCame;
}

export function accept() {
  const { sheet } = state;
  if (!sheet.offered.length && sheet.state !== "reviewed")
    return toast("Draw a box first, or press E if there is no object.");
  if (!allSeen(sheet.pending)) return;
  if (!sheet.confirmed || sheet.pending.length) sheet.accept(sheet.offered);
  goOn();
}

export async function markEmpty() {
  const { sheet } = state;
  if (!allSeen(sheet.offered)) return;
  const own = sheet.offered.filter((box) => !box.pending).length;
  const text = `Its ${plural(own, "reviewed box", "reviewed boxes")} will be deleted.`;
  if (own && !(await confirm("No objects in this photo?", text, "Delete and go on"))) return;
  sheet.accept([]);
  goOn();
}

/** With nothing to undo here, go back to the photo that was edited last. */
export async function undo() {
  if (!state.sheet?.past.length) await open(lastEdited().id);
  if (state.sheet?.past.length) state.sheet.undo();
}

export function lastEdited() {
  if (state.sheet?.touched) return state.sheet.past.length ? state.sheet : null;
  const edited = [...sheets.values()].filter((sheet) => sheet.past.length && state.photos.has(sheet.id));
  return edited.sort((first, second) => second.editedAt - first.editedAt)[0];
}

export function toggleIgnored() {
  const { sheet } = state;
  if (!sheet.keepsIgnored) return convert(true);
  sheet.change(sheet.selected, { ignore: !sheet.selected.ignore });
}

export function nudge([x, y], resizes) {
  const { sheet } = state;
  const { corners } = sheet.selected;
  const stride = Math.max(Math.round(2 / view.scale), 1);
  const next = resizes
    ? tidied([corners[0], corners[1], corners[2] + x * stride, corners[3] + y * stride], sheet.size)
    : moved(corners, [x * stride, y * stride], sheet.size);
  if (next) sheet.change(sheet.selected, { corners: next });
}

export function selectAnother(direction) {
  const { visible, selected } = state.sheet;
  const box = visible.at(
    selected ? (visible.indexOf(selected) + direction) % visible.length : Math.min(direction, 0),
  );
  state.sheet.select(box);
  reveal(box.corners);
}

export function setThreshold(value) {
  state.threshold = clamp(Math.round(value * 20) / 20, 0.05, 0.95);
  state.sheet?.setThreshold(state.threshold);
  redraw();
}

/** The class of the next boxes, and of the selected one. */
export function chooseClass(label) {
  const box = state.sheet?.selected;
  state.activeClass = label;
  if (box && box.label !== label && !state.status.foreignCount) {
    state.hidden.delete(label);
    state.sheet.change(box, { label });
  }
  redraw();
}

export function toggleHidden(label) {
  if (!state.hidden.delete(label)) state.hidden.add(label);
  redraw();
}

async function createClass(name) {
  const reply = await request("POST", "classes", { name });
  state.classes = reply.classes;
  return reply.name;
}

export async function addClass() {
  const name = await askName("Add a class", { button: "Add class" });
  if (!name) return;
  state.activeClass = await createClass(name);
  state.sheet?.select(null);
}

export async function relabel() {
  const name = await askName("Class of this box", {
    text: "Choose one, or type a new name.",
    choices: state.classes,
  });
  if (name) chooseClass(state.classes.includes(name) ? name : await createClass(name));
}

export async function renameClass(old, merges = false) {
  const choices = state.classes.filter((name) => name !== old);
  const title = merges ? `Merge “${old}” into` : `Rename “${old}”`;
  const text = !merges && choices.length ? "Or merge it into another class:" : "";
  const name = await askName(title, {
    value: merges ? "" : old,
    text,
    choices,
    button: merges ? "Merge" : "Rename",
  });
  if (!name || name === old) return;
  const warning = `Every “${old}” in the folder becomes a “${name}”. This cannot be undone.`;
  if (choices.includes(name) && !(await confirm("Merge the two classes?", warning, "Merge"))) return;
  await flush();
  if (outbox.size) return toast("Some edits are not saved yet, so no class can be renamed.");
  const reply = await request("POST", "classes/rename", { old, new: name });
  if (state.hidden.delete(old) && !choices.includes(name)) state.hidden.add(reply.name);
  Object.assign(state, { classes: reply.classes, activeClass: reply.name, classFilter: "", sheet: null });
  sheets.clear();
  if (state.currentId) await open(state.currentId);
}
