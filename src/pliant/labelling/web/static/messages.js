// What the page says of itself: progress, whether all is saved, what went wrong, and what to do next.

import { attempt, run } from "./actions.js";
import { explain } from "./dialog.js";
import { $, capital, icon, make, plural, refill } from "./dom.js";
import { open, sheets } from "./navigation.js";
import { outbox, resolve } from "./saving.js";
import { isDone, state } from "./state.js";

const dismissed = new Set();
const key = (name) => make("kbd", {}, name);
const action = (text, work, kind = "") => make(`button.${kind}`, { onclick: () => attempt(work) }, text);

export function drawMessages() {
  const { status, sheet, order } = state;
  const done = order.filter(isDone).length;
  const name = status.folder.split(/[\\/]/).pop();
  document.title = `${name} · pliant label`;
  Object.assign($("folder"), { textContent: name, title: status.folder });
  $("progress-bar").style.width = `${(100 * done) / (order.length || 1)}%`;
  $("progress-text").textContent = status.ready
    ? `${done.toLocaleString("en")} of ${order.length.toLocaleString("en")} reviewed`
    : "Reading the labels…";

  const photo = state.photos.get(state.currentId);
  const own = !sheet ? photo?.state === "unreadable" && photo.state : shownState(sheet);
  Object.assign($("name"), { textContent: photo?.name ?? "", title: photo?.name ?? "" });
  $("state").textContent = own ? capital(own) + (sheet?.heldOut ? ", held out" : "") : "";
  $("state").dataset.state = own;
  const threshold = sheet?.threshold ?? state.threshold ?? 0.5;
  $("threshold").value = threshold;
  $("threshold").style.setProperty("--at", `${(100 * (threshold - 0.05)) / 0.9}%`);
  $("threshold-value").textContent = `${Math.round(100 * threshold)}%`;

  drawSaved();
  drawBanners();
  refill(
    $("notice"),
    [order.length, status.ready, status.failure, status.videos, state.fault, photo?.state],
    notice,
  );
  const guidance = hint(done);
  const said = guidance.length ? guidance : [facts()];
  $("hint").classList.toggle("guiding", guidance.length > 0);
  refill(
    $("hint"),
    said.map((part) => part.textContent ?? part),
    () => said,
  );
}

function shownState(sheet) {
  if (sheet.state === "reviewed") return sheet.boxes.some((box) => !box.pending) ? "reviewed" : "empty";
  return sheet.pending.length ? "proposed" : sheet.state;
}

function drawSaved() {
  const kind = [...outbox.values()].some((item) => item.error) ? "failed" : outbox.size ? "saving" : "saved";
  const parts = { failed: ["warning", "Not saved"], saving: [null, "Saving…"], saved: ["check", "Saved"] }[
    kind
  ];
  $("saved").className = kind;
  refill($("saved"), kind, () => [parts[0] && icon(parts[0]), parts[1]]);
}

async function settle(id, keepMine) {
  await resolve(id, keepMine);
  if (keepMine) return;
  sheets.delete(id);
  if (state.currentId === id) await open(id);
}

function drawBanners() {
  const { status } = state;
  const banners = [];
  const add = (kind, text, ...buttons) => dismissed.has(text) || banners.push([kind, text, buttons]);
  const addDismissable = (text, ...buttons) =>
    add("", text, ...buttons, ["Dismiss", () => dismissed.add(text)]);
  const failed = [...outbox].filter(([, item]) => item.error);
  const nameOf = (id) => state.photos.get(id)?.name ?? "A photo";

  if (state.offline) {
    const kept = outbox.size ? ` The edits of ${plural(outbox.size, "photo")} wait in this tab.` : "";
    add(
      "bad",
      `Cannot save: pliant is no longer running.${kept} Start it again with --port ${location.port}, and open its new address in this tab.`,
    );
  } else {
    for (const [id, item] of failed.slice(0, 2)) {
      const theirs = () => settle(id, false);
      if (item.conflict)
        add(
          "bad",
          `${nameOf(id)} was changed elsewhere, so your edit is not saved.`,
          ["Keep mine", () => settle(id, true)],
          ["Take the other", theirs],
        );
      else
        add("bad", `Cannot save ${nameOf(id)}: ${item.error}. The edit is kept, and tried again.`, [
          "Discard it",
          theirs,
        ]);
    }
    if (failed.length > 2) add("bad", `${plural(failed.length - 2, "more photo")} cannot be saved either.`);
  }
  if (status.foreignCount) {
    const others = status.foreignCount > 1 ? ` and ${plural(status.foreignCount - 1, "more file")}` : "";
    add(
      "",
      `${status.foreign[0]}${others} cannot be edited in place. You can look, and edit after converting.`,
      ["Convert…", () => run("convert")],
    );
  }
  const [headline, ...cause] = status.notice.split("\n");
  if (headline) addDismissable(headline, ...(cause.length ? [["Why?", () => explain(headline, cause)]] : []));
  if (status.problems.length)
    addDismissable("Some label files have problems.", [
      "Show",
      () => explain("What cannot be read stays in its file as it is.", status.problems),
    ]);
  const videos = status.videos.filter((video) => !video.taken);
  if (videos.length && state.order.length && !Object.keys(status.frames).length) {
    const text = `${videos[0].name} is a video. Its distinct frames can be labelled as photos.`;
    add("video", text, ["Take frames…", () => run("frames")], ["Dismiss", () => dismissed.add(text)]);
  }
  for (const [index, share] of Object.entries(status.frames))
    add("video", `Taking frames from ${status.videos[index]?.name}: ${Math.round(100 * share)}%`);

  refill($("banners"), banners, () =>
    banners.map(([kind, text, buttons]) =>
      make(
        `div.banner.${kind}`,
        {},
        icon(kind === "video" ? "film" : "warning"),
        make("span", {}, text),
        buttons.map((pair) => action(...pair)),
      ),
    ),
  );
}

/** What stands in place of the photo. */
function notice() {
  const { status } = state;
  const card = (symbol, title, text, button) => [
    icon(symbol),
    make("h3", {}, title),
    make("p", {}, text),
    button,
  ];
  if (status.failure)
    return card(
      "warning",
      "The labels cannot be read",
      status.failure,
      action("Read them again", () => run("rescan"), "primary"),
    );
  if (state.fault) {
    const title =
      state.photos.get(state.currentId)?.state === "unreadable"
        ? "This photo cannot be read"
        : "This photo cannot be opened";
    return card(
      "warning",
      title,
      state.fault,
      action("Go on", () => run("next"), "primary"),
    );
  }
  if (state.order.length) return [];
  if (status.videos.length) {
    const text = `There are no photos yet, but ${status.videos[0].name} is a video.`;
    return card(
      "film",
      "Start from a video",
      text,
      action("Take its frames…", () => run("frames"), "primary"),
    );
  }
  const text = [
    "Copy some photos, or a video, into ",
    make("code", {}, status.folder),
    ". They show up here by themselves.",
  ];
  return card("photo", "This folder has no photos yet", text);
}

function facts() {
  const { sheet } = state;
  if (!sheet) return "";
  const own = sheet.offered.length - sheet.pending.length;
  const counts = [
    own && plural(own, "box", "boxes"),
    sheet.pending.length && plural(sheet.pending.length, "proposal"),
    sheet.withheld && `${sheet.withheld} below the threshold`,
  ];
  return [sheet.size.join(" × "), ...counts, sheet.state !== "unlabelled" && sheet.file]
    .filter(Boolean)
    .join("  ·  ");
}

/** The next step, for as long as the person is new here. */
function hint(done) {
  const { sheet, status, order } = state;
  if (!sheet || status.foreignCount) return [];
  if (state.searching) return ["Looking for more like yours…"];
  const finished = order.every((photo) => isDone(photo) || photo.state === "unreadable");
  if (finished && sheet.confirmed && !sheet.selected)
    return ["Every photo is reviewed. Save the model, at the top right."];
  if (sheet.confirmed || done > 3) return [];
  if (sheet.pending.length)
    return ["Dashed boxes are proposals. Correct them, then press ", key("Enter"), "."];
  if (sheet.offered.length) return ["Box every object, then press ", key("Enter"), "."];
  if (sheet.withheld) return ["The model is unsure here. Draw, or lower the threshold with ", key("["), "."];
  if (done && !status.generation) return ["The model is learning. Go on drawing meanwhile."];
  return ["Drag to draw a box around each object. ", key("?"), " lists the keys."];
}
