// The conversation: each task's messages, output and questions, and what can be done with it.

import { button, byId, copyButton, el, fill, growingList, setText } from "./dom.js";
import { isObject } from "./json.js";
import { partsView } from "./parts.js";
import { Scroller } from "./scroller.js";
import { isSettled } from "./task.js";
import { brief, plain, stateName } from "./words.js";

/** A view of the state of a task, as a coloured badge. */
export function stateBadge(task) {
  const node = el("span", { class: "state" });
  function update() {
    node.dataset.state = task.state;
    setText(node, task.isLoading ? "Loading" : stateName(task.state));
  }
  return { node, update };
}

/** The middle of the page. `actions` has `inspect`, `answer`, `cancel`, `canCancel` and `retry`. */
export class Conversation {
  #actions;
  #views = new Map();
  #scroller = new Scroller(byId("scroller"), byId("conversation"));

  constructor(actions) {
    this.#actions = actions;
  }

  /** Bring a task into view. If it is the last, the view stays at the end as it grows. */
  reveal(task) {
    this.#scroller.reveal(this.#views.get(task).node);
  }

  /** Show these tasks. `shown` is the one whose details are open. */
  update(tasks, shown) {
    byId("welcome").hidden = tasks.length > 0;
    for (const [task, view] of this.#views) {
      if (tasks.includes(task)) continue;
      view.node.remove();
      this.#views.delete(task);
    }
    for (const task of tasks) {
      if (!this.#views.has(task)) {
        this.#views.set(task, taskView(task, this.#actions));
        byId("conversation").append(this.#views.get(task).node);
      }
      this.#views.get(task).update(task === shown);
    }
  }
}

function taskView(task, actions) {
  const turns = el("div", { class: "turns" });
  const views = [];
  const progress = progressView(task);
  const foot = footView(task, actions);
  const problem = el("p", { class: "fault", role: "alert" });
  const unloaded = el("div", { class: "sent" }, task.title || task.id);
  const node = el("article", { class: "task" }, unloaded, turns, progress.node, problem, foot.node);

  function update(isShown) {
    // A refused answer is taken back.
    while (views.length && views.at(-1).turn !== task.turns[views.length - 1]) {
      views.pop().node.remove();
    }
    for (const turn of task.turns.slice(views.length)) {
      views.push(turnView(turn));
      turns.append(views.at(-1).node);
    }
    for (const view of [...views, progress]) view.update();
    unloaded.hidden = views.length > 0;
    problem.className = task.state === "gone" ? "hint" : "fault";
    setText(problem, task.problem?.message ?? "");
    foot.update(isShown);
  }

  return { node, update };
}

function turnView(turn) {
  const artifacts = growingList(turn.artifacts, artifactView, "artifacts");
  const endings = growingList(turn.endings, endingView, "endings");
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
  const others = parts.filter((part) => part !== named);
  const isEmpty = rows.length === 0 && others.length === 0;
  return el(
    "div",
    { class: "sent" },
    el("span", { class: "unseen" }, "You: "),
    rows.length && el("dl", {}, rows),
    isEmpty && el("p", { class: "hint" }, "No arguments"),
    partsView(others).node,
  );
}

function artifactView(artifact) {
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
      view = partsView(parts);
      fill(body, view.node);
    }
    view.update();
  }
  return { node: el("section", { class: "artifact" }, name, description, body), update };
}

function endingView({ state, parts }) {
  return { node: el("div", { class: "ending", "data-state": state }, partsView(parts).node) };
}

function progressView(task) {
  const bar = el("progress", { max: "100", "aria-label": "Progress" });
  const text = el("span");
  const node = el("div", { class: "progress" }, bar, text);
  function update() {
    node.hidden = !task.progress || isSettled(task.state);
    if (node.hidden) return;
    const percent = task.progress.percent;
    const hasPercent = percent !== undefined;
    if (hasPercent) bar.value = percent;
    else bar.removeAttribute("value");
    const words = [hasPercent && `${Math.round(percent)}%`, task.progress.text];
    setText(text, words.filter(Boolean).join(" · "));
  }
  return { node, update };
}

function footView(task, actions) {
  const badge = stateBadge(task);
  const skill = el("code");
  const retry = button("Try again", () => actions.retry(task));
  const answer = button("Answer", () => actions.answer(task));
  const cancel = button("Cancel", () => actions.cancel(task), { class: "quiet small danger" });
  const copy = copyButton(() => outputText(task));
  const inspect = button("Details", () => actions.inspect(task));
  const buttons = [retry, answer, cancel, copy, inspect];
  const node = el("footer", {}, badge.node, skill, buttons);
  function update(isShown) {
    badge.update();
    setText(skill, task.skill);
    retry.hidden = !task.problem || task.problem.isRetried || task.state === "gone";
    answer.hidden = !task.isWaiting || task.turns.length === 0;
    cancel.hidden = !actions.canCancel(task);
    copy.hidden = !isSettled(task.state) || !textParts(task).next().value;
    inspect.setAttribute("aria-current", isShown);
  }
  return { node, update };
}

function* textParts(task) {
  for (const turn of task.turns) {
    for (const artifact of turn.artifacts) yield* artifact.parts.filter((part) => part.text);
  }
}

function outputText(task) {
  return Array.from(textParts(task), (part) => part.text).join("\n");
}
