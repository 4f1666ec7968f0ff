// Boxes are [x1, y1, x2, y2] in pixels of the upright photo.

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export const area = ([x1, y1, x2, y2]) => Math.max(x2 - x1, 0) * Math.max(y2 - y1, 0);

export function iou(first, second) {
  const shared = area(first.map((value, at) => (at < 2 ? Math.max : Math.min)(value, second[at])));
  return shared / (area(first) + area(second) - shared);
}

const MIN_SIDE = 2;

/** The corners in order and inside the photo, or null if too little is left. */
export function tidied([x1, y1, x2, y2], size) {
  const ordered = [Math.min(x1, x2), Math.min(y1, y2), Math.max(x1, x2), Math.max(y1, y2)];
  const box = ordered.map((value, at) => clamp(value, 0, size[at % 2]));
  return Math.min(box[2] - box[0], box[3] - box[1]) >= MIN_SIDE ? box : null;
}

/** Moved by whole pixels, as far as the photo allows. */
export function moved(corners, shift, size) {
  const allowed = shift.map((value, at) =>
    clamp(Math.round(value), -corners[at], size[at] - corners[at + 2]),
  );
  return corners.map((value, at) => value + allowed[at % 2]);
}
