// Where a message is written: a skill's form or a box for text, and the files.

import { Attachments } from "./attachments.js";
import { readJSON, Unreadable } from "./controls.js";
import { button, byId, el, fill } from "./dom.js";
import { argumentsForm, focusIn } from "./form.js";
import { exampleArguments, onlyText } from "./schema.js";
import { brief, gist } from "./words.js";

const PLACE = / \(in message\.parts\[\d+\]\)$/; // beside its field, a fault needs no place

/** The form at the foot of the conversation. `send(parts)` rejects if the agent refuses them. */
export class Composer {
  skill = null;
  asker = null; // the task whose question is being answered
  #send;
  #forms = new Map(); // by skill, so that what was typed is still there after a change of skill
  #attachments = new Attachments();
  #hasExtra = false; // data beside a text, or text beside a form
  #isSending = false;

  constructor(send) {
    this.#send = send;
    const node = byId("composer");
    node.onsubmit = (event) => {
      event.preventDefault();
      this.#submit();
    };
    node.addEventListener("keydown", (event) => {
      if (!isSendKey(event)) return;
      event.preventDefault();
      node.requestSubmit();
    });
    byId("extra").onclick = () => {
      this.#hasExtra = !this.#hasExtra;
      this.#draw();
      byId(this.#form ? "text" : "data").focus();
    };
    byId("stop-answering").onclick = () => {
      this.answer(null);
      this.focus();
    };
  }

  /** Write to this skill. */
  use(skill) {
    this.skill = skill;
    this.answer(null);
  }

  /** Write the answer to a task's question or, with null, a new message. */
  answer(task) {
    this.asker = task;
    this.#hasExtra = false;
    this.#draw();
  }

  /** Put the keyboard's focus on the first thing to fill in. */
  focus() {
    if (!this.#form) byId("text").focus();
    else focusIn(this.#form.node.hasChildNodes() ? this.#form.node : byId("send"));
  }

  get #form() {
    const schema = this.skill.schema;
    if (this.asker || !schema || onlyText(schema)) return null;
    if (!this.#forms.has(this.skill)) this.#forms.set(this.skill, argumentsForm(schema));
    return this.#forms.get(this.skill);
  }

  #draw() {
    const { skill, asker } = this;
    const form = this.#form;
    const question = gist(asker?.turns.at(-1).endings.at(-1)?.parts ?? []);
    const about = [
      skill.description !== skill.name && skill.description,
      skill.files && `Attach ${skill.files}`,
    ].filter(Boolean);
    const textHint = skill.schema && onlyText(skill.schema)?.description;
    byId("composer").classList.toggle("answering", asker !== null);
    byId("composer-title").textContent = asker ? "Your answer" : skill.name;
    byId("composer-about").textContent = asker ? question : about.join("\n");
    fill(byId("examples"), !asker && this.#examples());
    fill(byId("arguments"), form?.node);
    byId("text").placeholder = asker ? "Write an answer" : textHint || "Write a message";
    byId("text").hidden = form !== null && !this.#hasExtra;
    byId("data").hidden = form !== null || !this.#hasExtra;
    byId("extra").textContent = `${this.#hasExtra ? "Remove" : "Add"} ${form ? "text" : "data"}`;
    byId("stop-answering").hidden = asker === null;
    byId("refusal").textContent = "";
  }

  #examples() {
    const buttons = (this.skill.examples ?? []).map((example) => {
      return button(brief(example, 60), () => this.#fillIn(example), { class: "chip" });
    });
    return buttons.length && [el("span", { class: "hint" }, "Try"), buttons];
  }

  /** Put an example where the agent would: JSON in the fields, and text in the one for text. */
  #fillIn(example) {
    const values = this.#form && exampleArguments(this.skill.schema, example);
    if (values) {
      this.#forms.set(this.skill, argumentsForm(this.skill.schema, values));
    } else {
      byId("text").value = example;
      this.#hasExtra ||= this.#form !== null;
    }
    this.#draw();
    this.focus();
  }

  async #submit() {
    if (this.#isSending) return;
    const form = this.#form;
    this.#setSending(true);
    form?.clearFaults();
    byId("refusal").textContent = "";
    let restore;
    try {
      const parts = await this.#parts(form);
      restore = this.#clear();
      await this.#send(parts);
    } catch (error) {
      restore?.();
      this.#showRefusal(error, form);
    }
    this.#setSending(false);
  }

  async #parts(form) {
    const parts = [];
    const text = shownValue("text");
    const data = readJSON(shownValue("data"));
    if (text.trim()) parts.push({ text });
    if (data !== undefined) parts.push({ data });
    if (form) parts.push({ data: form.read(), mediaType: this.skill.mediaType });
    parts.push(...(await this.#attachments.parts()));
    if (parts.length === 0) throw new Unreadable("Write a message, or attach a file.");
    return parts;
  }

  /** Empty the boxes and the files, and give a function that puts them back. A form stays. */
  #clear() {
    const boxes = [byId("text"), byId("data")].filter((box) => !box.hidden);
    const values = boxes.map((box) => box.value);
    const files = this.#attachments.files;
    for (const box of boxes) box.value = "";
    this.#attachments.set([]);
    return () => {
      boxes.forEach((box, index) => (box.value = values[index] + box.value));
      this.#attachments.set([...files, ...this.#attachments.files]);
    };
  }

  #showRefusal(error, form) {
    const faults = (error.violations ?? []).filter(({ field }) => field?.startsWith("/"));
    const unplaced = [];
    for (const { field, description } of faults) {
      const text = description.replace(PLACE, "");
      if (!form?.showFault(field, text)) unplaced.push(text);
    }
    const hasAll = faults.length > 0 && faults.length === error.violations.length;
    byId("refusal").textContent = hasAll ? unplaced.join("\n") : error.message;
    const first = form?.node.querySelector("[aria-invalid]");
    if (first) focusIn(first);
    first?.closest(".field").scrollIntoView({ block: "nearest" });
  }

  #setSending(isSending) {
    this.#isSending = isSending;
    byId("send").ariaDisabled = String(isSending); // a disabled button would lose the focus
  }
}

function shownValue(id) {
  return byId(id).hidden ? "" : byId(id).value;
}

/** Enter sends. It breaks the line with Shift, and in JSON, where Ctrl or Command sends. */
function isSendKey({ key, target, shiftKey, ctrlKey, metaKey, isComposing }) {
  if (key !== "Enter" || isComposing) return false;
  return ctrlKey || metaKey || (!shiftKey && target.matches("textarea:not(.mono)"));
}
