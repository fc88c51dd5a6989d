// The console's state, and what each of the user's actions does to it.

import { showCard } from "./about.js";
import { hasExtendedCard, skills } from "./card.js";
import { Client } from "./client.js";
import { Composer } from "./composer.js";
import { Conversation } from "./conversation.js";
import { byId, oncePerFrame, setText } from "./dom.js";
import { Follower } from "./following.js";
import { Inspector } from "./inspector.js";
import { showView } from "./layout.js";
import { Recent } from "./recent.js";
import { Sidebar } from "./sidebar.js";
import { SignIn } from "./signin.js";
import { isSettled, summaryOf, Task } from "./task.js";
import { gist, stateName } from "./words.js";

const ANY_SKILL = { id: "", name: "Any skill", description: "Let the agent choose." };
const NO_EXTENDED_CARD = -32007;

/** The page, once the card is known. Throws if the console cannot speak to the agent. */
export class App {
  #tasks = []; // all that are known
  #open = []; // those of the conversation on the page, oldest first
  #shown = null; // the one whose details are shown
  #states = new WeakMap(); // of each task, at its last change
  #redraw = oncePerFrame(() => this.#draw());

  constructor(card) {
    this.signIn = new SignIn(card);
    this.client = new Client(card, this.signIn);
    this.recent = new Recent(this.client);
    this.follower = new Follower(this.client, (task) => this.#changed(task));
    this.composer = new Composer((parts) => this.#send(parts));
    this.inspector = new Inspector(this.client);
    this.sidebar = new Sidebar({
      use: (skill) => this.#write(() => this.composer.use(skill)),
      open: (task) => this.#openTask(task),
    });
    this.conversation = new Conversation({
      inspect: (task) => this.#inspect(task),
      answer: (task) => this.#write(() => this.composer.answer(task)),
      canCancel: (task) => this.follower.canCancel(task),
      cancel: (task) => this.#write(() => this.follower.cancel(task)),
      retry: (task) => this.follower.reopen(task),
    });
    byId("skip").onclick = () => this.#write();
    byId("new-conversation").onclick = () => this.#write(() => this.#setConversation([]));
    byId("older-tasks").onclick = () => this.#inSidebar(() => this.#loadTasks());
    byId("token").onclick = () => (this.signIn.scheme ? this.#signOut() : this.connect());
    byId("open-task").onsubmit = (event) => {
      event.preventDefault();
      this.#inSidebar(() => this.#openById(byId("task-id").value.trim()));
    };
    this.#useCard(card);
  }

  /** Get what may need a token: the earlier tasks, and the extended card. */
  connect() {
    return this.#inSidebar(async () => {
      const lastShown = this.recent.lastShown;
      await this.#loadTasks();
      const task = this.#tasks.find((other) => other.id === lastShown);
      if (task && this.#open.length === 0) this.#openTask(task);
      if (hasExtendedCard(this.client.card)) await this.#loadExtendedCard();
      if (document.activeElement === document.body) this.composer.focus();
    });
  }

  async #loadExtendedCard() {
    try {
      this.#useCard(await this.client.call("extendedCard", {}));
    } catch (error) {
      if (error.code !== NO_EXTENDED_CARD) throw error;
    }
  }

  #useCard(card) {
    const listed = skills(card);
    if (listed.length !== 1) listed.push(ANY_SKILL);
    showCard(card);
    this.sidebar.setSkills(listed);
    const { skill, asker } = this.composer;
    this.composer.use(listed.find(({ id }) => id === skill?.id) ?? listed[0]);
    this.composer.answer(asker);
    this.skills = listed;
    this.#redraw();
  }

  /** A reload drops the token, and all that was read with it. */
  #signOut() {
    this.recent.forget();
    location.reload();
  }

  async #loadTasks() {
    for (const summary of await this.recent.load()) {
      const task = this.#know(summary);
      // The state that the tab kept of a running task is out of date.
      if (!this.recent.isListed && !isSettled(task.state)) this.follower.reopen(task);
    }
    byId("older-tasks").hidden = !this.recent.hasOlder;
  }

  #know(summary) {
    const known = this.#tasks.find((task) => task.id === summary.id);
    if (!known) this.#tasks.push(new Task(summary));
    return known ?? this.#tasks.at(-1);
  }

  async #openById(id) {
    if (!id) return;
    const frame = await this.client.taskFrame("get", id);
    byId("task-id").value = "";
    this.#openTask(this.#know(summaryOf(frame.update.task)));
  }

  /** Do something whose failure belongs under the list of tasks. */
  async #inSidebar(action) {
    setText(byId("tasks-problem"), "");
    try {
      await action();
    } catch (error) {
      const isSignedOut = error.status === 401;
      setText(byId("tasks-problem"), isSignedOut ? "Sign in to see your tasks." : error.message);
    }
    this.#redraw();
  }

  /** Show a task in its conversation. */
  #openTask(task) {
    if (!this.#open.includes(task)) {
      const related = this.#tasks.filter((other) => other.contextId === task.contextId);
      this.#setConversation(related.sort((a, b) => a.time - b.time));
      this.composer.use(this.skills.find(({ id }) => id === task.skill) ?? this.composer.skill);
    }
    for (const other of this.#open) {
      if (other.turns.length === 0) this.follower.reopen(other);
    }
    if (task.isWaiting && task.turns.length) this.composer.answer(task);
    this.#show(task);
    this.#write();
    this.conversation.reveal(task);
  }

  #setConversation(tasks) {
    this.#open = tasks;
    this.composer.answer(null);
    this.#show(null);
  }

  #show(task) {
    this.#shown = task;
    this.#save();
  }

  #inspect(task) {
    this.#show(task);
    showView("details");
    this.#draw();
    byId("panel").focus();
  }

  /** Do something, and then go to the composer. */
  #write(action) {
    action?.();
    showView("conversation");
    this.#draw();
    this.composer.focus();
  }

  async #send(parts) {
    const { asker, skill } = this.composer;
    const message = { messageId: newId(), role: "ROLE_USER", parts };
    const contextId = this.#open.find((task) => task.contextId)?.contextId;
    if (contextId) message.contextId = contextId;
    if (asker) message.taskId = asker.id;
    // In the message, the skill's name stays in the task's history.
    else if (skill.id) message.metadata = { skill: skill.id };

    const task = asker ?? new Task({ skill: skill.id, title: gist(parts), contextId });
    const before = this.#shown;
    if (!asker) this.#open.push(task);
    this.#shown = task;
    const accepted = this.follower.send(task, message);
    this.#draw();
    this.conversation.reveal(task);
    try {
      await accepted;
    } catch (error) {
      if (!asker) this.#open = this.#open.filter((other) => other !== task);
      if (this.#shown === task) this.#show(before);
      this.#redraw();
      throw error;
    }
    if (!this.recent.hasLoaded) this.connect(); // the token was given only now
  }

  #changed(task) {
    this.#redraw();
    if (task.isLoading || task.state === this.#states.get(task)) return;
    this.#states.set(task, task.state);
    if (task.id && !this.#tasks.includes(task)) this.#tasks.push(task);
    this.#save();
    if (!task.isReplay) setText(byId("announcer"), `${task.title}: ${stateName(task.state)}`);

    // The composer turns to the question of the task that is shown, and back when that is over.
    const asker = this.composer.asker;
    const asks = task.isWaiting && task === this.#shown && task.turns.length > 0;
    const isOver = task === asker && !task.isWaiting && task.state !== "sending";
    if (!isOver && !(asks && task !== asker)) return;
    const hadFocus = byId("composer").contains(document.activeElement);
    this.composer.answer(isOver ? null : task);
    if (hadFocus) this.composer.focus();
  }

  #save() {
    this.recent.save(this.#newestFirst(), this.#shown);
  }

  #newestFirst() {
    return this.#tasks.toSorted((a, b) => b.time - a.time);
  }

  #draw() {
    this.sidebar.update(this.#newestFirst(), this.composer.skill, this.#shown);
    this.conversation.update(this.#open, this.#shown);
    this.inspector.update(this.#shown);
  }
}

/** `crypto.randomUUID` is missing on a page without HTTPS. */
function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
