// The agent's card on the page: in short above an empty conversation, and in full in a dialog.

import { address, skills, versions } from "./card.js";
import { jsonBlock } from "./code.js";
import { byId, el, fill } from "./dom.js";
import { count, visible } from "./words.js";

/** Show the card in all its places. */
export function showCard(card) {
  document.title = `${card.name} · A2A console`;
  byId("agent-name").textContent = card.name;
  byId("agent-version").textContent = card.version;
  byId("agent-version").hidden = false;
  fill(
    byId("welcome"),
    el("h2", {}, card.name),
    card.description !== card.name && el("p", {}, card.description),
    el("ul", {}, features(card).map((feature) => el("li", { class: "chip" }, feature))),
  );
  byId("show-card").hidden = false;
  byId("show-card").onclick = () => {
    fill(byId("card-body"), facts(card), jsonBlock("agent-card.json", card));
    byId("card-dialog").showModal();
  };
}

function features(card) {
  return [
    count(card.skills.length, "skill"),
    ...versions(card).map((version) => `A2A ${version}`),
    card.capabilities.streaming && "Streaming",
    card.capabilities.pushNotifications && "Push notifications",
    card.securitySchemes && "Authentication",
    card.signatures && "Signed",
  ].filter(Boolean);
}

function facts(card) {
  const rows = [
    ["Name", card.name],
    ["Description", card.description],
    ["Version", card.version],
    ["Endpoint", visible(address(card))],
    ["Provider", visible(Object.values(card.provider ?? {}).join(", "))],
    ["Documentation", visible(card.documentationUrl ?? "")],
    ["Features", features(card).join(", ")],
    ...skills(card).map((skill) => [el("code", {}, skill.id), skill.description]),
  ];
  const shown = rows.filter(([, value]) => value);
  return el("dl", {}, shown.map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]));
}
