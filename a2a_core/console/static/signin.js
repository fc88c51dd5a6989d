// Asking for a token. It goes to the page's client alone: into no URL, and no storage.

import { tokenSchemes } from "./card.js";
import { byId, el, fill } from "./dom.js";

const PRINTABLE_ASCII = /^[ -~]+$/;

/** The dialog and its button. `onToken` gets each new `{header, prefix, secret}`. */
export class SignIn {
  #onToken;
  #schemes = [];
  #hasToken = false;

  constructor(onToken) {
    this.#onToken = onToken;
    byId("token").onclick = () => this.#ask("");
    byId("sign-in-form").onsubmit = (event) => this.#submit(event);
    byId("not-now").onclick = () => byId("sign-in").close();
    byId("sign-in").onclose = () => (byId("secret").value = "");
  }

  /** Offer the ways to send a token that a card names. */
  setCard(card) {
    this.#schemes = tokenSchemes(card);
    const options = this.#schemes.map(({ header, prefix }) => `${header}: ${prefix}…`);
    fill(byId("scheme"), options.map((label) => el("option", {}, label)));
    byId("scheme").hidden = options.length === 1;
  }

  /** After a 401, ask for a token. After a 403 this one may do for other things, so only offer. */
  refused({ status, message }) {
    byId("token").hidden = false;
    if (status !== 401) return;
    this.#ask(this.#hasToken ? `The agent refused that token.\n${message}` : message);
  }

  #ask(reason) {
    byId("sign-in-fault").textContent = reason;
    byId("sign-in-fault").className = this.#hasToken ? "fault" : "hint";
    byId("sign-in").showModal();
  }

  #submit(event) {
    event.preventDefault();
    const scheme = this.#schemes[byId("scheme").selectedIndex];
    let secret = byId("secret").value.trim();
    if (scheme.prefix) secret = secret.replace(/^bearer\s+/i, ""); // it is often pasted with that
    if (!PRINTABLE_ASCII.test(secret)) {
      byId("sign-in-fault").textContent = "A token has only printable ASCII characters.";
      byId("sign-in-fault").className = "fault";
      return;
    }
    this.#hasToken = true;
    byId("token").textContent = "Change token";
    byId("sign-out").hidden = false;
    byId("sign-in").close();
    this.#onToken({ ...scheme, secret });
  }
}
