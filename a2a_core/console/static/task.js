// What the console knows of one task: the fold of the frames that it has read.

import { isSame, toNumber } from "./json.js";
import { forPeople, questionIn } from "./question.js";
import { gist } from "./words.js";

const WAITING = ["input-required", "auth-required"];
const FINISHED = ["completed", "failed", "canceled", "rejected"];
const LONGEST_NOTE = 2000; // characters of a status's message, in the timeline and as progress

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
    awaitsSignal: isWaitForSignal(status),
  };
}

function isWaitForSignal(status) {
  return status.message?.metadata?.waiting === true;
}

/** A task, or the exchange with a skill that makes none and so has no `id`. */
export class Task {
  id = null;
  contextId = null;
  skill = "";
  title = "";
  state = "sending";
  time = Date.now();
  began; // its place in the conversation
  isFirst = false; // this page began the conversation with it
  metadata = {};
  // Each has a `message`, its `request`, and the `artifacts` and `endings` after it. One that comes
  // from the task's history `isRebuilt`.
  turns = [];
  timeline = [];
  frames = [];
  progress = null; // the latest `text` and `percent` of a task that works
  awaitsSignal = false;
  problem = null; // why the last call about it failed
  isLost = false; // the console could not follow it, so its state may be out of date
  lastEventId = null; // where a stream can go on, unless a poll has passed that place
  isReplay = false; // its frames are old, so the time of their arrival means nothing
  past = null; // during a replay: the `answers` by question, `hasFinished`, and `isBrief`
  isLoading = false;
  #artifacts = new Map();
  #status;
  #question = null;

  constructor(summary) {
    Object.assign(this, summary);
    this.began ??= this.time;
  }

  /** Whether it waits for an answer. */
  get isWaiting() {
    return WAITING.includes(this.state);
  }

  /** The question that it waits with, once that is loaded, or null. */
  get question() {
    return this.isWaiting ? this.#question : null;
  }

  /** Its state for the user, who must not take a lost task, or one that waits, for one at work. */
  get shownState() {
    if (this.isLoading) return "loading";
    if (this.isLost && !isSettled(this.state)) return "lost";
    return this.state === "working" && this.awaitsSignal ? "waiting" : this.state;
  }

  /** Note that the agent has replied about it. */
  heard() {
    this.problem = null;
    this.isLost = false;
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
  addEnding(state, message) {
    const parts = withoutCopies(forPeople(message?.parts ?? []));
    if (parts.length) this.turns.at(-1).endings.push({ state, parts });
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
      const parts = known && addedTo(known.parts, joined([], artifact.parts));
      if (!parts) this.#applyArtifact(artifact, false);
      else if (parts.length) this.#applyArtifact({ ...artifact, parts }, true);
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
    const time = Date.parse(status.timestamp);
    const detail = gist(forPeople(status.message?.parts ?? []), LONGEST_NOTE);
    const event = { kind: "status", state, detail };
    this.awaitsSignal = isWaitForSignal(status);
    if (metadata) {
      this.metadata = { ...this.metadata, ...metadata };
      event.detail ||= gist([{ data: metadata }]);
      if (state === this.state) event.label = "Metadata";
    }
    if (isSettled(state)) {
      this.addEnding(state, status.message);
      this.#question = questionIn(status.message, this);
    } else if (this.awaitsSignal) {
      this.progress = null;
      Object.assign(event, { state: "waiting", detail: "For a signal" });
    } else if (status.message) {
      const percent = toNumber(status.message.metadata?.percent);
      this.progress = { text: event.detail, percent };
      event.label = percent === undefined ? "Progress" : `Progress ${Math.round(percent)}%`;
    }
    this.state = state;
    this.#status = status;
    if (this.isReplay && time < this.began) this.began = time;
    this.#note(event, time);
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
      this.#note({ kind: "output", artifact, chunks: 0, detail: gist(withoutCopies(parts)) });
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
  for (const part of withoutCopies(parts)) {
    if (!("text" in part)) list.push(part);
    else if (list.at(-1)?.text === undefined) list.push({ text: part.text });
    else list.at(-1).text += part.text;
  }
  return list;
}

function withoutCopies(parts) {
  return parts.filter((part) => !part.metadata?.copy_of_data);
}

/** The parts that make `known` into `whole` when joined to it, or null if none do. */
function addedTo(known, whole) {
  const last = known.length - 1;
  const rest = whole.slice(known.length);
  if (isSame(known, whole.slice(0, known.length))) return rest;
  const [before, now] = [known[last].text, whole[last]?.text];
  const hasGrown = before !== undefined && now?.startsWith(before);
  if (!hasGrown || !isSame(known.slice(0, last), whole.slice(0, last))) return null;
  return [{ text: now.slice(before.length) }, ...rest];
}
