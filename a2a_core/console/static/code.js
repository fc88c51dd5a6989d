// Blocks of code, in colour, with a button that copies them.

import { copyButton, el } from "./dom.js";
import { pretty } from "./json.js";
import { count } from "./words.js";

const MOST_SHOWN = 20_000; // characters
const COLOURED = ["json", "python"];
// A string, with the colon that makes it a key; a number; or a keyword of JSON or Python.
// A string may lack its end, or each quote in it would begin a new search.
const TOKEN = new RegExp(
  [
    /("(?:[^"\\\n]|\\.)*"?)(:?)/,
    /(-?\b\d[\d.]*(?:e[+-]?\d+)?\b)/,
    /\b(?:true|false|null|True|False|None|from|import)\b/,
  ].map((pattern) => pattern.source).join("|"),
  "g",
);

/** A value as JSON, under a title. */
export function jsonBlock(title, value) {
  return codeBlock(title, pretty(value));
}

/** "json", "python", "shell" or "plain" text under a title. If it is long, only a copy has all. */
export function codeBlock(title, text, kind = "json") {
  const shown = text.slice(0, MOST_SHOWN);
  const left = text.length - shown.length;
  return el(
    "figure",
    { class: "code" },
    el("figcaption", {}, el("span", {}, title), copyButton(() => text)),
    el("pre", { class: kind }, COLOURED.includes(kind) ? coloured(shown) : shown),
    left && el("p", { class: "hint" }, `And ${count(left, "more character")}. Copy has them all.`),
  );
}

function coloured(text) {
  const pieces = [];
  let end = 0;
  for (const match of text.matchAll(TOKEN)) {
    const [token, string, colon, number] = match;
    const kind = (colon && "key") || (string && "string") || (number && "number") || "keyword";
    pieces.push(text.slice(end, match.index), el("span", { class: kind }, token));
    end = match.index + token.length;
  }
  return [...pieces, text.slice(end)];
}
