// What the console knows of one task: the fold of the frames that it has read.

import { isSame, toNumber } from "./json.js";
import { gist } from "./words.js";

const WAITING = ["input-required", "auth-required"];
const FINISHED = ["completed", "failed", "canceled", "rejected"];

/** The short name of a status's state, in either version: "input-required", for example. */
export function stateOf(status) {
  return status.state.replace("TASK_STATE_", "").toLowerCase().replace("_", "-");
}

/** Whether a task in this state has ended. */
export function isFinished(state) {
  return FINISHED.includes(state);
}

/** Whether a task in this state has ended, or waits for the caller. */
export function isSettled(state) {
  return isFinished(state) || WAITING.includes(state);
}

/** The fields by which the sidebar lists a task, from a snapshot. */
export function summaryOf({ id, contextId, status, history = [] }) {
  const first = history.find((message) => message.role === "ROLE_USER");
  return {
    id,
    contextId,
    skill: String(first?.metadata?.skill ?? ""),
    title: gist(first?.parts ?? []),
    state: stateOf(status),
    time: Date.parse(status.timestamp),
  };
}

/** A task, or the exchange with a skill that makes none and so has no `id`. */
export class Task {
  id = null;
  contextId = null;
  skill = "";
  title = "";
  state = "sending";
  time = Date.now();
  metadata = {};
  // Each has a `message`, its `request`, and the `artifacts` and `endings` after it. One that comes
  // from the task's history `isRebuilt`.
  turns = [];
  timeline = [];
  frames = [];
  progress = null; // the latest `text` and `percent` of a task that works
  problem = null; // why the console is not following it
  lastEventId = null; // where a stream can go on, unless a poll has passed that place
  isReplay = false; // its frames are old, so the time of their arrival means nothing
  past = null; // during a replay: the `answers` by question, and whether the task `hasFinished`
  isLoading = false;
  #artifacts = new Map();
  #status;

  constructor(summary) {
    Object.assign(this, summary);
  }

  /** What `summaryOf` gives. */
  get summary() {
    const { id, contextId, skill, title, state, time } = this;
    return { id, contextId, skill, title, state, time };
  }

  /** Whether it waits for an answer. */
  get isWaiting() {
    return WAITING.includes(this.state);
  }

  /** Begin a turn with the caller's message. */
  startTurn(message, request) {
    const label = this.turns.length ? "Answer sent" : "Message sent";
    this.turns.push({ message, request, time: Date.now(), artifacts: [], endings: [] });
    this.state = "sending";
    this.progress = null;
    this.#note({ kind: "sent", label, detail: gist(message.parts) });
  }

  /** Take back a turn that the agent refused, and return to the state before it. */
  dropTurn(state) {
    this.turns.pop();
    this.timeline.pop();
    this.state = state;
  }

  /** Close the turn with a question or a reason. A question that expires is followed by one. */
  addEnding(state, parts) {
    this.turns.at(-1).endings.push({ state, parts: joined([], parts) });
  }

  /** Take in a frame. */
  apply({ id, data, update }) {
    const { task, message, statusUpdate, artifactUpdate } = update;
    const frame = { id, data, kind: Object.keys(update)[0] };
    // Each poll has the whole task, so only the latest is kept.
    if (id === null && task && this.frames.at(-1)?.id === null) {
      Object.assign(this.frames.at(-1), frame);
    } else {
      this.frames.push(frame);
    }
    if (id !== null || task) this.lastEventId = id;
    if (task) this.#applySnapshot(task);
    if (message) this.#applyReply(message);
    if (statusUpdate) this.#applyStatus(statusUpdate.status, statusUpdate.metadata);
    if (artifactUpdate) this.#applyArtifact(artifactUpdate.artifact, artifactUpdate.append);
  }

  #applySnapshot({ id, contextId, status, artifacts = [], metadata = {} }) {
    this.id = id;
    this.contextId = contextId;
    this.metadata = metadata;
    for (const artifact of artifacts) {
      const known = this.#artifacts.get(artifact.artifactId);
      if (!isSame(known?.parts, joined([], artifact.parts))) this.#applyArtifact(artifact, false);
    }
    // Two statuses can fall in one millisecond, so the time alone does not tell them apart.
    const isNews =
      stateOf(status) !== this.state ||
      status.timestamp !== this.#status?.timestamp ||
      status.message?.messageId !== this.#status?.message?.messageId;
    if (isNews) this.#applyStatus(status);
  }

  #applyReply(message) {
    this.contextId = message.contextId ?? this.contextId;
    this.#applyArtifact({ artifactId: "message", parts: message.parts }, false);
    this.#applyStatus({ state: "completed" });
  }

  #applyStatus(status, metadata) {
    const state = stateOf(status);
    const parts = status.message?.parts ?? [];
    const event = { kind: "status", state, detail: gist(parts) };
    if (metadata) {
      this.metadata = { ...this.metadata, ...metadata };
      event.detail ||= gist([{ data: metadata }]);
      if (state === this.state) event.label = "Metadata";
    }
    if (isSettled(state)) {
      if (parts.length) this.addEnding(state, parts);
    } else if (status.message) {
      const percent = toNumber(status.message.metadata?.percent);
      this.progress = { text: event.detail, percent };
      event.label = percent === undefined ? "Progress" : `Progress ${Math.round(percent)}%`;
    }
    this.state = state;
    this.#status = status;
    this.#note(event, Date.parse(status.timestamp));
  }

  #applyArtifact({ artifactId, name, description, parts }, append) {
    if (!this.#artifacts.has(artifactId)) {
      this.#artifacts.set(artifactId, { parts: [] });
      this.turns.at(-1).artifacts.push(this.#artifacts.get(artifactId));
    }
    const artifact = this.#artifacts.get(artifactId);
    artifact.name = name ?? artifact.name;
    artifact.description = description ?? artifact.description;
    artifact.parts = joined(append ? artifact.parts : [], parts);

    if (this.timeline.at(-1).artifact !== artifact) {
      this.#note({ kind: "output", artifact, chunks: 0 });
    }
    const event = this.timeline.at(-1); // one event stands for a run of chunks
    event.chunks += 1;
    event.end = event.time && Date.now();
  }

  #note(event, agentTime) {
    this.timeline.push({ ...event, time: this.isReplay ? agentTime : Date.now() });
  }
}

/** Add parts to a list. Text joins the text before it, and copies of data are left out. */
function joined(list, parts) {
  for (const part of parts) {
    if (part.metadata?.copy_of_data) continue;
    if (!("text" in part)) list.push(part);
    else if (list.at(-1)?.text === undefined) list.push({ text: part.text });
    else list.at(-1).text += part.text;
  }
  return list;
}
