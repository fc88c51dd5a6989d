// The conversation: each task's messages, output and questions, and what can be done with it.

import { button, byId, copyButton, el, fill, growingList, setText } from "./dom.js";
import { isObject } from "./json.js";
import { isMarkdown } from "./markdown.js";
import { partsView } from "./parts.js";
import { Scroller } from "./scroller.js";
import { isSettled } from "./task.js";
import { brief, plain, stateName } from "./words.js";

const AWAITS_SIGNAL = { text: "It waits for a signal from the agent's app, not for you." };

/** A view of the state of a task, as a coloured badge. */
export function stateBadge(task) {
  const node = el("span", { class: "state" });
  function update() {
    node.dataset.state = task.shownState;
    setText(node, stateName(task.shownState));
  }
  return { node, update };
}

/**
 * The middle of the page.
 *
 * `actions` has `inspect`, `answer`, `isAnswered`, `cancel`, `canCancel` and `retry`, of a task.
 */
export class Conversation {
  #actions;
  #views = new Map();
  #scroller = new Scroller(byId("scroller"), byId("conversation"), byId("to-end"));

  constructor(actions) {
    this.#actions = actions;
  }

  /** Bring a task into view. If it is the last, the view stays at the end as it grows. */
  reveal(task) {
    if (this.#views.has(task)) this.#scroller.reveal(this.#views.get(task).node);
  }

  /** Show these tasks. `shown` is the one whose details are open. */
  update(tasks, shown) {
    byId("welcome").hidden = tasks.length > 0;
    for (const [task, view] of this.#views) {
      if (tasks.includes(task)) continue;
      view.node.remove();
      this.#views.delete(task);
    }
    const list = byId("conversation");
    let hasMoved = false; // an earlier conversation gets its order as its tasks load
    tasks.forEach((task, index) => {
      if (!this.#views.has(task)) this.#views.set(task, taskView(task, this.#actions));
      const view = this.#views.get(task);
      if (list.children[index] !== view.node) {
        hasMoved ||= index < list.children.length;
        list.insertBefore(view.node, list.children[index]);
      }
      view.update(task === shown);
    });
    if (hasMoved) this.reveal(shown);
  }
}

function taskView(task, actions) {
  const turns = el("div", { class: "turns" });
  const views = [];
  const progress = progressView(task);
  const foot = footView(task, actions, () => updateTurns());
  const problem = el("p", { class: "fault", role: "alert" });
  const unloaded = el("div", { class: "sent" }, task.title || task.id);
  const node = el("article", { class: "task" }, unloaded, turns, progress.node, problem, foot.node);

  function updateTurns() {
    // A refused answer is taken back.
    while (views.length && views.at(-1).turn !== task.turns[views.length - 1]) {
      views.pop().node.remove();
    }
    for (const turn of task.turns.slice(views.length)) {
      views.push(turnView(turn, foot.isRaw));
      turns.append(views.at(-1).node);
    }
    for (const view of views) view.update();
  }

  function update(isShown) {
    updateTurns();
    progress.update();
    unloaded.hidden = views.length > 0;
    problem.className = task.state === "gone" ? "hint" : "fault";
    setText(problem, task.problem?.message ?? "");
    foot.update(isShown);
  }

  return { node, update };
}

function turnView(turn, isRaw) {
  const artifacts = growingList(turn.artifacts, (item) => artifactView(item, isRaw), "artifacts");
  const endings = growingList(turn.endings, (item) => endingView(item, isRaw), "endings");
  const node = el("div", { class: "turn" }, sentView(turn.message), artifacts.node, endings.node);
  function update() {
    artifacts.update();
    endings.update();
  }
  return { turn, node, update };
}

/** The caller's message. A skill's arguments are shown by name, as in its form. */
function sentView({ parts }) {
  const named = parts.find((part) => isObject(part.data));
  const rows = Object.entries(named?.data ?? {}).map(([name, value]) => {
    return [el("dt", {}, name), el("dd", {}, brief(plain(value), 500))];
  });
  const others = parts.filter((part) => part !== named).map(scalarAsText);
  const isEmpty = rows.length === 0 && others.length === 0;
  return el(
    "div",
    { class: "sent" },
    el("span", { class: "unseen" }, "You: "),
    rows.length && el("dl", {}, rows),
    isEmpty && el("p", { class: "hint" }, "No arguments"),
    partsView(others, () => true).node,
  );
}

function scalarAsText(part) {
  return "data" in part && !Array.isArray(part.data) ? { text: plain(part.data) } : part;
}

function artifactView(artifact, isRaw) {
  const name = el("h3");
  const description = el("p", { class: "hint" });
  const body = el("div");
  let parts;
  let view;
  function update() {
    setText(name, artifact.name ?? "");
    setText(description, artifact.description ?? "");
    if (parts !== artifact.parts) {
      parts = artifact.parts; // a new list replaces the artifact, and the same one has grown
      view = partsView(parts, isRaw);
      fill(body, view.node);
    }
    view.update();
  }
  return { node: el("section", { class: "artifact" }, name, description, body), update };
}

function endingView({ state, parts }, isRaw) {
  const { node, update } = partsView(parts, isRaw);
  return { node: el("div", { class: "ending", "data-state": state }, node), update };
}

function progressView(task) {
  const bar = el("progress", { max: "100", "aria-label": "Progress" });
  const text = el("span");
  const node = el("div", { class: "progress" }, bar, text);
  function update() {
    const progress = { working: task.progress, waiting: AWAITS_SIGNAL }[task.shownState];
    node.hidden = !progress;
    if (node.hidden) return;
    const percent = progress.percent;
    const hasPercent = percent !== undefined;
    if (hasPercent) bar.value = percent;
    else bar.removeAttribute("value");
    const words = [hasPercent && `${Math.round(percent)}%`, progress.text];
    setText(text, words.filter(Boolean).join(" · "));
  }
  return { node, update };
}

function footView(task, actions, onSwitch) {
  const badge = stateBadge(task);
  const skill = el("code");
  const retry = button("Try again", () => actions.retry(task));
  const answer = button("Answer", () => actions.answer(task), { class: "primary small" });
  const cancel = button("Cancel", () => actions.cancel(task), { class: "quiet small danger" });
  const isRaw = () => raw.ariaPressed === "true";
  const switchText = () => {
    raw.ariaPressed = String(!isRaw());
    onSwitch();
  };
  const raw = button("Raw text", switchText, { "aria-pressed": "false" });
  const copy = copyButton(() => texts(task, "artifacts").join("\n"));
  const inspect = button("Details", () => actions.inspect(task));
  const buttons = [retry, answer, cancel, raw, copy, inspect];
  const node = el("footer", {}, badge.node, skill, buttons);
  function update(isShown) {
    const output = texts(task, "artifacts");
    badge.update();
    setText(skill, task.skill);
    retry.hidden = !task.problem || task.problem.isRetried || task.state === "gone";
    answer.hidden = !task.question || actions.isAnswered(task);
    cancel.hidden = !actions.canCancel(task);
    raw.hidden = ![...output, ...texts(task, "endings")].some(isMarkdown);
    copy.hidden = !isSettled(task.state) || output.length === 0;
    inspect.setAttribute("aria-current", isShown);
  }
  return { node, update, isRaw };
}

/** The texts of a task's "artifacts" or "endings". */
function texts(task, kind) {
  const parts = task.turns.flatMap((turn) => turn[kind]).flatMap((item) => item.parts);
  return parts.map((part) => part.text).filter(Boolean);
}
