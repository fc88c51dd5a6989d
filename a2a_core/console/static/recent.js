// Finding earlier tasks again after a reload.
//
// An agent with authentication lists them. One without does not, since there a task's id is its
// only key. Then the ids are kept in the tab's session storage, which ends with the tab.

import { NOT_FOUND, UNSUPPORTED } from "./client.js";
import { keep, recall } from "./storage.js";
import { summaryOf } from "./task.js";

const MOST_KEPT = 100;
const PAGE_SIZE = 25;

/** The caller's earlier tasks, as summaries. */
export class Recent {
  isListed; // by the agent
  hasLoaded = false;
  hasOlder = false;
  #client;
  #pageToken;

  constructor(client) {
    this.#client = client;
    this.isListed = "list" in client.dialect.methods;
  }

  /** The id of the task that was shown before the reload. */
  get lastShown() {
    return recall("shown");
  }

  /** The next page of summaries. As the page's first call, it also finds out if a token is due. */
  async load() {
    const summaries = this.isListed ? await this.#list() : await this.#kept();
    this.hasLoaded = true;
    return summaries;
  }

  /** Keep what the next load needs. */
  save(tasks, shown) {
    if (!this.hasLoaded) return;
    const kept = this.isListed ? [] : tasks.filter((task) => task.state !== "gone");
    keep("tasks", kept.slice(0, MOST_KEPT).map((task) => task.summary));
    keep("shown", shown?.id ?? null);
  }

  /** Forget all, and save no more. */
  forget() {
    this.save([], null);
    this.hasLoaded = false;
  }

  async #list() {
    try {
      const params = { pageSize: PAGE_SIZE, pageToken: this.#pageToken };
      const page = await this.#client.call("list", params);
      this.#pageToken = page.nextPageToken;
      this.hasOlder = Boolean(page.nextPageToken);
      return page.tasks.map(summaryOf);
    } catch (error) {
      if (error.code !== UNSUPPORTED) throw error;
      this.isListed = false;
      return recall("tasks") ?? [];
    }
  }

  async #kept() {
    try {
      await this.#client.call("get", { id: "none" }); // only to be asked for a token
    } catch (error) {
      if (error.code !== NOT_FOUND) throw error;
    }
    return recall("tasks") ?? [];
  }
}
