// The console's state, and what each of the user's actions does to it.

import { showCard } from "./about.js";
import { hasExtendedCard, skills } from "./card.js";
import { Client } from "./client.js";
import { Composer } from "./composer.js";
import { Conversation } from "./conversation.js";
import { byId, oncePerFrame, setText } from "./dom.js";
import { Follower } from "./following.js";
import { Inspector } from "./inspector.js";
import { isSame } from "./json.js";
import { showView } from "./layout.js";
import { asAnswer } from "./question.js";
import { Recent } from "./recent.js";
import { Sidebar } from "./sidebar.js";
import { SignIn } from "./signin.js";
import { isSettled, summaryOf, Task } from "./task.js";
import { gist, stateName } from "./words.js";

const ANY_SKILL = { id: "", name: "Any skill", description: "Let the agent choose." };
const NO_EXTENDED_CARD = -32007;

/** The page, once the card is known. Throws if the console cannot speak to the agent. */
export class App {
  #card = null; // the one that is shown, which may be the extended one
  #skills = [];
  #tasks = []; // all that are known
  #open = []; // those of the conversation on the page
  #shown = null; // the one whose details are shown
  #states = new WeakMap(); // of each task, at its last change
  #redraw = oncePerFrame(() => this.#draw());

  constructor(card) {
    this.signIn = new SignIn((token) => {
      this.#begin(this.client.card, token);
      this.connect();
    });
    this.composer = new Composer((parts, skill, question) => this.#send(parts, skill, question));
    this.inspector = new Inspector();
    this.sidebar = new Sidebar({
      use: (skill) => this.#write(() => this.composer.choose(skill)),
      open: (task) => this.#inSidebar(() => this.#goTo(task)),
    });
    this.conversation = new Conversation({
      inspect: (task) => this.#inspect(task),
      answer: (task) => this.#write(() => this.composer.choose(this.composer.skill, task.question)),
      isAnswered: (task) => this.composer.question?.task === task,
      canCancel: (task) => this.follower.canCancel(task),
      cancel: (task) => this.#write(() => this.#cancel(task)),
      retry: (task) => this.follower.reopen(task),
    });
    byId("skip").onclick = () => this.#write();
    byId("new-conversation").onclick = () => this.#write(() => this.#leaveConversation());
    byId("older-tasks").onclick = () => this.#inSidebar(() => this.#loadTasks());
    byId("sign-out").onclick = () => this.#signOut();
    byId("open-task").onsubmit = (event) => {
      event.preventDefault();
      this.#inSidebar(() => this.#openById(byId("task-id").value.trim()));
    };
    this.#begin(card, null);
  }

  /** Get what may need a token: the earlier tasks, and the extended card. */
  connect() {
    return this.#inSidebar(async () => {
      const lastShown = this.recent.lastShown;
      await this.#loadTasks();
      this.#useCard(await this.#fullCard());
      if (document.activeElement === document.body) this.composer.focus();
      const task = this.#tasks.find((other) => other.id === lastShown);
      if (task && this.#open.length === 0) await this.#openTask(task);
    });
  }

  /** Catch up with an agent that has restarted or changed, and now has this public card. */
  refresh(card) {
    return this.#inSidebar(async () => {
      this.client.setCard(card);
      if (this.client.isRefused) return this.#useCard(card); // a call would bring the dialog back
      if (!this.recent.hasLoaded) await this.#loadTasks();
      for (const task of this.#tasks) this.follower.recheck(task);
      this.#useCard(await this.#fullCard());
    });
  }

  /** Each token may be another user's, so all but the drafts begins anew with it. */
  #begin(card, token) {
    this.client?.close();
    const client = new Client(card, token, (error) => this.signIn.refused(error));
    this.client = client;
    this.recent = new Recent(client);
    this.follower = new Follower(client, (task) => client.isClosed || this.#changed(task));
    this.#tasks = [];
    this.#open = [];
    this.#shown = null;
    this.#useCard(card);
    if (this.composer.question) this.composer.release();
    this.#draw();
  }

  /** A reload drops the token, and all that was read or written with it. */
  #signOut() {
    this.recent.forget();
    location.reload();
  }

  async #fullCard() {
    try {
      if (hasExtendedCard(this.client.card)) return await this.client.call("extendedCard", {});
    } catch (error) {
      if (error.code !== NO_EXTENDED_CARD) throw error;
    }
    return this.client.card;
  }

  #useCard(card) {
    if (isSame(card, this.#card)) return;
    this.#card = card;
    this.#skills = skills(card);
    if (this.#skills.length !== 1) this.#skills.push(ANY_SKILL);
    showCard(card);
    this.signIn.setCard(this.client.card);
    this.sidebar.setSkills(this.#skills);
    this.composer.setSkills(this.#skills);
  }

  async #loadTasks() {
    for (const summary of await this.recent.load()) {
      const task = this.#know(summary);
      // One that this tab has started is followed, so that the list shows its end.
      if (summary.began && !isSettled(task.state)) this.follower.reopen(task);
    }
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
    await this.#goTo(this.#know(summaryOf(frame.update.task)));
  }

  /** Do something whose failure belongs under the list of tasks. */
  async #inSidebar(action) {
    const client = this.client;
    setText(byId("tasks-problem"), "");
    try {
      await action();
    } catch (error) {
      const problem = error.status === 401 ? "Sign in to see your tasks." : error.message;
      if (!client.isClosed) setText(byId("tasks-problem"), problem);
    }
    this.#redraw();
  }

  /** Open a task that the user has picked. */
  #goTo(task) {
    this.#write(() => this.composer.release());
    return this.#openTask(task);
  }

  /** Show a task in its conversation. */
  async #openTask(task) {
    const isElsewhere = !this.#open.includes(task);
    const skill = isElsewhere && this.#skills.find(({ id }) => id === task.skill);
    if (isElsewhere) this.#open = [];
    this.#addRelated(task);
    this.composer.offer(skill || this.composer.skill, task.question);
    this.#show(task);
    this.#draw();
    this.conversation.reveal(task);
    if (!isElsewhere) return;
    for (const summary of await this.recent.inContext(task.contextId)) this.#know(summary);
    if (this.#open.includes(task)) this.#addRelated(task);
  }

  #addRelated({ contextId }) {
    const related = this.#tasks.filter((task) => task.contextId === contextId);
    // Lists have the newest first, which settles the order within a millisecond.
    this.#open = [...new Set([...related.reverse(), ...this.#open])];
    for (const task of related) {
      if (task.turns.length === 0) this.follower.reopen(task);
    }
  }

  #leaveConversation() {
    this.#open = [];
    this.composer.release();
    this.#show(null);
  }

  #show(task) {
    this.#shown = task;
    this.recent.save(this.#tasks, task);
  }

  #inspect(task) {
    this.#show(task);
    showView("details");
    this.#draw();
    byId("panel").focus();
  }

  #cancel(task) {
    if (this.composer.question?.task === task) this.composer.release();
    this.follower.cancel(task);
  }

  /** Do something, and then go to the composer. */
  #write(action) {
    action?.();
    showView("conversation");
    this.#draw();
    this.composer.focus();
  }

  async #send(parts, skill, question) {
    const task = question?.task ?? this.#newTask(parts, skill);
    const message = { messageId: newId(), role: "ROLE_USER", parts, contextId: task.contextId };
    if (question) Object.assign(message, asAnswer(question));
    // In the message, the skill's name stays in the task's history.
    else if (skill.id) message.metadata = { skill: skill.id };

    const before = this.#shown;
    const accepted = this.follower.send(task, message);
    if (!question) this.#open.push(task);
    this.#shown = task;
    this.#draw();
    this.conversation.reveal(task);
    try {
      await accepted;
    } catch (error) {
      if (!question) this.#open = this.#open.filter((other) => other !== task);
      if (this.#shown === task) this.#show(before);
      this.#redraw();
      throw error;
    }
  }

  #newTask(parts, skill) {
    return new Task({
      skill: skill.id,
      title: gist(parts),
      // The page names the context, so that a message need not wait for the reply to the last.
      contextId: this.#open[0]?.contextId ?? newId(),
      isFirst: this.#open.length === 0,
      // It comes last even if the agent's clock is ahead.
      began: Math.max(Date.now(), ...this.#open.map((task) => task.began + 1)),
    });
  }

  #changed(task) {
    this.#redraw();
    if (task.isLoading || task.state === this.#states.get(task)) return;
    this.#states.set(task, task.state);
    if (task.id && !this.#tasks.includes(task)) this.#tasks.push(task);
    this.recent.save(this.#tasks, this.#shown);
    if (!task.isReplay) setText(byId("announcer"), `${task.title}: ${stateName(task.state)}`);

    // The composer turns to the question of the task that is shown, and back when that is over.
    const { skill, question } = this.composer;
    if (task === (question?.task ?? this.#shown)) this.composer.offer(skill, task.question);
  }

  #draw() {
    const newestFirst = this.#tasks.toSorted((a, b) => b.time - a.time);
    byId("older-tasks").hidden = !this.recent.hasOlder;
    this.composer.update();
    this.sidebar.update(newestFirst, this.composer.skill, this.#shown);
    this.conversation.update(this.#open.toSorted((a, b) => a.began - b.began), this.#shown);
    this.inspector.update(this.#shown, this.client);
  }
}

/** `crypto.randomUUID` is missing on a page without HTTPS. */
function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
