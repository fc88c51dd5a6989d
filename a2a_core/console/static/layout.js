// Light and dark, and which pane a narrow window shows.

import { byId } from "./dom.js";
import { keep, recall } from "./storage.js";

/** Show "skills", "conversation" or "details". A wide window shows all three anyway. */
export function showView(name) {
  document.body.dataset.view = name;
  for (const node of byId("views").children) node.ariaCurrent = String(node.value === name);
}

/** Make the switches for the views and the theme work. The theme begins as the system's. */
export function setUpLayout() {
  for (const node of byId("views").children) node.onclick = () => showView(node.value);
  showView("conversation");
  const root = document.documentElement;
  if (recall("theme")) root.dataset.theme = recall("theme");
  byId("theme").onclick = () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
    keep("theme", root.dataset.theme);
  };
}
