// The form for a typed skill or question, built from its schema.
//
// A field is a control with a name, a hint and a place for its fault. A control that holds fields
// also has `child(step)`, by which a JSON Pointer finds one. What the user has not set is left out.

import { choiceControl, jsonControl, scalarControl, Unreadable } from "./controls.js";
import { button, el, fill, icon, reportInput } from "./dom.js";
import { isObject, isSame } from "./json.js";
import * as schemas from "./schema.js";

const SCALARS = ["string", "integer", "number"];
const DEEPEST = 6; // below this a group opens only when asked, since a type may hold itself
const OTHER_MEMBER = { showFault() {}, child: () => OTHER_MEMBER }; // its faults are dropped
let lastId = 0;

/** The form for the value that `root` describes, filled with any `initial` one. */
export function schemaForm(root, initial) {
  const schema = schemas.resolve(root, root);
  const context = { root, depth: 0, faults: [] };
  const top = schema.properties
    ? objectControl(schema, initial, context)
    : field("answer", schema, initial, "checked", context);
  return {
    schema: root,
    node: top.node,

    /** The value. Throws `Unreadable`, after marking the fields that are. */
    read() {
      context.faults.length = 0;
      const value = top.read();
      for (const show of context.faults) show();
      if (context.faults.length) throw new Unreadable();
      return value;
    },

    /** What is filled in, of the fields that a changed schema still has. */
    keep({ properties = {} }) {
      const entries = Object.entries(top.read() ?? {});
      return Object.fromEntries(entries.filter(([name]) => Object.hasOwn(properties, name)));
    },

    /** Put a fault beside the field at a pointer, or the nearest above. False if there is none. */
    showFault(pointer, text) {
      let found = top;
      for (const step of schemas.steps(pointer)) {
        const child = found.child(step);
        if (!child) break;
        found = child;
      }
      found.showFault?.(text);
      return "showFault" in found;
    },

    /** Remove all faults. */
    clearFaults: () => clearFaults(top.node),
  };
}

function clearFaults(node) {
  for (const fault of node.querySelectorAll(".fault")) fault.textContent = "";
  for (const input of node.querySelectorAll("[aria-invalid]")) input.ariaInvalid = null;
}

/** `need` is "optional", "required" if the agent will say that it is missing, or "checked" here. */
function field(name, given, initial, need, context) {
  const isRequired = need !== "optional";
  const { schema, isNullable } = withoutNull(given, isRequired, context.root);
  const isOptional = !isRequired || isNullable;
  const id = `field-${++lastId}`;
  const label = el("span", { class: "name" }, name);
  const type = schemas.typeName(schema);
  const notes = [type !== name && type, isOptional && "optional"].filter(Boolean);
  const caption = [label, " ", el("small", {}, notes.join(", "))];
  const fault = el("p", { class: "fault", id: `${id}-fault` });
  const hint = el("p", { class: "hint", id: `${id}-hint` }, schemas.hint(schema));
  const status = el("span", { id: `${id}-status` });
  const sendEmpty = button("Send empty", () => restart(control.empty), { class: "link blank" });
  const unset = button(isRequired ? "Clear" : "Use default", () => restart(), { class: "link" });
  const foot = el("div", { class: "status" }, status, sendEmpty, unset);
  const node = el("div", { class: "field", "data-optional": isOptional, input: edited });
  let control;
  let described; // the control, or the group around it
  let isSet;

  function start(value) {
    isSet = value !== undefined;
    control = makeControl(schema, value, !isOptional, { ...context, depth: context.depth + 1 });
    const isGroup = control.node.matches("div");
    const group = isGroup && el("fieldset", {}, el("legend", {}, caption), control.node);
    fill(node, group || [el("label", { for: id }, caption), control.node], fault, hint, foot);
    described = group || control.node;
    described.id = id;
    described.setAttribute("aria-describedby", `${id}-fault ${id}-hint ${id}-status`);
    showStatus();
  }

  function restart(value) {
    start(value);
    clearFaults(node);
    reportInput(node);
    focusIn(node);
  }

  function edited({ target }) {
    if (target === node) return; // from `restart`, for the fields above
    isSet = true;
    if (target === control.node) clearFaults(node);
    showStatus();
  }

  function showStatus() {
    const value = ownValue();
    const isEmpty = value !== undefined && isSame(value, control.empty);
    const isLeftOut = value === undefined && isOptional;
    const leftOut = isRequired ? "Sends null" : "Uses its default";
    status.textContent = isLeftOut ? leftOut : isEmpty ? `Sends ${JSON.stringify(value)}` : "";
    sendEmpty.hidden = value !== undefined || control.empty === undefined;
    unset.hidden = !isOptional || isLeftOut;
  }

  function showFault(text) {
    fault.textContent = [fault.textContent, text].filter(Boolean).join("\n");
    described.ariaInvalid = "true";
  }

  /** What the control holds, or null if that cannot be read. */
  function ownValue() {
    try {
      return isSet || !isOptional ? control.read() : undefined;
    } catch (error) {
      if (!(error instanceof Unreadable)) throw error;
      context.faults.push(() => showFault(error.message));
      return null;
    }
  }

  function read() {
    const value = ownValue();
    if (value !== undefined) return value;
    if (isRequired && isNullable) return null;
    if (need === "checked") context.faults.push(() => showFault("This is required."));
    return undefined;
  }

  start(isNullable && initial === null ? undefined : initial);
  return { node, label, read, showFault, child: (step) => control.child?.(step) };
}

/** `X | None` is shown as an X that may stay empty, unless empty would mean another default. */
function withoutNull(given, isRequired, root) {
  const schema = schemas.resolve(given, root);
  const all = schemas.members(schema, root) ?? [];
  const others = all.filter((member) => member.type !== "null");
  if (all.length !== 2 || others.length !== 1 || !(isRequired || schema.default === null)) {
    return { schema, isNullable: false };
  }
  const { anyOf, oneOf, default: _, ...own } = schema;
  return { schema: { ...others[0], ...own }, isNullable: true };
}

/** An example's value that the usual control cannot hold is shown as JSON, and so is never lost. */
function makeControl(schema, initial, isRequired, context) {
  const start = initial === undefined ? schema.default : initial;
  const members = schemas.members(schema, context.root);
  if (schemas.choices(schema)) return choiceControl(schema, start, isRequired);
  if (members) return unionControl(members, start, isRequired, context);
  if (!schemas.hasShape(schema, initial)) return jsonControl(schema, initial);
  if (schema.properties || schema.prefixItems) {
    const make = () => (schema.properties ? objectControl : tupleControl)(schema, start, context);
    return isRequired && context.depth < DEEPEST ? make() : optionalControl(make, Boolean(start));
  }
  if (schema.type === "array") return listControl(schema, start, context);
  if (SCALARS.includes(schema.type)) return scalarControl(schema, initial, context.isInUnion);
  return jsonControl(schema, initial);
}

function objectControl(schema, initial, context) {
  const fields = new Map();
  const unknown = new Set(isObject(initial) ? Object.keys(initial) : []);
  const required = context.isInUnion ? "checked" : "required";
  for (const [name, inner] of Object.entries(schema.properties)) {
    const key = schemas.keyIn(initial, name);
    // A tag tells the members of a union apart, so it is sent even if it has a default.
    const isTag = context.isInUnion && schemas.choices(inner)?.length === 1;
    const need = isTag || schema.required?.includes(name) ? required : "optional";
    fields.set(name, field(name, inner, key && initial[key], need, context));
    unknown.delete(key);
  }
  for (const key of unknown) fields.set(key, field(key, {}, initial[key], "optional", context));
  function read() {
    const entries = Array.from(fields, ([name, item]) => [name, item.read()]);
    return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
  }
  const node = el("div", { class: "fields" }, Array.from(fields.values(), (item) => item.node));
  return { node, read, child: (name) => fields.get(name) };
}

function tupleControl(schema, initial, context) {
  const fields = schema.prefixItems.map((inner, index) => {
    const need = index < (schema.minItems ?? Infinity) ? "checked" : "optional";
    return field(inner.title ?? `[${index}]`, inner, initial?.[index], need, context);
  });
  function read() {
    const values = fields.map((item) => item.read());
    const length = values.findLastIndex((value) => value !== undefined) + 1;
    const gap = values.indexOf(undefined, schema.minItems);
    if (gap !== -1 && gap < length) throw new Unreadable("Only the last places can be left out.");
    return values.slice(0, length);
  }
  const node = el("div", { class: "fields" }, fields.map((item) => item.node));
  return { node, read, child: (index) => fields[index] };
}

function listControl(schema, initial, context) {
  const fields = [];
  const add = button([icon("add"), "Add an item"], () => {
    focusIn(addItem().node);
    reportInput(node);
  });
  const node = el("div", { class: "items" }, add);

  function addItem(value) {
    const item = field(`[${fields.length}]`, schema.items, value, "checked", context);
    const remove = () => {
      fields.splice(fields.indexOf(item), 1);
      fields.forEach((other, index) => (other.label.textContent = `[${index}]`));
      row.remove();
      add.focus();
      reportInput(node);
    };
    const attributes = { "aria-label": "Remove this item", class: "quiet small square" };
    const row = el("div", { class: "item" }, item.node, button(icon("remove"), remove, attributes));
    fields.push(item);
    add.before(row);
    return item;
  }

  if (Array.isArray(initial)) initial.forEach((value) => addItem(value));
  const read = () => fields.map((item) => item.read());
  return { node, read, empty: [], child: (index) => fields[index] };
}

/** JSON does not say which member was chosen, so the form checks what would make it another. */
function unionControl(all, initial, isRequired, context) {
  const options = all.map((member) => el("option", {}, schemas.memberName(member)));
  const select = el("select", { "aria-label": "Type", input: () => choose() }, options);
  const slot = el("div");
  const controls = []; // of each member that was chosen, so that its values stay
  const control = () => controls[select.selectedIndex];

  function choose(value) {
    const member = all[select.selectedIndex];
    const isAsked = isRequired || value !== undefined || controls.length > 0;
    const inner = { ...context, isInUnion: true };
    controls[select.selectedIndex] ??= makeControl(member, value, isAsked, inner);
    control().node.ariaLabel = "Value";
    control().node.hidden = member.type === "null";
    fill(slot, control().node);
    clearFaults(slot.closest(".field") ?? slot);
  }

  function read() {
    const value = control().read();
    const chosen = all[select.selectedIndex];
    const earlier = all.slice(0, select.selectedIndex);
    const rival = earlier.find((member) => schemas.takesAlike(member, chosen, value));
    if (!rival) return value;
    const [taken, meant] = [rival, chosen].map(schemas.memberName);
    throw new Unreadable(`This would be read as ${taken}. Fill in a field that only ${meant} has.`);
  }

  select.selectedIndex = Math.max(schemas.memberFor(all, initial), 0);
  choose(initial);
  return {
    node: el("div", { class: "items" }, select, slot),
    read,
    get empty() {
      return control().empty;
    },
    child(step) {
      const isOthers = all.some((member) => Object.hasOwn(member.properties ?? {}, step));
      return control().child?.(step) ?? (isOthers ? OTHER_MEMBER : undefined);
    },
  };
}

/** A group that is built only when it is asked for. */
function optionalControl(make, isOpen) {
  let control = isOpen ? make() : null;
  const open = () => {
    control = make();
    fill(node, control.node);
    focusIn(node);
    reportInput(node);
  };
  const content = control?.node ?? button([icon("add"), "Fill in"], open);
  const node = el("div", { class: "items" }, content);
  return { node, read: () => control?.read(), child: (step) => control?.child(step) };
}

/** Move the keyboard's focus to the first control in a node, or to the node if it is one. */
export function focusIn(node) {
  const controls = [node, ...node.querySelectorAll("*")];
  controls.find((item) => item.matches("input, select, textarea, button"))?.focus();
}
