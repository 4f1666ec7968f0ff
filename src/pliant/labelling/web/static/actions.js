// Every action, with its keys. Buttons and the list of keys are made from this table.

import { button, close, show } from "./dialog.js";
import { $, icon, make, toast } from "./dom.js";
import * as editing from "./editing.js";
import { goOn, step } from "./navigation.js";
import { cancelGesture } from "./pointer.js";
import { redraw, state } from "./state.js";
import { cycleClassFilter, cycleStateFilter } from "./strip.js";
import * as tasks from "./tasks.js";
import { fit, pan, zoom } from "./view.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const arrows = (modifier) => Object.keys(ARROWS).map((key) => `${modifier}+${key}`);
const MAC = /Mac/.test(navigator.platform);

const always = () => true;
const photos = () => state.currentId;
const shown = () => state.sheet;
const editable = () => state.sheet && !state.status.foreignCount;
const selected = () => editable() && state.sheet.selected;
const pending = () => editable() && state.sheet.visible.filter((box) => box.pending);
const active = () => state.activeClass;
const reviewed = () => state.order.some((photo) => photo.state === "reviewed");

// name: [keys, description, when it can be done, what it does, how to show the keys if not as they are]
const GROUPS = {
  Photo: {
    accept: [["Enter"], "Accept, and go on", editable, editing.accept],
    empty: [["E"], "No objects, and go on", editable, editing.markEmpty],
    next: [["N"], "Next: teaches the most", photos, goOn],
    previous: [["A", "ArrowLeft"], "Previous in the strip", photos, () => step(-1)],
    following: [["D", "ArrowRight"], "Next in the strip", photos, () => step(1)],
    undo: [["Ctrl+Z"], "Undo", editing.lastEdited, editing.undo],
    redo: [
      ["Ctrl+Shift+Z", "Ctrl+Y"],
      "Redo",
      () => state.sheet?.future.length,
      () => state.sheet.redo(),
      ["Ctrl+Shift+Z"],
    ],
  },
  Boxes: {
    addBox: [["B"], "Draw: drag, or", editable, editing.addBoxInTheMiddle],
    select: [
      [".", ","],
      "Select: click, or",
      () => state.sheet?.visible.length,
      (key) => editing.selectAnother(key === "." ? 1 : -1),
    ],
    deselect: [["Escape", "W"], "Select none", shown, () => state.sheet.select(null)],
    move: [arrows("Shift"), "Move", selected, (key) => editing.nudge(ARROWS[key], false), ["Shift+arrows"]],
    resize: [arrows("Alt"), "Resize", selected, (key) => editing.nudge(ARROWS[key], true), ["Alt+arrows"]],
    relabel: [["L"], "Change its class", selected, editing.relabel],
    ignore: [["I"], "Ignore it in training", selected, editing.toggleIgnored],
    remove: [["Delete", "Backspace"], "Delete", selected, () => state.sheet.remove([state.sheet.selected])],
  },
  Proposals: {
    keep: [
      ["Y"],
      "Accept the selected one",
      () => selected()?.pending,
      () => state.sheet.change(state.sheet.selected, {}),
    ],
    reject: [["X"], "Delete them all", () => pending()?.length, () => state.sheet.remove(pending())],
    threshold: [
      ["[", "]"],
      "Threshold",
      shown,
      (key) => editing.setThreshold(state.sheet.threshold + (key === "[" ? -0.05 : 0.05)),
    ],
    similar: [
      ["S"],
      "Find more like mine",
      () => editable() && state.sheet.visible.some((box) => !box.pending),
      () => editing.findSimilar(),
    ],
    propose: [["P"], "Ask the latest model", editable, editing.proposeAgain],
    doubt: [["Q"], "Next doubted box", () => state.status.doubts.length, tasks.showNextDoubt],
  },
  Classes: {
    choose: [
      [..."123456789"],
      "Choose, or relabel",
      always,
      (key) => state.classes[key - 1] && editing.chooseClass(state.classes[key - 1]),
      ["1 to 9"],
    ],
    cycle: [["ArrowUp", "ArrowDown"], "Choose another", active, (key) => cycleClass(ARROWS[key][1])],
    addClass: [["C"], "Add a class", () => state.status.ready, editing.addClass],
    rename: [["R"], "Rename", active, () => editing.renameClass(state.activeClass)],
    merge: [
      ["M"],
      "Merge into another",
      () => state.classes.length > 1,
      () => editing.renameClass(state.activeClass, true),
    ],
    hide: [["H"], "Hide or show", active, () => editing.toggleHidden(state.activeClass)],
  },
  View: {
    zoomIn: [["+", "="], "Zoom in: pinch, or", shown, () => zoom(1.5), ["+"]],
    zoomOut: [["-"], "Zoom out", shown, () => zoom(1 / 1.5)],
    fit: [["0"], "Fit the photo", shown, fit],
    pan: [
      arrows("Ctrl"),
      "Pan: scroll, or",
      shown,
      (key) => pan(ARROWS[key].map((way) => -80 * way)),
      ["Space+drag", "Ctrl+arrows"],
    ],
    filterState: [["F"], "Filter by state", photos, cycleStateFilter],
    filterClass: [["Shift+F"], "Filter by class", photos, cycleClassFilter],
  },
  Folder: {
    saveModel: [["Ctrl+S"], "Save the model", reviewed, tasks.saveModel],
    download: [["G"], "Download the labels", reviewed, tasks.download],
    frames: [["V"], "Take frames from a video", () => state.status.videos.length, tasks.takeFrames],
    rescan: [["U"], "Look for new photos", always, tasks.rescan],
    convert: [["O"], "Convert other formats", () => state.status.foreignCount, () => tasks.convert()],
    help: [["?"], "List the keys", always, showKeys],
  },
};
const ACTIONS = Object.assign({}, ...Object.values(GROUPS));
const REPEATING = new Set([
  "previous",
  "following",
  "move",
  "resize",
  "pan",
  "zoomIn",
  "zoomOut",
  "threshold",
  "select",
]);
const KEY_NAMES = {
  ArrowLeft: "←",
  ArrowRight: "→",
  ArrowUp: "↑",
  ArrowDown: "↓",
  Escape: "Esc",
  Backspace: "⌫",
  Delete: "Del",
};

const keyName = (key) => KEY_NAMES[key] ?? (MAC ? key.replace("Ctrl", "⌘").replace("Alt", "⌥") : key);

function cycleClass(direction) {
  state.activeClass = state.classes.at(
    (state.classes.indexOf(state.activeClass) + direction) % state.classes.length,
  );
}

function showKeys() {
  const line = ([keys, text, , , shownKeys = keys]) =>
    make(
      "p",
      {},
      make("span", {}, text),
      shownKeys.map((key) => make("kbd", {}, keyName(key))),
    );
  const groups = Object.entries(GROUPS).map(([title, own]) =>
    make("section", {}, make("h2", {}, title), Object.values(own).map(line)),
  );
  const onkeydown = (event) => event.key === "?" && close();
  return show("Keys", make("div.keys", {}, groups), [button("Close", "")], { wide: true, onkeydown });
}

/** Do something for the person, and say so if it fails. */
export async function attempt(work) {
  try {
    await work();
  } catch (error) {
    toast(error.message);
  }
  redraw();
}

export function run(name, key) {
  const [, , allowed, work] = ACTIONS[name];
  if (state.status && allowed()) attempt(() => work(key));
}

function keyOf(event) {
  const { key } = event;
  // Which signs need Shift or AltGr depends on the keyboard.
  if (key.length === 1 && !/\p{L}/u.test(key))
    return (event.ctrlKey || event.metaKey) && !event.altKey ? "" : key;
  const name = /^\P{ASCII}$/u.test(key)
    ? event.code.replace("Key", "")
    : key.length === 1
      ? key.toUpperCase()
      : key;
  return [(event.ctrlKey || event.metaKey) && "Ctrl", event.altKey && "Alt", event.shiftKey && "Shift", name]
    .filter(Boolean)
    .join("+");
}

addEventListener("keydown", (event) => {
  if ($("dialog").open || event.target.closest("dialog")) return;
  const key = keyOf(event);
  const native = event.target.matches("button") ? /^(Enter| )$/ : /^(Arrow|Enter| )/;
  if (event.target.matches("button, select, input") && native.test(key)) return;
  const name = Object.keys(ACTIONS).find((name) => ACTIONS[name][0].includes(key));
  if (name || key === " ") event.preventDefault();
  if (state.gesture) return key === "Escape" && cancelGesture();
  // A held key goes no faster than the photos come.
  if (name && (!event.repeat || (REPEATING.has(name) && (state.sheet || state.fault)))) run(name, event.key);
});

// A control that was clicked gives the keys back, so that Enter still accepts.
addEventListener("click", (event) => {
  if (event.detail && !$("dialog").open && document.activeElement.matches("button, input"))
    document.activeElement.blur();
});

for (const element of document.querySelectorAll("[data-action]")) {
  const [[key], text] = ACTIONS[element.dataset.action];
  element.title = `${text.replace(/:.*, or$/, "")} (${keyName(key)})`;
  if (!element.textContent) element.ariaLabel = element.title;
  if (element.dataset.icon) element.prepend(icon(element.dataset.icon));
  if ("key" in element.dataset)
    element.append(make("kbd", { "aria-hidden": true }, key === "Enter" ? "↵" : key));
  element.onclick = () => run(element.dataset.action);
}

export function drawButtons() {
  for (const element of document.querySelectorAll("[data-action]"))
    element.disabled = !ACTIONS[element.dataset.action][2]();
  document.querySelector("[data-action=frames]").hidden = !state.status.videos.length;
  document.querySelector("[data-action=ignore]").ariaPressed = Boolean(state.sheet?.selected?.ignore);
}
