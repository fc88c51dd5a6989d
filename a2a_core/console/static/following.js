// Keeping tasks up to date: by a stream where it can, and otherwise by polling.

import { CallError, NOT_CANCELABLE, NOT_FOUND, unreachable, UNSUPPORTED } from "./client.js";
import { sleep } from "./dom.js";
import { isFinished, isSettled, stateOf, summaryOf } from "./task.js";

// A browser opens six connections to a host, and a cancel must always find one free.
const MOST_STREAMS = 3;
const MOST_REPLIES = 5; // a skill that makes no task holds its connection without a stream too
const POLL_MS = { least: 200, most: 3000 };
// After one of these, a task is not as the page shows it: it has expired, or another caller acted.
const OUT_OF_DATE = [NOT_FOUND, NOT_CANCELABLE, UNSUPPORTED];
const RETRY_MS = [250, 500, 1000, 2000, 4000, 4000, 4000, 4000];

/** Sends, reopens and cancels tasks. It calls `onChange` after each change to one. */
export class Follower {
  #client;
  #onChange;
  #streams = new Map(); // the AbortController of each task with an open reply
  #followed = new Set();

  constructor(client, onChange) {
    this.#client = client;
    this.#onChange = onChange;
  }

  /**
   * Send a message as a task's next turn, and follow the task until it settles.
   *
   * The promise is fulfilled as soon as the agent accepts the message, and rejected if it refuses.
   * Throws if no connection is free.
   */
  send(task, message) {
    const held = [...this.#streams.keys()].filter((other) => !other.past?.isBrief);
    if (held.length >= MOST_REPLIES) {
      throw new Error("The browser has no connection left. Wait for a reply, or cancel a task.");
    }
    const request = this.#client.messageRequest(message, this.#mayStream());
    const before = task.state;
    task.isReplay = false;
    task.startTurn(message, request);
    this.#onChange(task);
    return new Promise((accept, refuse) => {
      this.#follow(task, async () => {
        try {
          await this.#read(task, request, { onFrame: accept });
          if (task.state === "sending") throw unreachable();
        } catch (error) {
          if (task.state === "canceled") return accept();
          if (task.state !== "sending") throw error;
          task.dropTurn(before);
          try {
            if (task.id && OUT_OF_DATE.includes(error.code)) await this.#poll(task);
          } finally {
            refuse(error);
          }
        }
      });
    });
  }

  /** Load a task that the page knows only by its id, or go on with one that it lost. */
  reopen(task) {
    if (this.#followed.has(task)) return;
    task.isLoading = task.turns.length === 0;
    this.#follow(task, () => task.isLoading && this.#load(task));
    this.#onChange(task);
  }

  /** After a restart of the agent: go on with a task that was lost, and see if others are gone. */
  async recheck(task) {
    if (task.isLost) return this.reopen(task);
    if (isFinished(task.state) || task.state === "gone") return;
    try {
      await this.#client.call("get", { id: task.id });
    } catch (error) {
      if (error.code !== NOT_FOUND) return;
      Object.assign(task, { state: "gone", problem: error });
      this.#onChange(task);
    }
  }

  /** Whether `cancel` would do anything yet. */
  canCancel(task) {
    if (task.id === null) return this.#streams.get(task)?.isOpen === true;
    return task.turns.length > 0 && task.state !== "gone" && !isFinished(task.state);
  }

  /** Cancel a task. A skill that makes none stops when its caller leaves. */
  async cancel(task) {
    if (task.id === null) {
      task.state = "canceled";
      this.#streams.get(task).abort();
      return;
    }
    try {
      const frame = await this.#client.taskFrame("cancel", task.id);
      // A stream brings the cancel in its place, after the output that came before it.
      if (!this.#followed.has(task) && !isFinished(task.state)) this.#apply(task, frame);
    } catch (error) {
      if (!OUT_OF_DATE.includes(error.code)) task.problem = error;
      else if (!this.#followed.has(task)) this.#follow(task, () => this.#poll(task));
    }
    this.#onChange(task);
  }

  #mayStream() {
    return this.#client.card.capabilities.streaming && this.#streams.size < MOST_STREAMS;
  }

  /** Call `begin`, and then read on until the task settles. A lost connection is made again. */
  async #follow(task, begin) {
    this.#followed.add(task);
    task.problem = null;
    let step = begin;
    let failures = 0;
    do {
      try {
        await step();
      } catch (error) {
        if (!task.isLost) failures = 0; // the agent has been heard since the last
        task.problem = error;
        task.isLost = error.code !== NOT_FOUND;
        if (!(error instanceof CallError)) reportError(error);
        if (error.code === NOT_FOUND) task.state = "gone";
        const canGoOn = task.id !== null && !task.isLoading && !this.#client.isClosed;
        if (!error.isPassing || !canGoOn || failures === RETRY_MS.length) break;
        task.problem = { message: "The connection was lost. Reconnecting…", isRetried: true };
        this.#onChange(task);
        await sleep(RETRY_MS[failures++]);
      }
      step = () => this.#readOn(task);
    } while (task.id !== null && !isUpToDate(task));
    task.isLoading = false;
    this.#followed.delete(task);
    this.#onChange(task);
  }

  async #readOn(task) {
    if (task.lastEventId === null || !(task.past || this.#mayStream())) {
      const age = Date.now() - task.turns.at(-1).time;
      await sleep(Math.min(Math.max(age / 10, POLL_MS.least), POLL_MS.most));
      return this.#poll(task);
    }
    const after = task.lastEventId;
    await this.#read(task, this.#client.request("subscribe", { id: task.id }), { after });
    if (task.lastEventId === after) throw unreachable();
  }

  async #poll(task) {
    this.#apply(task, await this.#client.taskFrame("get", task.id));
  }

  async #read(task, request, { after, onFrame }) {
    const stream = new AbortController();
    const onOpen = () => {
      stream.isOpen = true;
      task.heard();
      this.#onChange(task);
    };
    const options = { after, onOpen, signal: stream.signal };
    this.#streams.set(task, stream);
    try {
      for await (const frame of this.#client.frames(request, options)) {
        this.#apply(task, frame);
        onFrame?.();
        if (isUpToDate(task)) break; // a subscription would stay open through a question
      }
    } finally {
      stream.abort();
      this.#streams.delete(task);
    }
  }

  #apply(task, frame) {
    task.heard();
    task.apply(frame);
    // A stream has no frame for the caller's answers, so a replay takes them from the history.
    const answer = task.past?.answers.get(frame.update.statusUpdate?.status.message?.messageId);
    if (answer && task.isWaiting) this.#restoreTurn(task, answer);
    if (isUpToDate(task)) task.past = null;
    this.#onChange(task);
  }

  /** Get a task, and set it up for a replay of its events. Without a stream, a snapshot must do. */
  async #load(task) {
    const frame = await this.#client.taskFrame("get", task.id);
    const snapshot = frame.update.task;
    const state = stateOf(snapshot.status);
    const history = snapshot.history;
    Object.assign(task, summaryOf(snapshot), { time: task.time, isReplay: true, isLoading: false });

    const isBrief = isSettled(state) && this.#client.card.capabilities.streaming;
    if (isBrief || this.#mayStream()) {
      const answers = history.slice(1).map((next, index) => [history[index].messageId, next]);
      task.past = { answers: new Map(answers), hasFinished: isFinished(state), isBrief };
      task.lastEventId = "0";
      this.#restoreTurn(task, history.find(isFromUser) ?? history[0]);
      return;
    }
    for (const message of history) {
      if (isFromUser(message) || task.turns.length === 0) this.#restoreTurn(task, message);
      else if (message.messageId !== snapshot.status.message?.messageId) {
        task.addEnding("input-required", message);
      }
    }
    this.#apply(task, frame);
  }

  #restoreTurn(task, stored) {
    const message = { ...stored };
    if (task.turns.length === 0) delete message.taskId; // the agent added it
    const streams = this.#client.card.capabilities.streaming;
    task.startTurn(message, this.#client.messageRequest(message, streams));
    task.turns.at(-1).isRebuilt = true;
  }
}

/** Whether no more will come until the caller acts. */
function isUpToDate(task) {
  return task.past?.hasFinished ? isFinished(task.state) : isSettled(task.state);
}

function isFromUser(message) {
  return message.role === "ROLE_USER";
}
