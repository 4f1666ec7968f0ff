// What the parts of the page share. Whoever changes it calls `redraw`.

export const state = {
  status: null, // the server's latest, without its photos
  offline: false,
  photos: new Map(),
  order: [],
  classes: [],
  currentId: null,
  sheet: null, // the open photo's boxes, once they and its picture are there
  fault: "", // why there are none
  activeClass: null,
  hidden: new Set(),
  stateFilter: "all",
  classFilter: "",
  threshold: null, // the person's own, once the slider has moved
  gesture: null,
  searching: false,
};

const COLOURS = [
  "#4fd1ff",
  "#ffcb3d",
  "#ff7ab8",
  "#6ee787",
  "#b79cff",
  "#ff9452",
  "#3fe0c5",
  "#ff6b6b",
  "#d4f25a",
];

export function colourOf(label) {
  const index = state.classes.includes(label) ? state.classes.indexOf(label) : state.classes.length;
  return COLOURS[index] ?? `hsl(${(index * 137.5) % 360} 85% 72%)`;
}

/** A photo's counts of boxes, and its state. Those that a model has searched count as proposed. */
export function summary(photo) {
  const offered = photo.state === "unlabelled" && state.status.proposed[photo.id];
  return offered && Object.keys(offered).length ? { state: "proposed", counts: offered } : photo;
}

export const isDone = (photo) => photo.state === "reviewed" || photo.state === "empty";

export function passesFilters(photo) {
  const own = summary(photo);
  return (
    ["all", own.state].includes(state.stateFilter) &&
    (!state.classFilter || Object.hasOwn(own.counts, state.classFilter))
  );
}

const painters = [];
let due = false;

export const onRedraw = (...some) => painters.push(...some);

export function redraw() {
  if (due) return;
  due = true;
  queueMicrotask(() => {
    due = false;
    if (state.status) painters.forEach((paint) => paint());
  });
}
