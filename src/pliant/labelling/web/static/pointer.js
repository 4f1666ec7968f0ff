// Mouse, trackpad and pen on the stage. A drag draws, unless it starts on the selected box; a click selects.

import { $ } from "./dom.js";
import { addBox } from "./editing.js";
import { area, moved, tidied } from "./geometry.js";
import { redraw, state } from "./state.js";
import { drawView, pan, toPhoto, toScreen, view, zoom } from "./view.js";

const REACH = 7; // screen pixels within which an edge can be taken
const DRAG = 4; // below which a drag is a click
const stage = $("stage");
let spaceDown = false;

function pointOf(event) {
  const { left, top } = stage.getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}

/** The boxes under a point, the smallest first. */
function boxesAt([x, y]) {
  const holds = ([x1, y1, x2, y2]) => x > x1 - 3 && x < x2 + 3 && y > y1 - 3 && y < y2 + 3;
  const under = (state.sheet?.visible ?? []).filter((box) => holds(toScreen(box.corners)));
  return under.sort((first, second) => area(first.corners) - area(second.corners));
}

/** Which edges of the selected box a point would take, as shares of its sides; [0.5, 0.5] is the whole box. */
function gripAt(point) {
  const box = state.sheet?.selected;
  if (!box) return null;
  const corners = toScreen(box.corners);
  const grip = point.map((value, at) => {
    const [low, high] = [corners[at], corners[at + 2]];
    const inner = Math.min(REACH, (high - low) / 4);
    if (value < low - REACH || value > high + REACH) return null;
    return value < low + inner ? 0 : value > high - inner ? 1 : 0.5;
  });
  return grip.includes(null) ? null : grip;
}

function cursorOf([x, y]) {
  if (x === 0.5) return y === 0.5 ? "move" : "ns-resize";
  return y === 0.5 ? "ew-resize" : x === y ? "nwse-resize" : "nesw-resize";
}

function dragged({ box, grip, start }, point) {
  const { size } = state.sheet;
  const now = toPhoto(point);
  const shift = now.map((value, at) => value - start[at]);
  if (!box) return tidied([...start, ...now].map(Math.round), size);
  if (cursorOf(grip) === "move") return moved(box.corners, shift, size);
  const follows = (at) => grip[at % 2] === Math.floor(at / 2);
  return tidied(
    box.corners.map((value, at) => (follows(at) ? Math.round(value + shift[at % 2]) : value)),
    size,
  );
}

stage.onpointerdown = (event) => {
  if (!state.sheet || state.gesture) return;
  const point = pointOf(event);
  const grip = gripAt(point);
  const pans = spaceDown || event.button !== 0;
  state.gesture = {
    pans,
    grip,
    box: grip && state.sheet.selected,
    start: toPhoto(point),
    first: point,
    last: point,
  };
  stage.setPointerCapture(event.pointerId);
};

stage.onpointermove = (event) => {
  const point = pointOf(event);
  const { gesture } = state;
  const grip = gesture ? gesture.grip : gripAt(point);
  const pans = gesture ? gesture.pans : spaceDown;
  stage.style.cursor = !state.sheet ? "" : pans ? "grab" : grip ? cursorOf(grip) : "crosshair";
  stage.classList.toggle("aiming", stage.style.cursor === "crosshair");
  $("guide-x").style.translate = `${Math.floor(point[0])}px 0`;
  $("guide-y").style.translate = `0 ${Math.floor(point[1])}px`;
  if (!gesture) return hover(boxesAt(point)[0]);
  gesture.drags ||= Math.hypot(...point.map((value, at) => value - gesture.first[at])) > DRAG;
  if (gesture.pans) pan(point.map((value, at) => value - gesture.last[at]));
  else if (gesture.drags) {
    gesture.corners = dragged(gesture, point) ?? gesture.corners;
    if (!gesture.box) state.sheet.selectedKey = view.hoveredKey = null;
    drawView();
  }
  gesture.last = point;
};

stage.onpointerup = (event) => {
  const { gesture, sheet } = state;
  cancelGesture();
  if (!gesture || gesture.pans) return;
  if (!gesture.drags) {
    // Another click goes on to the box behind.
    const under = boxesAt(pointOf(event));
    sheet.select(under[(under.indexOf(sheet.selected) + 1) % under.length]);
  } else if (gesture.corners && gesture.box) sheet.change(gesture.box, { corners: gesture.corners });
  else if (gesture.corners) addBox(gesture.corners);
};

stage.onpointercancel = cancelGesture;
stage.oncontextmenu = (event) => event.preventDefault();
stage.onpointerleave = () => {
  stage.classList.remove("aiming");
  hover(null);
};

export function cancelGesture() {
  state.gesture = null;
  redraw();
}

export function hover(box) {
  if (view.hoveredKey === box?.key) return;
  view.hoveredKey = box?.key;
  drawView();
}

// A trackpad's pinch comes as a wheel event with Ctrl held, and in Safari as a gesture.
function onWheel(event) {
  event.preventDefault();
  const [x, y] = [event.deltaX, event.deltaY].map((delta) => delta * (event.deltaMode ? 30 : 1));
  if (event.ctrlKey || event.metaKey)
    zoom(Math.exp((-Math.sign(y) * Math.min(Math.abs(y), 25)) / 100), pointOf(event));
  else pan([-x, -y]);
}
stage.addEventListener("wheel", onWheel, { passive: false });

let pinched = 1;
for (const type of ["gesturestart", "gesturechange"]) {
  stage.addEventListener(type, (event) => {
    event.preventDefault();
    if (type === "gesturechange") zoom(event.scale / pinched, pointOf(event));
    pinched = event.scale;
  });
}

for (const type of ["keydown", "keyup", "blur"]) {
  addEventListener(type, (event) => {
    if (event.code === "Space" || type === "blur") spaceDown = type === "keydown";
  });
}
