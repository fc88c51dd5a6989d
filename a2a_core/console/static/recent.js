// Finding earlier tasks again after a reload.
//
// An agent with authentication lists them. One without does not, since there a task's id is its
// only key, and neither does 0.3. So the tab keeps ids in its session storage, and gets each task
// anew: the agent then says which are still there, and which belong to this caller.

import { NOT_FOUND, UNSUPPORTED } from "./client.js";
import { keep, recall } from "./storage.js";
import { summaryOf } from "./task.js";

const MOST_KEPT = 100;
const PAGE_SIZE = 25;

/** One caller's earlier tasks, as summaries. */
export class Recent {
  hasLoaded = false;
  hasOlder = false;
  #client;
  #isListed; // by the agent
  #pageToken;
  #began = new Map(recall("began")); // the time of each, by id; a list has only the last change

  constructor(client) {
    this.#client = client;
    this.#isListed = "list" in client.dialect.methods;
  }

  /** The id of the task that was shown before the reload. */
  get lastShown() {
    return recall("shown");
  }

  /** The next page of summaries. As the page's first call, it also finds out if a token is due. */
  async load() {
    let summaries;
    try {
      summaries = this.#isListed ? await this.#nextPage() : await this.#kept();
    } catch (error) {
      if (error.code !== UNSUPPORTED) throw error;
      this.#isListed = false;
      summaries = await this.#kept();
    }
    this.hasLoaded = true;
    return summaries;
  }

  /** All those of one context, if the agent lists tasks. */
  async inContext(contextId) {
    const summaries = [];
    let page = { hasMore: this.#isListed };
    while (page.hasMore) {
      page = await this.#list({ contextId, pageToken: page.pageToken });
      summaries.push(...page.summaries);
    }
    return summaries;
  }

  /** Keep what the next load needs. */
  save(tasks, shown) {
    if (!this.hasLoaded) return;
    for (const task of tasks) this.#began.set(task.id, task.began);
    keep("began", [...this.#began].sort((a, b) => a[1] - b[1]).slice(-MOST_KEPT));
    keep("shown", shown?.id ?? null);
  }

  /** Forget all, and save no more. */
  forget() {
    this.#began.clear();
    this.save([], null);
    this.hasLoaded = false;
  }

  async #nextPage() {
    const page = await this.#list({ pageToken: this.#pageToken });
    this.#pageToken = page.pageToken;
    this.hasOlder = page.hasMore;
    return page.summaries;
  }

  async #list(params) {
    const page = await this.#client.call("list", { pageSize: PAGE_SIZE, ...params });
    const summaries = page.tasks.map((task) => this.#summary(task));
    return { summaries, pageToken: page.nextPageToken, hasMore: Boolean(page.nextPageToken) };
  }

  async #kept() {
    await this.#get("none"); // only to be asked for a token
    const ids = [...this.#began.keys()].reverse();
    return (await Promise.all(ids.map((id) => this.#get(id)))).filter(Boolean);
  }

  async #get(id) {
    try {
      return this.#summary((await this.#client.taskFrame("get", id)).update.task);
    } catch (error) {
      if (error.code !== NOT_FOUND) throw error;
      return null;
    }
  }

  #summary(task) {
    return { ...summaryOf(task), began: this.#began.get(task.id) };
  }
}
