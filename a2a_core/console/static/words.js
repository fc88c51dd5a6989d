// Values in words.

import { isObject } from "./json.js";

// Control characters, and those that turn text round: with one, "gpj.exe" reads as "exe.jpg".
const UNSEEN = /[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g;
const STATES = {
  "input-required": "Needs input",
  "auth-required": "Needs authorisation",
  lost: "No contact",
};

/** A name, URL or line of code, with the characters that could disguise it written as escapes. */
export function visible(text) {
  return text.replace(UNSEEN, (unseen) => {
    return `\\u${unseen.charCodeAt(0).toString(16).padStart(4, "0")}`;
  });
}

/** The start of a text, on one line. */
export function brief(text, length = 80) {
  const line = visible(text.slice(0, length).replace(/\s+/g, " ").trim());
  return text.length > length ? `${line}…` : line;
}

/** A task's state. */
export function stateName(state) {
  return STATES[state] ?? state[0].toUpperCase() + state.slice(1);
}

/** A number of things, such as "1 chunk" or "10,000 chunks". */
export function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/** A number of bytes. */
export function size(bytes) {
  if (bytes < 1e3) return count(bytes, "byte");
  if (bytes < 1e6) return `${(bytes / 1e3).toFixed(1)} kB`;
  return `${(bytes / 1e6).toFixed(1)} MB`;
}

/** A number of milliseconds. */
export function duration(ms) {
  if (ms < 1e3) return `${Math.max(0, Math.round(ms))} ms`;
  if (ms < 60e3) return `${(ms / 1e3).toFixed(2)} s`;
  return `${Math.floor(ms / 60e3)} min ${Math.floor((ms % 60e3) / 1e3)} s`;
}

/** The time of day, to the millisecond. */
export function clock(time) {
  const date = new Date(time);
  return `${date.toTimeString().slice(0, 8)}.${String(date.getMilliseconds()).padStart(3, "0")}`;
}

/** The time of day for today, and otherwise the date. */
export function when(time) {
  const date = new Date(time);
  if (date.toDateString() !== new Date().toDateString()) return date.toLocaleDateString();
  return date.toTimeString().slice(0, 5);
}

/** A string as it is, and any other value as JSON. */
export function plain(value) {
  return typeof value === "string" ? value : JSON.stringify(value);
}

/** What some parts hold, in a line. */
export function gist(parts, length) {
  const pieces = parts.slice(0, 5).map((part) => {
    if ("text" in part) return part.text;
    if (!("data" in part)) return part.filename ?? "A file";
    if (!isObject(part.data)) return JSON.stringify(part.data);
    const pairs = Object.entries(part.data).map(([name, value]) => `${name}: ${plain(value)}`);
    return pairs.join(", ") || (parts.length === 1 ? "No arguments" : "");
  });
  return brief(pieces.join(" "), length);
}
