// The details of one task: its timeline, what went over the wire, and its calls as code.

import { codeBlock, jsonBlock } from "./code.js";
import { stateBadge } from "./conversation.js";
import { byId, copyButton, el, fill, growingList, setText } from "./dom.js";
import { parse } from "./json.js";
import { curl, httpHead, python, TASK_VARIABLE } from "./snippets.js";
import { brief, clock, count, duration, stateName } from "./words.js";

// Each tab's view, from the task and the client.
const TABS = {
  Timeline: timelineView,
  Request: requestView,
  Frames: framesView,
  curl: curlView,
  Python: pythonView,
};
const ARROWS = { ArrowLeft: -1, ArrowRight: 1 };

/** The pane beside the conversation. */
export class Inspector {
  #client = null;
  #task = null;
  #tab = "Timeline";
  #drawn = []; // what the views were made for
  #views = [];

  constructor() {
    const names = Object.keys(TABS);
    const tabs = names.map((name) => {
      const click = () => this.#open(name);
      const attributes = { id: `tab-${name}`, role: "tab", "aria-controls": "panel", click };
      return el("button", attributes, name);
    });
    fill(byId("tabs"), tabs);
    byId("tabs").onkeydown = ({ key }) => {
      if (!(key in ARROWS)) return;
      this.#open(names.at((names.indexOf(this.#tab) + ARROWS[key]) % names.length));
      byId(`tab-${this.#tab}`).focus();
    };
    this.#open(this.#tab);
  }

  /** Show a task of a client, or with null the empty state. */
  update(task, client) {
    this.#task = task;
    this.#client = client;
    const isShown = Boolean(task?.turns.length);
    byId("no-task").hidden = isShown;
    byId("task-details").hidden = !isShown;
    if (!isShown) {
      this.#drawn = [];
      for (const id of ["task-head", "panel"]) fill(byId(id));
      return;
    }
    // The Python prints the kinds of output that the task has ended with.
    const state = this.#tab === "Python" && task.state;
    const subject = [task, task.id, task.turns.at(-1), this.#tab, state];
    if (subject.some((item, index) => item !== this.#drawn[index])) {
      this.#drawn = subject;
      this.#views = [headView(task), TABS[this.#tab](task, this.#client)];
      fill(byId("task-head"), this.#views[0].node);
      fill(byId("panel"), this.#views[1].node);
    }
    for (const view of this.#views) view.update?.();
  }

  #open(name) {
    this.#tab = name;
    for (const tab of byId("tabs").children) {
      const isOpen = tab.id === `tab-${name}`;
      tab.ariaSelected = String(isOpen);
      tab.tabIndex = isOpen ? 0 : -1;
    }
    byId("panel").setAttribute("aria-labelledby", `tab-${name}`);
    this.update(this.#task, this.#client);
  }
}

function headView(task) {
  const badge = stateBadge(task);
  const title = el("h2", {}, task.id ? "Task" : "Message");
  const id = task.id && [el("code", {}, task.id), copyButton(() => task.id, "Copy id")];
  return { node: [el("div", {}, title, badge.node), el("div", {}, id)], update: badge.update };
}

function timelineView(task) {
  const events = growingList(task.timeline, (event) => eventView(event, task), "timeline");
  const metadata = el("div");
  let shown;
  function update() {
    events.update();
    if (shown === task.metadata) return;
    shown = task.metadata;
    fill(metadata, Object.keys(shown).length && jsonBlock("Metadata", shown));
  }
  return { node: el("div", { class: "stack" }, events.node, metadata), update };
}

function eventView(event, task) {
  const start = task.timeline.find((other) => other.time)?.time;
  const label = el("strong", {}, event.label ?? (event.state && stateName(event.state)));
  const detail = el("p", {}, event.detail);
  const times = event.time && [
    el("span", {}, `+${duration(event.time - start)}`),
    el("small", {}, clock(event.time)),
  ];
  const attributes = { class: "event", "data-kind": event.kind, "data-state": event.state };
  const node = el("div", attributes, el("div", {}, label, detail), el("time", {}, times));
  if (event.kind !== "output") return { node };

  function update() {
    const { artifact, chunks, time, end } = event;
    const span = end > time ? ` in ${duration(end - time)}` : "";
    setText(label, brief(artifact.name ?? "Output"));
    setText(detail, chunks > 1 ? count(chunks, "chunk") + span : event.detail);
  }
  return { node, update };
}

function requestView(task, client) {
  const bodies = task.turns.map((turn, index) => jsonBlock(turnName(index), turn.request));
  const head = codeBlock("Headers", httpHead(client), "plain");
  return { node: el("div", { class: "stack" }, skillNote(task, client), head, bodies) };
}

function curlView(task, client) {
  const blocks = task.turns.map((turn, index) => {
    return codeBlock(turnName(index), curl(client, task, turn.request), "shell");
  });
  const advice = `Before an answer, set ${TASK_VARIABLE} to the task's id in the first reply.`;
  const notes = [skillNote(task, client), blocks.length > 1 && el("p", { class: "hint" }, advice)];
  return { node: el("div", { class: "stack" }, notes, blocks) };
}

function pythonView(task, client) {
  const block = codeBlock("Python", python(client, task), "python");
  return { node: el("div", { class: "stack" }, skillNote(task, client), block) };
}

/** A task's history has its messages, but not a skill that was named beside one. */
function skillNote(task, client) {
  const mayLackSkill = task.turns[0].isRebuilt && !task.skill && client.card.skills.length > 1;
  const words = "This is rebuilt from the task's history. If the call named a skill, add it.";
  return mayLackSkill && el("p", { class: "hint" }, words);
}

function turnName(index) {
  return index ? `Answer ${index}` : "Message";
}

function framesView(task) {
  const frames = growingList(task.frames, frameView, "frames");
  const total = el("span", { class: "hint" });
  const copy = copyButton(() => task.frames.map((frame) => frame.data).join("\n"), "Copy all");
  function update() {
    setText(total, count(task.frames.length, "frame"));
    frames.update();
  }
  return { node: [el("div", { class: "frames-head" }, total, copy), frames.node], update };
}

function frameView(frame) {
  const body = el("div");
  const toggle = () => fill(body, jsonBlock(frame.kind, parse(frame.data)));
  const summary = el("summary", {}, el("small", {}, frame.id ?? "–"), el("code", {}, frame.kind));
  return { node: el("details", { toggle }, summary, body) };
}
