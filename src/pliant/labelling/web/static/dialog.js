// Questions to the person, one at a time.

import { $, make } from "./dom.js";
import { colourOf } from "./state.js";

const MAX_NAME_LENGTH = 100;
const dialog = $("dialog");
let answer = null;

export const button = (text, value, kind = "") => make(`button.${kind}`, { value }, text);

/** Resolves to the value of the button that ended it, or to "" after Escape. The first button is the default. */
export function show(title, body, buttons, { wide = false, onkeydown = null } = {}) {
  answer?.("");
  const form = make("form", {}, make("h3", {}, title), body, make("div.buttons", {}, buttons));
  Object.assign(dialog, { className: wide ? "wide" : "", onkeydown });
  dialog.replaceChildren(form);
  if (!dialog.open) dialog.showModal();
  form.querySelector("input, .choices button:enabled, .buttons button").focus();
  form.onsubmit = (event) => {
    event.preventDefault();
    close(event.submitter.value);
  };
  return new Promise((resolve) => (answer = resolve));
}

export function close(value = "") {
  dialog.close();
  document.activeElement.blur();
  answer?.(value);
  answer = null;
}

dialog.onclose = () => dialog.open || close();

export async function confirm(title, text, action) {
  const body = [text].flat().map((part) => (typeof part === "string" ? make("p", {}, part) : part));
  return Boolean(await show(title, body, [button(action, "yes", "primary"), button("Cancel", "")]));
}

export const explain = (title, lines) =>
  show(title, make("pre", {}, make("code", {}, lines.join("\n\n"))), [button("Close", "")]);

/** One of `[title, explanation]` pairs, by a click or its number. Resolves to its index, or to -1. */
export async function choose(title, text, options) {
  const buttons = options.map(([name, explanation], at) =>
    make(
      "button",
      { value: at + 1 },
      make("kbd", {}, `${at + 1}`),
      make("span", {}, name, make("small", {}, explanation)),
    ),
  );
  const body = [make("p", {}, text), make("div.choices", {}, buttons)];
  return (
    (await show(title, body, [button("Cancel", "")], {
      onkeydown: (event) => buttons[event.key - 1]?.click(),
    })) - 1
  );
}

/** A class name, typed or chosen; null if there is none. */
export async function askName(title, { value = "", text = "", choices = [], button: action = "OK" }) {
  const input = make("input", {
    type: "text",
    value,
    maxlength: MAX_NAME_LENGTH,
    "aria-label": title,
    placeholder: "Class name",
  });
  const chips = choices.map((name) => {
    const onclick = () => {
      input.value = name;
      close("yes");
    };
    return make(
      "button",
      { type: "button", onclick, "--colour": colourOf(name) },
      make("i.outline"),
      make("span.clipped", {}, name),
    );
  });
  input.oninput = () =>
    chips.forEach(
      (chip, at) => (chip.hidden = !choices[at].toLowerCase().includes(input.value.toLowerCase())),
    );
  const body = [input, text && make("p", {}, text), chips.length && make("div.chips", {}, chips)];
  const answered = show(title, body, [button(action, "yes", "primary"), button("Cancel", "")]);
  input.select();
  // As label files will give it back.
  return (
    ((await answered) &&
      input.value
        .replace(/[\s\p{Cc}]+/gu, " ")
        .trim()
        .normalize()) ||
    null
  );
}
