// What concerns the whole folder: the model's file, downloads, conversion, videos.

import { request, send } from "./api.js";
import { button, choose, close, confirm, show } from "./dialog.js";
import { make, plural, toast } from "./dom.js";
import { iou } from "./geometry.js";
import { open, sheets } from "./navigation.js";
import { forgetPictures } from "./pictures.js";
import { flush, outbox } from "./saving.js";
import { state } from "./state.js";
import { poll } from "./status.js";

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const working = (text) => make("p.activity", {}, make("span.spinner"), text);

async function allSaved() {
  await flush();
  if (outbox.size) throw new Error("Some edits are not saved yet.");
}

/** Wait until the full model knows every reviewed photo, unless the person takes the earlier one. */
async function modelIsWanted() {
  await request("POST", "release");
  await poll();
  if (!state.status.started && state.status.notice) throw new Error(state.status.notice);
  if (state.status.full.current) return true;
  const { exists, photos } = state.status.full;
  const body = [working("Training on all reviewed photos. It is saved as soon as it is done.")];
  const earlier = exists && button(`Save the one from ${plural(photos, "photo")}`, "now");
  let answer = null;
  show("Save model", body, [button("Cancel", ""), earlier]).then((value) => (answer = value));
  while (answer === null && !state.status.full.current) await pause(100);
  if (answer === null) close();
  return answer !== "" || state.status.full.current;
}

export async function saveModel() {
  await allSaved();
  if (!(await modelIsWanted())) return;
  if (state.status.full.error) throw new Error(`Training failed: ${state.status.full.error}`);
  const { path, command, photos } = await request("POST", "model");
  const body = [
    make("p", {}, `Trained on ${plural(photos, "photo")}, and saved as `, make("code", {}, path), "."),
    make("p", {}, "This searches a folder of photos with it:"),
    make("pre", {}, make("code", { id: "command" }, command)),
  ];
  if (await show("Model saved", body, [button("Done", "", "primary"), button("Copy command", "copy")])) {
    await navigator.clipboard.writeText(command);
    toast("Copied.");
  }
}

export async function download() {
  const formats = [
    ["COCO", "One JSON file, with any masks and points"],
    ["YOLO", "A text file a photo, zipped; without ignored boxes"],
    ["VOC", "An XML file a photo, zipped"],
  ];
  const chosen =
    formats[
      await choose(
        "Download labels",
        "A copy of the reviewed labels. They are in the folder already.",
        formats,
      )
    ];
  if (!chosen) return;
  await allSaved();
  const response = await send("GET", `export/${chosen[0].toLowerCase()}`);
  const name = response.headers.get("Content-Disposition").split('"')[1];
  make("a", { href: URL.createObjectURL(await response.blob()), download: name }).click();
}

export async function convert(everything = false) {
  const { foreign, foreignCount } = state.status;
  const names = foreign.slice(0, 3).join(", ") + (foreignCount > 3 ? ` and ${foreignCount - 3} more` : "");
  const text = [
    everything
      ? "YOLO files have no room to mark a box as ignored. COCO has."
      : `pliant edits VOC, YOLO and COCO files in place, but not ${names}.`,
    "Labels that no such file holds yet are written as COCO. The originals move, unchanged, into the folder's .pliant subfolder.",
  ];
  if (everything)
    text[1] =
      "All labels are written as COCO. The originals move, unchanged, into the folder's .pliant subfolder.";
  if (!(await confirm("Convert the labels?", text, "Convert"))) return;
  await allSaved();
  const { originals } = await request("POST", "convert", { everything });
  await reread();
  toast(`Converted. The originals are in ${originals}.`);
}

export async function takeFrames() {
  const { videos } = state.status;
  const options = videos.map(({ name, taken }) => [
    name,
    taken ? "Its frames were taken before" : "Not taken yet",
  ]);
  const text = "Frames that differ from one another are saved as photos beside the video, 300 at most.";
  const index = await choose("Take frames from a video", text, options);
  if (index < 0) return;
  const { count } = await request("POST", "frames", { index });
  await poll();
  toast(`${videos[index].name} has ${plural(count, "distinct frame")}.`);
}

export async function rescan() {
  await request("POST", "rescan");
  forgetPictures();
  await reread();
  toast(`The folder has ${plural(state.order.length, "photo")}.`);
}

async function reread() {
  state.sheet = null;
  sheets.clear();
  await poll();
  if (state.currentId) await open(state.currentId);
}

export async function showDoubt(doubt) {
  await open(doubt.photo);
  state.hidden.delete(doubt.label);
  state.sheet?.select(state.sheet.boxes.find((box) => iou(box.corners, doubt.corners) > 0.9));
}

let doubtsSeen = 0;

export const showNextDoubt = () => showDoubt(state.status.doubts[doubtsSeen++ % state.status.doubts.length]);
