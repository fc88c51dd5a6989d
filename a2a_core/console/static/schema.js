// Reading the JSON Schema of a typed skill's arguments, or of an answer.

import { isObject, isSame, tryParse, typeOf } from "./json.js";
import { plain } from "./words.js";

const BOUNDS = {
  minimum: "at least #",
  maximum: "at most #",
  exclusiveMinimum: "over #",
  exclusiveMaximum: "under #",
  multipleOf: "a multiple of #",
  minLength: "length at least #",
  maxLength: "length at most #",
  minItems: "at least #",
  maxItems: "at most #",
};

/** A schema with its `$ref` followed in `root`. What it says beside the reference wins. */
export function resolve(schema, root) {
  if (!isObject(schema)) return {};
  const { $ref, ...own } = schema;
  const target = $ref && steps($ref.slice(1)).reduce((inner, step) => inner?.[step], root);
  return withExactDecimal(withOneType({ ...(isObject(target) ? target : {}), ...own }));
}

/** A list of types is a union. */
function withOneType(schema) {
  const { type: types, ...rest } = schema;
  if (!Array.isArray(types)) return schema;
  const anyOf = types.map((type) => (type === "null" ? { type } : { ...rest, type }));
  return { description: rest.description, default: rest.default, enum: rest.enum, anyOf };
}

/** Pydantic's Decimal is a number or a string, and only the string arrives with all its digits. */
function withExactDecimal(schema) {
  const { anyOf = [], ...own } = schema;
  const text = anyOf.find((member) => member.format === "decimal");
  const number = anyOf.find((member) => member.type === "number");
  if (!text || !number) return schema;
  const exact = { ...number, ...text }; // the number has the bounds
  const others = anyOf.filter((member) => member !== text && member !== number);
  return others.length ? { ...own, anyOf: [exact, ...others] } : { ...exact, ...own };
}

/** The names and indexes in a JSON Pointer. */
export function steps(pointer) {
  return pointer.split("/").slice(1).map((step) => step.replace(/~1/g, "/").replace(/~0/g, "~"));
}

/** The members of a union, or nothing for another schema. */
export function members(schema, root) {
  if (schema.enum) return undefined; // its `anyOf` only names the values
  return (schema.anyOf ?? schema.oneOf)?.map((member) => resolve(member, root));
}

/** The values that a schema allows, or nothing if it has no such list. */
export function choices(schema) {
  if (schema.const !== undefined) return [schema.const];
  if (schema.type === "null") return [null];
  return schema.enum ?? (schema.type === "boolean" ? [true, false] : undefined);
}

/** What to call one of a schema's choices: the name of an enum's member, if it has one. */
export function choiceName(schema, value) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  const title = schema.anyOf?.find((member) => isSame(member.const, value))?.title;
  return title ?? (plain(value) || '""');
}

/** What to call a member of a union. */
export function memberName(schema) {
  return choices(schema)?.map((value) => choiceName(schema, value)).join(", ") ?? typeName(schema);
}

/** The place of the member that a value is meant for, or -1. The agent takes "2" for 2. */
export function memberFor(all, value) {
  if (value === undefined) return -1;
  const tests = [
    (member) => fits(member, value),
    (member) => typeof value === "string" && fits(member, tryParse(value)),
    (member) => !choices(member) && hasShape(member, value),
  ];
  return tests.map((test) => all.findIndex(test)).find((place) => place !== -1) ?? -1;
}

/** Whether a value is of this schema's kind, which is enough to pick a union's member. */
export function fits(schema, value) {
  if (choices(schema)) return choices(schema).some((choice) => isSame(choice, value));
  if (schema.type === "integer") return /^-?\d+$/.test(JSON.stringify(value));
  if (typeOf(value) !== schema.type) return !schema.type;
  if (!schema.properties) return hasShape(schema, value) && (value !== "" || isText(schema));
  const names = Object.keys(schema.properties);
  const keys = names.map((name) => keyIn(value, name));
  const fitsField = (name, index) => {
    const inner = schema.properties[name];
    if (keys[index] === undefined) return !schema.required?.includes(name);
    return !choices(inner) || fits(inner, value[keys[index]]);
  };
  return Object.keys(value).every((key) => keys.includes(key)) && names.every(fitsField);
}

/** Whether the control for a schema can hold a value, right or wrong. */
export function hasShape(schema, value) {
  const type = typeOf(value);
  if (value === undefined) return true;
  if (schema.properties) return type === "object";
  if (schema.prefixItems) return type === "array" && value.length <= schema.prefixItems.length;
  if (schema.format === "date") return new Date(plain(value)).toJSON()?.slice(0, 10) === value;
  const isNumeric = ["integer", "number"].includes(schema.type) || schema.format === "decimal";
  return isNumeric ? ["number", "string"].includes(type) : type === schema.type;
}

/** Whether an object for the `chosen` member of a union is just as good for its `rival`. */
export function takesAlike(rival, chosen, value) {
  if (!rival.properties || !chosen.properties || !isObject(value)) return false;
  const isShared = (key) => isSame(rival.properties[key], chosen.properties[key]);
  return fits(rival, value) && Object.keys(value).every(isShared);
}

/** An object's key for a property, if it has one. As for the agent, camelCase or snake_case. */
export function keyIn(object, name) {
  if (!isObject(object)) return undefined;
  const snake = name.replace(/(?<=[a-z\d])[A-Z]+/g, (capitals) => `_${capitals.toLowerCase()}`);
  const camel = name.replace(/(?<=[^_])_([^_])/g, (_, letter) => letter.toUpperCase());
  return [name, camel, snake].find((spelling) => Object.hasOwn(object, spelling));
}

/** The arguments that the agent would read from an example, or null if it gives none. */
export function exampleArguments({ properties, required = [] }, example) {
  const values = tryParse(example);
  if (isObject(values)) {
    // The fields of the only argument may come without its name.
    const [only, ...others] = Object.keys(properties);
    const isBare = only && others.length === 0 && keyIn(values, only) === undefined;
    const takesFields = isBare && (properties[only].type ?? "object") === "object";
    return takesFields ? { [only]: values } : values;
  }
  const texts = required.filter((name) => isText(properties[name] ?? {}));
  return texts.length === 1 ? { [texts[0]]: example } : null;
}

/** A short name for a schema's type. */
export function typeName(schema) {
  if (schema.properties) return schema.title ?? "object";
  if (schema.enum) return "choice";
  if (schema.anyOf || schema.oneOf) return "";
  if (schema.type === "array") return "list";
  return schema.format ?? schema.contentEncoding ?? schema.type ?? "JSON";
}

/** A schema's description and bounds, as sentences. */
export function hint(schema) {
  const rules = Object.keys(BOUNDS)
    .filter((keyword) => keyword in schema && !schema.prefixItems)
    .map((keyword) => BOUNDS[keyword].replace("#", JSON.stringify(schema[keyword])));
  if (schema.pattern && !schema.format) rules.push(`matching ${schema.pattern}`);
  const bounds = rules.join(", ").replace(/^./, (first) => first.toUpperCase());
  return [schema.description, bounds && `${bounds}.`, schema.$comment].filter(Boolean).join(" ");
}

/** Whether a schema takes any text. */
export function isText(schema) {
  return schema.type === "string" && typeName(schema) === "string" && !choices(schema);
}
