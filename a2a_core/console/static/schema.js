// Reading the JSON Schema of a typed skill's arguments.

import { isObject, isSame, tryParse, typeOf } from "./json.js";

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
  if (!$ref) return schema;
  const target = steps($ref.slice(1)).reduce((inner, step) => inner?.[step], root);
  return { ...(isObject(target) ? target : {}), ...own };
}

/** The names and indexes in a JSON Pointer. */
export function steps(pointer) {
  return pointer.split("/").slice(1).map((step) => step.replace(/~1/g, "/").replace(/~0/g, "~"));
}

/** The members of a union, or nothing for another schema. */
export function members(schema, root) {
  return (schema.anyOf ?? schema.oneOf)?.map((member) => resolve(member, root));
}

/** The values that a schema allows, or nothing if it has no such list. */
export function choices(schema) {
  if ("const" in schema) return [schema.const];
  if (schema.type === "null") return [null];
  return schema.enum ?? (schema.type === "boolean" ? [true, false] : undefined);
}

/** Whether a value is of this schema's kind, which is enough to pick a union's member. */
export function fits(schema, value) {
  if (choices(schema)) return choices(schema).some((choice) => isSame(choice, value));
  if (schema.type === "integer") return /^-?\d+$/.test(JSON.stringify(value));
  if (typeOf(value) !== schema.type) return !schema.type;
  return Object.entries(schema.properties ?? {}).every(([name, inner]) => {
    const given = valueIn(value, name);
    if (given === undefined) return !schema.required?.includes(name);
    return !choices(inner) || fits(inner, given);
  });
}

/** What an object gives for a property. As for the agent, camelCase and snake_case both do. */
export function valueIn(object, name) {
  if (!isObject(object)) return undefined;
  const snake = name.replace(/(?<=[a-z\d])[A-Z]+/g, (capitals) => `_${capitals.toLowerCase()}`);
  const camel = name.replace(/(?<=[^_])_([^_])/g, (_, letter) => letter.toUpperCase());
  const key = [name, camel, snake].find((spelling) => Object.hasOwn(object, spelling));
  return key === undefined ? undefined : object[key];
}

/** The arguments that the agent would read from an example, or null if it gives none. */
export function exampleArguments({ properties, required = [] }, example) {
  const values = tryParse(example);
  if (isObject(values)) {
    // The fields of the only argument may come without its name.
    const [only, ...others] = Object.keys(properties);
    const isBare = only && others.length === 0 && valueIn(values, only) === undefined;
    const takesFields = isBare && (properties[only].type ?? "object") === "object";
    return takesFields ? { [only]: values } : values;
  }
  const texts = required.filter((name) => isText(properties[name]));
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

/** The schema of the one argument, if that is a required string: plain text then fills it. */
export function onlyText(schema) {
  const [only, ...others] = Object.values(schema.properties);
  return schema.required?.length && others.length === 0 && isText(only) ? only : null;
}

function isText(schema) {
  return schema.type === "string" && typeName(schema) === "string" && !choices(schema);
}
