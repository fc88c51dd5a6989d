// The form for a typed skill, built from its schema.
//
// A field is a control with a name, a hint and a place for its fault. A control that holds fields
// also has `child(step)`, by which a JSON Pointer finds one.

import { choiceControl, jsonControl, scalarControl, Unreadable } from "./controls.js";
import { button, el, fill, icon } from "./dom.js";
import { choices, fits, hint, members, resolve, steps, typeName, valueIn } from "./schema.js";
import { plain } from "./words.js";

const SCALARS = ["string", "integer", "number"];
const DEEPEST = 6; // below this a group opens only when asked, since a type may hold itself
let lastId = 0;

/** The form for the object that `root` describes, filled with any `initial` values. */
export function argumentsForm(root, initial) {
  const top = objectControl(root, initial, { root, depth: 0 });
  return {
    node: top.node,

    /** The arguments. Throws `Unreadable`, after marking the field. */
    read: top.read,

    /** Put a fault beside the field at a pointer, or the nearest above. False if there is none. */
    showFault(pointer, text) {
      let found = null;
      for (const step of steps(pointer)) {
        const child = (found ?? top).child(step);
        if (!child) break;
        found = child;
      }
      found?.showFault(text);
      return found !== null;
    },

    /** Remove all faults. */
    clearFaults: () => clearFaults(top.node),
  };
}

function clearFaults(node) {
  for (const fault of node.querySelectorAll(".fault")) fault.textContent = "";
  for (const input of node.querySelectorAll("[aria-invalid]")) input.ariaInvalid = null;
}

function field(name, given, initial, required, context) {
  const { schema, isNullable } = withoutNull(resolve(given, context.root), context.root);
  const inner = { ...context, depth: context.depth + 1 };
  const control = makeControl(schema, initial, required && !isNullable, inner);
  const isGroup = control.node.matches("div");
  const id = `field-${++lastId}`;
  const label = el("span", { class: "name" }, name);
  const notes = [typeName(schema), (!required || isNullable) && "optional"].filter(Boolean);
  const caption = [label, " ", el("small", {}, notes.join(", "))];
  const fault = el("p", { class: "fault", id: `${id}-fault` });
  const node = el(
    isGroup ? "fieldset" : "div",
    { class: "field" },
    isGroup ? el("legend", {}, caption) : el("label", { for: id }, caption),
    control.node,
    fault,
    el("p", { class: "hint", id: `${id}-hint` }, hint(schema)),
  );
  const described = isGroup ? node : control.node;
  described.id = id;
  described.setAttribute("aria-describedby", `${id}-fault ${id}-hint`);
  if (!isGroup) node.addEventListener("input", () => clearFaults(node));

  function showFault(text) {
    fault.textContent = [fault.textContent, text].filter(Boolean).join("\n");
    described.ariaInvalid = "true";
  }

  function read() {
    try {
      const value = control.read();
      return value === undefined && required && isNullable ? null : value;
    } catch (error) {
      if (!(error instanceof Unreadable) || !error.message) throw error;
      showFault(error.message);
      throw new Unreadable(); // it has no words, so that the fields above do not repeat them
    }
  }

  return { node, label, read, showFault, child: (step) => control.child?.(step) };
}

/** `X | None` is shown as an X that may stay empty, unless empty would mean another default. */
function withoutNull(schema, root) {
  const all = members(schema, root) ?? [];
  const others = all.filter((member) => member.type !== "null");
  if (all.length !== 2 || others.length !== 1 || (schema.default ?? null) !== null) {
    return { schema, isNullable: false };
  }
  const { anyOf, oneOf, default: _, ...own } = schema;
  return { schema: { ...others[0], ...own }, isNullable: true };
}

function makeControl(schema, initial, required, context) {
  const start = initial === undefined ? schema.default : initial;
  if (choices(schema)) return choiceControl(choices(schema), schema, initial, required);
  if (members(schema, context.root)) return unionControl(schema, start, required, context);
  if (schema.properties || schema.prefixItems) {
    const make = () => (schema.properties ? objectControl : tupleControl)(schema, start, context);
    return required && context.depth < DEEPEST ? make() : optionalControl(make, Boolean(start));
  }
  if (schema.type === "array") return listControl(schema, start, required, context);
  if (SCALARS.includes(schema.type)) return scalarControl(schema, initial);
  return jsonControl(schema, initial);
}

function objectControl(schema, initial, context) {
  const fields = new Map();
  for (const [name, inner] of Object.entries(schema.properties)) {
    const value = valueIn(initial, name);
    fields.set(name, field(name, inner, value, schema.required?.includes(name), context));
  }
  function read() {
    const entries = Array.from(fields, ([name, item]) => [name, item.read()]);
    return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
  }
  const node = el("div", { class: "fields" }, Array.from(fields.values(), (item) => item.node));
  return { node, read, child: (name) => fields.get(name) };
}

function tupleControl(schema, initial, context) {
  const fields = schema.prefixItems.map((inner, index) => {
    return field(`[${index}]`, inner, initial?.[index], true, context);
  });
  return {
    node: el("div", { class: "fields" }, fields.map((item) => item.node)),
    read: () => fields.map((item, index) => readItem(item, schema.prefixItems[index])),
    child: (index) => fields[index],
  };
}

function listControl(schema, initial, required, context) {
  const fields = [];
  const add = button([icon("add"), "Add an item"], () => focusIn(addItem().node));
  const node = el("div", { class: "items" }, add);

  function addItem(value) {
    const item = field(`[${fields.length}]`, schema.items, value, true, context);
    const remove = () => {
      fields.splice(fields.indexOf(item), 1);
      fields.forEach((other, index) => (other.label.textContent = `[${index}]`));
      row.remove();
      add.focus();
    };
    const attributes = { "aria-label": "Remove this item", class: "quiet small square" };
    const row = el("div", { class: "item" }, item.node, button(icon("remove"), remove, attributes));
    fields.push(item);
    add.before(row);
    return item;
  }

  function read() {
    const isLeftOut = fields.length === 0 && !required && !schema.default?.length;
    return isLeftOut ? undefined : fields.map((item) => readItem(item, schema.items));
  }

  if (Array.isArray(initial)) initial.forEach((value) => addItem(value));
  return { node, read, child: (index) => fields[index] };
}

/** An item cannot be left out, or the later ones would move. */
function readItem(item, schema) {
  return item.read() ?? (schema?.type === "string" ? "" : null);
}

function unionControl(schema, initial, required, context) {
  const all = members(schema, context.root);
  const name = (member) => choices(member)?.map(plain).join(", ") ?? typeName(member);
  const options = all.map((member) => el("option", {}, name(member)));
  const change = () => choose();
  const select = el("select", { "aria-label": "Type", change }, options);
  const slot = el("div");
  let control;

  function choose(value) {
    const member = all[select.selectedIndex];
    const isAsked = required || value !== undefined || control !== undefined;
    control = makeControl(member, value, isAsked, context);
    control.node.ariaLabel = "Value";
    control.node.hidden = member.type === "null";
    fill(slot, control.node);
  }

  const fitting = initial === undefined ? -1 : all.findIndex((member) => fits(member, initial));
  select.selectedIndex = Math.max(fitting, 0);
  choose(initial);
  return {
    node: el("div", { class: "items" }, select, slot),
    read: () => control.read(),
    child: (step) => control.child?.(step),
  };
}

/** A group that is left out until it is added. */
function optionalControl(make, isOpen) {
  const slot = el("div");
  let control = null;
  const toggle = button("", () => {
    open(control === null);
    focusIn(slot);
  });

  function open(isWanted) {
    control = isWanted ? make() : null;
    fill(slot, control?.node);
    fill(toggle, isWanted ? [icon("remove"), "Leave out"] : [icon("add"), "Fill in"]);
  }

  open(isOpen);
  return {
    node: el("div", { class: "items" }, slot, toggle),
    read: () => control?.read(),
    child: (step) => control?.child(step),
  };
}

/** Move the keyboard's focus to the first control in a node, or to the node if it is one. */
export function focusIn(node) {
  const controls = [node, ...node.querySelectorAll("*")];
  controls.find((item) => item.matches("input, select, textarea, button"))?.focus();
}
