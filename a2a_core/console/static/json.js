// JSON that keeps every digit, as the agent's does.

const MAY_NOT_FIT = /\d[\d.]{15}|\de[+-]?\d{3}/i;

/** Like `JSON.parse`, but a number that a double may not hold is kept as it was written. */
export function parse(text) {
  if (!MAY_NOT_FIT.test(text)) return JSON.parse(text);
  return JSON.parse(text, (key, value, { source }) => {
    const isChanged = typeof value === "number" && String(value) !== source;
    return isChanged && MAY_NOT_FIT.test(source) ? JSON.rawJSON(source) : value;
  });
}

/** The value of a text, or undefined if that is not JSON. */
export function tryParse(text) {
  try {
    return parse(text);
  } catch {
    return undefined;
  }
}

/** A value as indented JSON. */
export function pretty(value) {
  return JSON.stringify(value, null, 2);
}

/** Whether a value is a JSON object. */
export function isObject(value) {
  return typeOf(value) === "object";
}

/** The name of a value's type in JSON Schema. */
export function typeOf(value) {
  if (value === null) return "null";
  if (Array.isArray(value)) return "array";
  return JSON.isRawJSON(value) ? "number" : typeof value;
}
