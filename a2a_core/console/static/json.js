// JSON that keeps every digit, as the agent's does.

/**
 * Like `JSON.parse`, but a number that JavaScript would write otherwise is kept as it was written.
 *
 * So a large integer is not rounded, and 1.0 stays a float. Use `toNumber` to compute with one.
 */
export function parse(text) {
  return JSON.parse(text, (key, value, { source }) => {
    const isChanged = typeof value === "number" && String(value) !== source;
    return isChanged ? JSON.rawJSON(source) : value;
  });
}

/** A number from `parse` as a double, or undefined for any other value. */
export function toNumber(value) {
  return typeOf(value) === "number" ? Number(JSON.stringify(value)) : undefined;
}

/** Whether two values are written the same in JSON. */
export function isSame(one, other) {
  return JSON.stringify(one) === JSON.stringify(other);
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
