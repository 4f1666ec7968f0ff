// One photo's boxes, with their history. Boxes are replaced, never changed, so a snapshot is a list.

import { iou } from "./geometry.js";
import { save } from "./saving.js";
import { redraw, state } from "./state.js";

const USUAL_THRESHOLD = 0.5;
const SAME_OBJECT = 0.45;
let lastKey = 0;

const keyed = (box) => ({
  ignore: false,
  entry: "",
  pending: false,
  confidence: null,
  ...box,
  key: ++lastKey,
});

export class Sheet {
  past = [];
  future = [];
  rejected = [];
  selectedKey = null;
  grewAt = -Infinity; // when proposals last came by themselves

  constructor(id, labels) {
    Object.assign(this, labels, {
      id,
      boxes: labels.boxes.map(keyed),
      confirmed: labels.state === "reviewed",
    });
    // Proposals that are on disk must all show.
    const saved = this.boxes.filter((box) => box.pending).map((box) => box.confidence ?? 1);
    this.threshold = Math.min(state.threshold ?? USUAL_THRESHOLD, ...saved);
  }

  get touched() {
    return this.past.length + this.future.length > 0;
  }

  /** All but the proposals below the threshold. Those of hidden classes are among them. */
  get offered() {
    return this.boxes.filter((box) => !box.pending || (box.confidence ?? 1) >= this.threshold);
  }

  /** How many proposals a lower threshold would show. */
  get withheld() {
    return this.boxes.length - this.offered.length;
  }

  get visible() {
    return this.offered.filter((box) => !state.hidden.has(box.label));
  }

  get pending() {
    return this.offered.filter((box) => box.pending);
  }

  get selected() {
    return this.visible.find((box) => box.key === this.selectedKey);
  }

  select(box) {
    this.selectedKey = box?.key;
    redraw();
  }

  /** Add proposals where there is no box, and none was deleted. What is there never changes. */
  offer(proposals) {
    const taken = [...this.offered, ...this.rejected];
    const fresh = proposals.filter((box) =>
      taken.every((other) => iou(box.corners, other.corners) < SAME_OBJECT),
    );
    const before = this.pending.length;
    const unseen = (box) =>
      !taken.includes(box) && fresh.some((other) => iou(box.corners, other.corners) >= SAME_OBJECT);
    this.boxes = [...this.boxes.filter((box) => !unseen(box)), ...fresh.map(keyed)];
    redraw();
    return this.pending.length - before;
  }

  /** A drawn box takes the place of the proposal that it corrects. */
  add(corners, label) {
    const box = keyed({ corners, label, drawn: true });
    this.#edit([
      ...this.boxes.filter((other) => !other.pending || iou(other.corners, corners) < SAME_OBJECT),
      box,
    ]);
    return box;
  }

  /** A proposal that the person has touched is theirs. */
  change(box, changes) {
    const changed = { ...box, ...changes, pending: false, confidence: null };
    this.#edit(this.boxes.map((other) => (other.key === box.key ? changed : other)));
  }

  remove(boxes) {
    this.rejected.push(...boxes.filter((box) => box.pending));
    this.#edit(this.boxes.filter((box) => !boxes.includes(box)));
  }

  /** Make the photo reviewed, with these boxes. */
  accept(boxes) {
    this.#edit(
      boxes.map((box) => ({ ...box, pending: false, confidence: null })),
      true,
    );
  }

  setThreshold(threshold) {
    const before = this.pending.length;
    this.threshold = threshold;
    if (this.state === "proposed" && this.pending.length !== before) this.#save();
  }

  undo() {
    this.#travel(this.past, this.future);
  }

  redo() {
    this.#travel(this.future, this.past);
  }

  #edit(boxes, finished = false) {
    this.past.push(this.#snapshot());
    Object.assign(this, { boxes, future: [], confirmed: this.confirmed || finished });
    const own = boxes.some((box) => !box.pending);
    // Half-corrected proposals must not train: their misses would count as background.
    if (this.confirmed || (own && (this.state === "reviewed" || !this.pending.length)))
      this.state = "reviewed";
    else this.state = this.pending.length && (this.state !== "reviewed" || own) ? "proposed" : "unlabelled";
    this.#save(finished);
  }

  #snapshot() {
    return { boxes: this.boxes, state: this.state, confirmed: this.confirmed };
  }

  #travel(from, to) {
    to.push(this.#snapshot());
    Object.assign(this, from.pop());
    this.#save();
  }

  #save(finished = false) {
    const kept = {
      reviewed: this.boxes.filter((box) => !box.pending),
      proposed: this.offered,
      unlabelled: [],
    };
    this.editedAt = performance.now();
    save(this, { boxes: kept[this.state], state: this.state, finished });
  }
}
