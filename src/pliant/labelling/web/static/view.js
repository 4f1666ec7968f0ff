// The photo on the stage: its zoom and place, and its boxes.

import { $, make } from "./dom.js";
import { clamp } from "./geometry.js";
import { picture } from "./pictures.js";
import { colourOf, redraw, state } from "./state.js";

const MARGIN = 18;
const MAX_SCALE = 32;
const MAX_TAGS = 24;
/** Where each handle lies in a box, as shares of its width and height. */
const HANDLES = [0, 0.5, 1]
  .flatMap((y) => [0, 0.5, 1].map((x) => [x, y]))
  .filter(([x, y]) => x !== 0.5 || y !== 0.5);

export const view = { scale: 1, origin: [0, 0], size: [1, 1], fitted: true, hoveredKey: null, room: [1, 1] };
let shown = null;

export const toPhoto = (point) => point.map((value, at) => (value - view.origin[at]) / view.scale);

export const toScreen = (values) => values.map((value, at) => value * view.scale + view.origin[at % 2]);

const fittingScale = () =>
  Math.min(...view.size.map((side, at) => Math.max(view.room[at] - 2 * MARGIN, 1) / side));

/** `size` is the photo's own, which its picture may fall short of. */
export function showPicture(id, image, size = [image.naturalWidth, image.naturalHeight]) {
  const same = shown?.id === id && String(size) === String(view.size);
  shown = { id, image, sharp: image.naturalWidth >= size[0] };
  view.size = size;
  $("picture").replaceChildren(image);
  if (!same) fit();
}

export function fit() {
  Object.assign(view, { scale: fittingScale(), fitted: true });
  pan([0, 0]);
}

/** The middle of the selected box, or else of the stage. */
function middle() {
  const [x1, y1, x2, y2] = state.sheet?.selected
    ? toScreen(state.sheet.selected.corners)
    : [0, 0, ...view.room];
  return [(x1 + x2) / 2, (y1 + y2) / 2];
}

export function zoom(factor, around = middle()) {
  const anchor = toPhoto(around);
  view.scale = clamp(view.scale * factor, fittingScale(), Math.max(MAX_SCALE, fittingScale()));
  view.fitted = view.scale === fittingScale();
  view.origin = around.map((value, at) => value - anchor[at] * view.scale);
  pan([0, 0]);
}

export function pan(shift) {
  view.origin = view.origin.map((value, at) => {
    const spare = view.room[at] - view.size[at] * view.scale;
    return spare >= 2 * MARGIN - 0.01 ? spare / 2 : clamp(value + shift[at], spare - MARGIN, MARGIN);
  });
  drawView();
}

/** Pan until a box is in sight. */
export function reveal(corners) {
  const [x1, y1, x2, y2] = toScreen(corners);
  if (x1 < 0 || y1 < 0 || x2 > view.room[0] || y2 > view.room[1]) {
    pan([(view.room[0] - x1 - x2) / 2, (view.room[1] - y1 - y2) / 2]);
  }
}

export function drawView() {
  place($("picture"), [0, 0, ...view.size]);
  $("picture").classList.toggle("waiting", shown?.id !== state.currentId);
  $("picture").classList.toggle("magnified", view.scale > 6);
  $("zoom").textContent = shown ? `${Math.round(100 * view.scale)}%` : "–";
  sharpen();
  const { sheet, gesture } = state;
  const boxes = (sheet?.visible ?? []).map((box) =>
    gesture?.corners && gesture.box?.key === box.key ? { ...box, corners: gesture.corners } : box,
  );
  if (gesture?.corners && !gesture.box)
    boxes.push({ corners: gesture.corners, label: state.activeClass ?? "", key: 0 });
  $("boxes").replaceChildren(...boxes.map((box) => boxElement(box, boxes.length > MAX_TAGS)));
}

function boxElement(box, crowded) {
  const selected = box.key === state.sheet.selectedKey;
  const note = box.ignore
    ? " · ignored"
    : box.pending && box.confidence
      ? ` ${Math.round(100 * box.confidence)}%`
      : "";
  const element = make(
    "div.box",
    { "--colour": colourOf(box.label) },
    box.key && make("span.tag", {}, box.label + note),
  );
  const [x1, y1, x2, y2] = place(element, box.corners);
  const kinds = { pending: box.pending, ignored: box.ignore, selected, hovered: box.key === view.hoveredKey };
  Object.assign(kinds, {
    high: y1 < 18,
    plain: crowded || x2 - x1 < 44,
    tiny: Math.min(x2 - x1, y2 - y1) < 40,
  });
  element.classList.add(...Object.keys(kinds).filter((kind) => kinds[kind]));
  for (const [x, y] of selected ? HANDLES : []) {
    const handle = element.appendChild(make("i.handle"));
    Object.assign(handle.style, {
      left: `calc(${100 * x}% + ${2 * x - 1}px)`,
      top: `calc(${100 * y}% + ${2 * y - 1}px)`,
    });
  }
  return element;
}

function place(element, corners) {
  const [x1, y1, x2, y2] = toScreen(corners);
  Object.assign(element.style, {
    left: `${x1}px`,
    top: `${y1}px`,
    width: `${x2 - x1}px`,
    height: `${y2 - y1}px`,
  });
  return [x1, y1, x2, y2];
}

/** A large photo comes reduced, and whole once the zoom would show the difference. */
async function sharpen() {
  const own = shown;
  if (
    !own ||
    own.sharp ||
    view.fitted ||
    view.scale * view.size[0] * devicePixelRatio <= own.image.naturalWidth
  )
    return;
  own.sharp = true;
  const image = await picture(own.id, "full").catch(() => own.image);
  if (shown === own) $("picture").replaceChildren(image);
}

new ResizeObserver(([{ contentRect }]) => {
  view.room = [contentRect.width, contentRect.height];
  if (view.fitted) fit();
  else zoom(1);
  redraw();
}).observe($("stage"));
