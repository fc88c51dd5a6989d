// Asking for a token. It is kept in this object alone: in no URL, and in no storage.

import { tokenSchemes } from "./card.js";
import { byId, el, fill } from "./dom.js";
import { isSame } from "./json.js";

const PRINTABLE_ASCII = /^[ -~]+$/;

/** The token, and the dialog that asks for it. */
export class SignIn {
  scheme = null; // how the token is sent, while there is one
  #token = null;
  #schemes;
  #asking = null;

  constructor(card) {
    this.#schemes = tokenSchemes(card);
    const options = this.#schemes.map(({ header, prefix }) => `${header}: ${prefix}…`);
    fill(byId("scheme"), options.map((label) => el("option", {}, label)));
    byId("scheme").hidden = options.length === 1;
    byId("sign-in-form").onsubmit = (event) => this.#submit(event);
    byId("not-now").onclick = () => byId("sign-in").close();
  }

  /** The header that carries the token, if there is one. */
  headers() {
    return this.scheme && { [this.scheme.header]: this.scheme.prefix + this.#token };
  }

  /** Ask for a token after these headers were refused, and tell whether there is a new one. */
  async ask(refused) {
    if (this.scheme && !isSame(refused, this.headers())) return true; // given since that call
    // Calls share the dialog.
    this.#asking ??= new Promise((resolve) => {
      byId("sign-in-fault").textContent = this.scheme ? "The agent refused that token." : "";
      this.#set(null, null);
      byId("sign-in").onclose = () => {
        byId("secret").value = "";
        this.#asking = null;
        resolve(this.scheme !== null);
      };
      byId("sign-in").showModal();
    });
    return this.#asking;
  }

  #submit(event) {
    event.preventDefault();
    const scheme = this.#schemes[byId("scheme").selectedIndex];
    let token = byId("secret").value.trim();
    if (scheme.prefix) token = token.replace(/^bearer\s+/i, ""); // it is often pasted with that
    if (!PRINTABLE_ASCII.test(token)) {
      byId("sign-in-fault").textContent = "A token has only printable ASCII characters.";
      return;
    }
    this.#set(scheme, token);
    byId("sign-in").close();
  }

  #set(scheme, token) {
    this.scheme = scheme;
    this.#token = token;
    byId("token").textContent = scheme ? "Sign out" : "Sign in";
    byId("token").hidden = false;
  }
}
