// Building the page. Text only ever becomes text nodes, so no name can turn into markup.

import { ICONS } from "./icons.js";

export const $ = (id) => document.getElementById(id);

const SVG_TAGS = new Set(["svg", "path", "circle", "text"]);

/** `make("span.soft", {title}, ...children)`. Keys that start with `on` or `--` are handlers and variables. */
export function make(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element[key] = value;
    else if (key.startsWith("--")) element.style.setProperty(key, value);
    else element.setAttribute(key, value);
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

export const icon = (name) =>
  make("svg.icon", { viewBox: "0 0 20 20", "aria-hidden": true }, make("path", { d: ICONS[name] }));

export const plural = (count, noun, many = `${noun}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? noun : many}`;

export const capital = (text) => text[0].toUpperCase() + text.slice(1);

const shownFor = new WeakMap();

/** Rebuild an element only when `facts` differ, so that a click or the focus is not lost to a redraw. */
export function refill(element, facts, build) {
  const key = JSON.stringify(facts);
  if (shownFor.get(element) === key) return;
  shownFor.set(element, key);
  element.replaceChildren(...[build()].flat().filter(Boolean));
}

let toastTimer;

export function toast(text) {
  $("toast").textContent = text;
  $("toast").classList.add("shown");
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => $("toast").classList.remove("shown"), 2200 + 40 * text.length);
}
