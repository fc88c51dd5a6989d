// JSON-RPC calls to the agent that serves this page.

import { requiredExtensions, versions } from "./card.js";
import { DIALECTS } from "./dialects.js";
import { parse, tryParse } from "./json.js";
import { events } from "./sse.js";

// These files are in a folder of the endpoint. The card's address is not used: it may be another
// deployment's, and the token must stay at this origin.
const BASE = new URL("..", import.meta.url).href;
export const ENDPOINT = BASE.replace(/\/$/, "");
export const NOT_FOUND = -32001;
export const NOT_CANCELABLE = -32002;
export const UNSUPPORTED = -32004;
const UNAVAILABLE = -32000;

/** A call that failed. `violations` has a `field` and a `description` for each bad argument. */
export class CallError extends Error {
  constructor({ message, code, data }, status) {
    super(message);
    this.code = code;
    this.status = status;
    this.violations = [data].flat().flatMap((detail) => detail?.fieldViolations ?? []);
  }

  /** Whether the same call may work later. Status 0 means that no reply came. */
  get isPassing() {
    return this.code === UNAVAILABLE || [0, 429, 502, 503, 504].includes(this.status);
  }
}

/** The error for a reply that never came, or broke off. */
export function unreachable() {
  return new CallError({ message: "The agent cannot be reached. Is its server running?" }, 0);
}

/** The public card as it is now, and a `stamp` that changes with it and at a restart. */
export async function fetchCard() {
  const response = await reach(fetch(`${BASE}.well-known/agent-card.json`, { cache: "no-store" }));
  const text = await reach(response.text());
  return { card: read(text, response.status), stamp: response.headers.get("Last-Modified") + text };
}

/**
 * One caller's calls, in the newest version that a card offers.
 *
 * `token` is null or `{header, prefix, secret}`. `onRefused` gets the error of a 401 or 403.
 */
export class Client {
  isRefused = false; // its last call got a 401
  #token;
  #onRefused;
  #life = new AbortController();
  #lastId = 0;

  constructor(card, token, onRefused) {
    this.#token = token;
    this.#onRefused = onRefused;
    this.setCard(card);
  }

  /** Go by this public card. */
  setCard(card) {
    const [version] = versions(card);
    if (!version) throw new Error("The console speaks A2A 1.0 and 0.3. This agent serves neither.");
    this.card = card;
    this.dialect = DIALECTS[version];
    this.extensions = requiredExtensions(card);
    this.headers = { "Content-Type": "application/json", "A2A-Version": version };
    if (this.extensions.length) this.headers["A2A-Extensions"] = this.extensions.join(", ");
  }

  /** How the token is sent, if there is one. */
  get tokenScheme() {
    return this.#token && { header: this.#token.header, prefix: this.#token.prefix };
  }

  /** Whether `close` was called. */
  get isClosed() {
    return this.#life.signal.aborted;
  }

  /** End all calls, and fail any later one. */
  close() {
    this.#life.abort();
  }

  /** The body of a call. `operation` is a key of the dialect's `methods`. */
  request(operation, params) {
    return { jsonrpc: "2.0", id: ++this.#lastId, method: this.dialect.methods[operation], params };
  }

  /** The body of a call that sends a message. Without a stream, it does not wait for the task. */
  messageRequest(message, streams) {
    const params = { message: this.dialect.writeMessage(message) };
    if (streams) return this.request("stream", params);
    return this.request("send", { ...params, configuration: this.dialect.withoutWaiting });
  }

  /** The result of a call. */
  async call(operation, params) {
    const response = await this.#post(this.request(operation, params));
    return read(await reach(response.text()), response.status).result;
  }

  /** Get or cancel a task, and give the reply as a frame. */
  async taskFrame(operation, id) {
    const response = await this.#post(this.request(operation, { id }));
    const data = await reach(response.text());
    const task = this.dialect.readTask(read(data, response.status).result);
    return { id: null, data, update: { task } };
  }

  /**
   * The frames of a stream, or a plain reply as the only one. Each is `{id, data, update}`.
   *
   * `after` is the id of the frame to go on from, and `onOpen` is called when a stream begins.
   */
  async *frames(request, { after, signal, onOpen }) {
    const response = await this.#post(request, after && { "Last-Event-ID": after }, signal);
    const isStream = response.headers.get("Content-Type")?.startsWith("text/event-stream");
    if (isStream) onOpen();
    try {
      const source = isStream ? events(response.body) : [{ id: null, data: await response.text() }];
      for await (const { id, data } of source) {
        yield { id, data, update: this.dialect.readUpdate(read(data, response.status).result) };
      }
    } catch (error) {
      throw error instanceof CallError ? error : unreachable();
    }
  }

  /** A refused call is never repeated with the next token, which may be another user's. */
  async #post(request, more, ownSignal) {
    const token = this.#token;
    const credentials = token && { [token.header]: token.prefix + token.secret };
    const headers = { ...this.headers, ...more, ...credentials };
    const signal = AbortSignal.any([this.#life.signal, ownSignal].filter(Boolean));
    const body = JSON.stringify(request);
    const response = await reach(fetch(ENDPOINT, { method: "POST", headers, body, signal }));
    this.isRefused = response.status === 401;
    if (![401, 403].includes(response.status)) return response;
    const error = errorIn(tryParse(await reach(response.text())), response.status);
    this.#onRefused(error);
    throw error;
  }
}

function reach(promise) {
  return promise.catch(() => Promise.reject(unreachable()));
}

function read(text, status) {
  const reply = status === 200 ? parse(text) : tryParse(text);
  if (status === 200 && !reply.error) return reply;
  throw errorIn(reply, status);
}

function errorIn(reply, status) {
  const isOurs = typeof reply?.error?.message === "string"; // a proxy has error pages of its own
  return new CallError(isOurs ? reply.error : { message: `The reply was HTTP ${status}.` }, status);
}
