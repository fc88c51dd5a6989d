// The controls for single values. Each is `{node, read}`, and `read` gives undefined for a blank.
// One for a text or a list also has the `empty` value, which the user may choose to send.
//
// They judge as little as they can: what was typed goes to the agent, which words the fault.

import { el } from "./dom.js";
import { isSame, parse, pretty, tryParse, typeOf } from "./json.js";
import { choiceName, choices, fits } from "./schema.js";
import { plain } from "./words.js";

const SAMPLES = {
  time: "09:30:00",
  "date-time": "2030-01-31T09:30:00Z",
  duration: "PT1H30M",
  uuid: "00000000-0000-0000-0000-000000000000",
  decimal: "0.00",
};

/** Input that cannot be sent at all. */
export class Unreadable extends Error {}

/** The control for a string or a number. If it `isStrict`, a number is never sent as text. */
export function scalarControl(schema, initial, isStrict) {
  const isFreeText = schema.type === "string" && !schema.format && !schema.pattern;
  const node = isFreeText ? el("textarea", { rows: "1" }) : el("input", { autocomplete: "off" });
  if (schema.format === "date") node.type = "date";
  const sample = SAMPLES[schema.format];
  node.placeholder = asText(schema.default ?? (sample && `e.g. ${sample}`));
  node.value = asText(schema.format === "date" ? (initial ?? schema.default) : initial);
  let whenBlank = initial === "" ? "" : undefined; // to delete a text is not to ask for ""
  node.addEventListener("input", () => (whenBlank = undefined));

  function read() {
    if (node.validity.badInput) throw new Unreadable("This date is not complete.");
    const text = isFreeText ? node.value : node.value.trim();
    if (text === "") return whenBlank;
    if (schema.type === "string") return text;
    const value = tryParse(text);
    if (isStrict && !fits(schema, value)) throw new Unreadable(`This is no ${schema.type}.`);
    return typeOf(value) === "number" ? value : text;
  }

  return { node, read, empty: isFreeText ? "" : undefined };
}

/** The control for one of some values. Any other `initial` is added, for the agent to judge. */
export function choiceControl(schema, initial, isRequired) {
  const values = choices(schema);
  const given = isRequired && values.length === 1 && initial === undefined ? values[0] : initial;
  const known = [
    values.findIndex((value) => isSame(value, given)),
    values.findIndex((value) => plain(value) === given), // the agent takes "2" for 2
  ].find((place) => place !== -1);
  const options = known === undefined ? [given, ...values] : values;
  const label = (value) => (value === undefined ? "" : choiceName(schema, value));
  const node = el("select", {}, options.map((value) => el("option", {}, label(value))));
  node.selectedIndex = known ?? 0;
  return { node, read: () => options[node.selectedIndex] };
}

/** The control for a value of any shape, typed as JSON. */
export function jsonControl(schema, initial) {
  const sample = schema.type === "object" ? '{"key": …}' : "JSON";
  const placeholder = JSON.stringify(schema.default) ?? sample;
  const node = el("textarea", { class: "mono", rows: "1", spellcheck: "false", placeholder });
  node.value = pretty(initial) ?? "";
  return { node, read: () => readJSON(node.value) };
}

/** The value that was typed as JSON, or undefined if nothing was. Throws `Unreadable`. */
export function readJSON(text) {
  try {
    return text.trim() ? parse(text.trim()) : undefined;
  } catch (error) {
    throw new Unreadable(`This is not JSON. ${error.message}`);
  }
}

function asText(value) {
  return plain(value ?? "");
}
