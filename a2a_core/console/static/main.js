// Starting the console: read the card, hand it to the app, and watch it for changes.

import { App } from "./app.js";
import { fetchCard } from "./client.js";
import { button, byId, el, fill, sleep } from "./dom.js";
import { setUpLayout } from "./layout.js";

const WATCH_MS = 2000;

setUpLayout();
try {
  if (!JSON.rawJSON) throw new Error("This browser is too old: it would round large numbers.");
  const { card, stamp } = await fetchCard();
  const app = new App(card);
  byId("starting").hidden = true;
  byId("app").hidden = false;
  app.connect();
  watchCard(app, stamp);
} catch (error) {
  fill(
    byId("starting"),
    el("h2", {}, "The console cannot start"),
    el("p", {}, error.message),
    button("Try again", () => location.reload(), { class: "primary" }),
  );
}

async function watchCard(app, known) {
  while (true) {
    await sleep(WATCH_MS);
    if (document.hidden) continue;
    const { card, stamp } = await fetchCard().catch(() => ({}));
    if (card && stamp !== known) app.refresh(card);
    known = stamp; // none while the agent is away, so that its return counts as a change
  }
}
