// Pictures from the server, kept so that going on or back costs nothing.

import { picturePath, send } from "./api.js";

const KEPT_PICTURES = 10;
const KEPT_THUMBNAILS = 600;
const pictures = new Map();
const thumbnails = new Map();

async function load(id, kind) {
  const image = new Image();
  image.alt = "";
  image.src = URL.createObjectURL(await (await send("GET", picturePath(id, kind))).blob());
  try {
    await image.decode();
  } finally {
    URL.revokeObjectURL(image.src);
  }
  return image;
}

function keep(cache, limit, key, value) {
  cache.delete(key);
  cache.set(key, value);
  if (cache.size > limit) cache.delete(cache.keys().next().value);
  return value;
}

/** A promise of the decoded <img>. */
export function picture(id, kind = "screen") {
  const key = `${kind} ${id}`;
  const promise = pictures.get(key) ?? load(id, kind);
  promise.catch(() => pictures.delete(key));
  return keep(pictures, KEPT_PICTURES, key, promise);
}

export const thumbnail = (id) => thumbnails.get(id);

let loading = false;

/** Load those that `wanted()` still names, one at a time, so that they never hold up the open photo. */
export async function loadThumbnails(wanted, onLoad) {
  if (loading) return;
  loading = true;
  const missing = () => wanted().find((id) => !thumbnails.has(id));
  for (let id = missing(); id; id = missing()) {
    await Promise.allSettled(pictures.values());
    keep(thumbnails, KEPT_THUMBNAILS, id, await load(id, "thumbnail").catch(() => null));
    onLoad();
  }
  loading = false;
}

export function forgetFailures() {
  for (const [id, image] of thumbnails) if (!image) thumbnails.delete(id);
}

export function forgetPictures() {
  pictures.clear();
  thumbnails.clear();
}
