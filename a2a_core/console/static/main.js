// Starting the console: read the card, and hand it to the app.

import { App } from "./app.js";
import { fetchCard } from "./client.js";
import { button, byId, el, fill } from "./dom.js";
import { setUpLayout } from "./layout.js";

setUpLayout();
try {
  if (!JSON.rawJSON) throw new Error("This browser is too old: it would round large numbers.");
  const app = new App(await fetchCard());
  byId("starting").hidden = true;
  byId("app").hidden = false;
  app.connect();
} catch (error) {
  fill(
    byId("starting"),
    el("h2", {}, "The console cannot start"),
    el("p", {}, error.message),
    button("Try again", () => location.reload(), { class: "primary" }),
  );
}
