// Where a message is written: a form or a box for text, and the files.
//
// It writes to a skill or to a question. The user may turn it to either at any time, and each keeps
// its draft. It turns by itself only while it is not in use, so that no key lands in another draft.

import { asParts, Attachments } from "./attachments.js";
import { readJSON, Unreadable } from "./controls.js";
import { button, byId, el, fill, setText } from "./dom.js";
import { focusIn, schemaForm } from "./form.js";
import { isSame } from "./json.js";
import { exampleArguments } from "./schema.js";
import { brief, gist, size } from "./words.js";

const PLACE = / \(in message\.parts\[\d+\]\)$/; // beside its field, a fault needs no place
const BOXES = ["text", "data"];

/** The form under the conversation. `send(parts, skill, question)` rejects if that is refused. */
export class Composer {
  skill = null;
  question = null;
  #send;
  #forms = new Map(); // of each skill and question
  #drafts = new Map(); // of each question, and one for all skills
  #attachments = new Attachments();
  #isInUse = false; // the user has turned it or changed it, and not sent that yet
  #isSpent = false; // the user has done neither since the last send

  constructor(send) {
    this.#send = send;
    const node = byId("composer");
    node.onsubmit = (event) => {
      event.preventDefault();
      this.#submit();
    };
    node.oninput = () => {
      for (const box of BOXES) this.#draft[box] = byId(box).value;
      this.#draft.files = this.#attachments.files;
      this.#touch();
    };
    node.onkeydown = (event) => {
      if (event.key !== "Enter" || event.isComposing || breaksLine(event)) return;
      const sends = event.ctrlKey || event.metaKey || event.target.matches("textarea");
      if (sends || event.repeat) event.preventDefault();
      if (sends && !event.repeat) node.requestSubmit();
    };
    byId("send").onclick = (event) => event.detail < 2; // a double click is one send
    byId("send-again").onclick = () => {
      this.#touch();
      this.focus();
      this.#submit();
    };
    byId("extra").onclick = () => {
      this.#draft.hasExtra = !this.#draft.hasExtra;
      this.#touch();
      this.#draw();
      byId(this.#form ? "text" : "data").focus();
    };
    byId("stop-answering").onclick = () => {
      this.choose(this.skill);
      this.focus();
    };
  }

  /** Turn to a skill or a question, because the user has asked for it. */
  choose(skill, question = null) {
    this.#turnTo(skill, question);
    this.#touch();
  }

  /** Turn to a skill or a question, unless the composer is in use. */
  offer(skill, question = null) {
    if (!this.#isInUse) this.#turnTo(skill, question);
  }

  /** Leave any question, and take offers again: the user has gone elsewhere. */
  release() {
    this.#isInUse = false;
    this.offer(this.skill);
  }

  /** Take the skills of a new card. A draft for one that has gone is not handed to another. */
  setSkills(skills) {
    const same = skills.find(({ id }) => id === this.skill?.id);
    if (!same) this.offer(skills[0], this.question);
    else if (!isSame(same, this.skill)) this.#turnTo(same, this.question);
  }

  /** Say so if the question that is being answered has ended meanwhile. */
  update() {
    const title = this.#isClosed ? "This question is closed" : "Your answer";
    setText(byId("composer-title"), this.question ? title : this.skill.name);
    setText(byId("stop-answering"), this.#isClosed ? "Back" : "Answer later");
  }

  /** Put the keyboard's focus on the first thing to fill in. */
  focus() {
    if (!this.#form) byId("text").focus();
    else focusIn(this.#form.node.hasChildNodes() ? this.#form.node : byId("send"));
  }

  get #isClosed() {
    return this.question !== null && this.question.id !== this.question.task.question?.id;
  }

  /** `hasExtra` stands for data beside a text, or text beside a form. */
  get #draft() {
    const key = this.question?.id;
    if (!this.#drafts.has(key)) this.#drafts.set(key, { text: "", data: "", files: [] });
    return this.#drafts.get(key);
  }

  get #form() {
    const { id, schema } = this.question ?? this.skill;
    if (!schema) return null;
    const form = this.#forms.get(id);
    if (!isSame(form?.schema, schema)) this.#forms.set(id, schemaForm(schema, form?.keep(schema)));
    return this.#forms.get(id);
  }

  #touch() {
    this.#isInUse = true;
    this.#isSpent = false;
    byId("repeat").hidden = true;
  }

  #turnTo(skill, question) {
    if (skill === this.skill && question === this.question) return;
    const hadFocus = byId("composer").contains(document.activeElement);
    const isOtherSkill = skill.id !== this.skill?.id;
    this.skill = skill;
    this.question = question;
    if (isOtherSkill) this.#draft.hasExtra = false;
    this.#draw();
    this.#clearFaults();
    if (hadFocus) this.focus();
    for (const { field, description } of question?.faults ?? []) {
      this.#form?.showFault(field, description);
    }
  }

  #draw() {
    const { skill, question } = this;
    const form = this.#form;
    const draft = this.#draft;
    const about = [
      skill.description !== skill.name && skill.description,
      skill.files && `Attach ${skill.files}`,
    ].filter(Boolean);
    byId("composer").classList.toggle("answering", question !== null);
    byId("composer-about").textContent = question ? gist(question.parts, 300) : about.join("\n");
    fill(byId("examples"), !question && this.#examples());
    // A form that is put back in its place would lose the focus.
    if (byId("arguments").firstChild !== form?.node) fill(byId("arguments"), form?.node);
    for (const box of BOXES) byId(box).value = draft[box];
    this.#attachments.show(draft.files);
    byId("text").placeholder = question ? "Write an answer" : skill.textHint || "Write a message";
    byId("text").hidden = form !== null && !draft.hasExtra;
    byId("data").hidden = form !== null || !draft.hasExtra;
    byId("extra").textContent = `${draft.hasExtra ? "Remove" : "Add"} ${form ? "text" : "data"}`;
    byId("stop-answering").hidden = question === null;
    this.update();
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
      this.#forms.set(this.skill.id, schemaForm(this.skill.schema, values));
    } else {
      this.#draft.text = example;
      this.#draft.hasExtra ||= this.#form !== null;
    }
    this.#touch();
    this.#draw();
    this.#clearFaults();
    this.focus();
  }

  async #submit() {
    const { skill, question } = this;
    const form = this.#form;
    const draft = this.#draft;
    const sent = { text: shownValue("text"), data: shownValue("data"), files: draft.files };
    let parts;
    this.#clearFaults();
    try {
      parts = this.#parts(sent);
    } catch (error) {
      return this.#showRefusal(error, form);
    }
    // A form stays filled in, so that one field can be changed for the next try.
    byId("repeat").hidden = !this.#isSpent;
    if (this.#isSpent) return;
    this.#isSpent = true;
    for (const box of BOXES) if (sent[box]) draft[box] = "";
    draft.files = [];
    this.#draw();
    this.release();
    try {
      await this.#send([...parts, ...(await asParts(sent.files))], skill, question);
    } catch (error) {
      for (const box of BOXES) draft[box] = [sent[box], draft[box]].filter(Boolean).join("\n");
      draft.files = [...sent.files, ...draft.files];
      const mayMove = !this.#isInUse;
      if (mayMove) this.choose(skill.id === this.skill.id ? this.skill : skill, question);
      this.#draw();
      this.#showRefusal(error, mayMove ? form : null, sent.files);
    }
  }

  /** All but the files. Throws `Unreadable`. */
  #parts({ text, data, files }) {
    if (this.#isClosed) throw new Unreadable("The task no longer waits for this answer.");
    const parts = [];
    const value = readJSON(data);
    const mediaType = this.question ? undefined : this.skill.mediaType;
    if (text.trim()) parts.push({ text });
    if (value !== undefined) parts.push({ data: value });
    if (this.#form) parts.push({ data: this.#form.read(), mediaType });
    if (!parts.length && !files.length) throw new Unreadable("Write a message, or attach a file.");
    return parts;
  }

  #clearFaults() {
    this.#form?.clearFaults();
    byId("refusal").textContent = "";
    byId("repeat").hidden = true;
  }

  #showRefusal(error, form, files) {
    const faults = (error.violations ?? []).filter(({ field }) => field?.startsWith("/"));
    const unplaced = [];
    for (const { field, description } of faults) {
      const text = description.replace(PLACE, "");
      if (!form?.showFault(field, text)) unplaced.push(text);
    }
    const hasAll = faults.length > 0 && faults.length === error.violations.length;
    byId("refusal").textContent = hasAll ? unplaced.join("\n") : inWords(error, files);
    const first = form?.node.querySelector("[aria-invalid]");
    if (first) focusIn(first);
    first?.closest(".field").scrollIntoView({ block: "nearest" });
  }
}

/** Why a message was not taken, and what that means for the user. */
function inWords({ status, message }, files) {
  if (status === 0) return `${message} If it got the message, a second send will repeat it.`;
  if (status === 401) return "That was not sent: it needs a valid token. Send it again with one.";
  if (status !== 413 || files.length === 0) return message;
  const bytes = files.reduce((sum, file) => sum + file.size, 0);
  return `Files travel as base64, so ${size(bytes)} became ${size((bytes * 4) / 3)}.\n${message}`;
}

function shownValue(id) {
  return byId(id).hidden ? "" : byId(id).value;
}

/** Enter breaks the line with Shift, and in JSON. With Ctrl or Command it always sends. */
function breaksLine({ target, shiftKey, ctrlKey, metaKey }) {
  if (ctrlKey || metaKey || !target.matches("textarea")) return false;
  return shiftKey || target.matches(".mono");
}
