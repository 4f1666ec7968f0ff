import js from "@eslint/js";
import globals from "globals";

const markup = ["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
  property,
  message: "Names of files and classes must stay text: use make() from dom.js.",
}));

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: "error",
      "prefer-const": "error",
      "no-restricted-globals": ["error", "open", "close", "confirm", "name", "status", "event"],
      "no-restricted-properties": ["error", ...markup],
    },
  },
];
