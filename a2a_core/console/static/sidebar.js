// The lists of skills and of tasks.

import { byId, el, fill, setText } from "./dom.js";
import { stateName, when } from "./words.js";

/** The pane before the conversation. `actions` has `use(skill)` and `open(task)`. */
export class Sidebar {
  #actions;
  #skills = new Map(); // the button of each
  #tasks = new WeakMap(); // the view of each

  constructor(actions) {
    this.#actions = actions;
  }

  /** List these skills. */
  setSkills(skills) {
    this.#skills = new Map(skills.map((skill) => [skill, this.#skillButton(skill)]));
    fill(byId("skills"), Array.from(this.#skills.values(), (node) => el("li", {}, node)));
  }

  /** List these tasks, and mark the skill and the task that are in use. */
  update(tasks, usedSkill, shownTask) {
    for (const [skill, node] of this.#skills) node.ariaCurrent = String(skill.id === usedSkill.id);
    byId("no-tasks").hidden = tasks.length > 0;
    const list = byId("tasks");
    tasks.forEach((task, index) => {
      if (!this.#tasks.has(task)) this.#tasks.set(task, this.#taskView(task));
      const view = this.#tasks.get(task);
      // One that is in its place stays there, and so keeps the keyboard's focus.
      if (list.children[index] !== view.node) list.insertBefore(view.node, list.children[index]);
      view.update(task === shownTask);
    });
    while (list.children.length > tasks.length) list.lastChild.remove();
  }

  #skillButton(skill) {
    const click = () => this.#actions.use(skill);
    const about = skill.description !== skill.name && el("small", {}, skill.description);
    const words = [el("strong", {}, skill.name), about];
    return el("button", { type: "button", class: "entry", click }, words);
  }

  #taskView(task) {
    const title = el("strong");
    const facts = el("small");
    const click = () => this.#actions.open(task);
    const entry = el("button", { type: "button", class: "entry", click }, title, facts);
    function update(isShown) {
      entry.dataset.state = task.shownState;
      entry.ariaCurrent = String(isShown);
      setText(title, task.title || task.id);
      const words = [task.skill, stateName(task.shownState), when(task.time)];
      setText(facts, words.filter(Boolean).join(" · "));
    }
    return { node: el("li", {}, entry), update };
  }
}
