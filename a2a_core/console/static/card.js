// What the console needs from an agent's card.

import { resolve } from "./schema.js";

const SCHEMAS = "https://a2a-protocol.org/extensions/media-type-schemas/v1";
const HINTS = "https://a2a-protocol.org/extensions/skill-invocation-hints/v1";
// A typed skill's description goes on with its arguments in words, and then its files.
const USAGE = /\n\nIts (?:arguments go|argument is|files go) .*/s;
const TAKES_TEXT = "\n\nIts argument is the message's plain text";
const FILES = /\nIts files go [^\n]*\n(.*)/s;

/** The versions of A2A that the agent serves over JSON-RPC, of the two that the console speaks. */
export function versions(card) {
  const listed = (card.supportedInterfaces ?? []).map((entry) => entry.protocolVersion);
  if (card.preferredTransport) listed.push("0.3");
  return ["1.0", "0.3"].filter((version) => listed.includes(version));
}

/** The address that the card gives for JSON-RPC. */
export function address(card) {
  return card.supportedInterfaces?.[0].url ?? card.url;
}

/**
 * The skills. A typed one has words on its `files`.
 *
 * It also has the `schema` for a form and the `mediaType` of that, or else a `textHint`.
 */
export function skills(card) {
  const schemas = params(card, SCHEMAS).schemas ?? [];
  const hints = params(card, HINTS).skills ?? [];
  return card.skills.map((skill) => {
    const mediaType = hints.find((hint) => hint.skillId === skill.id)?.canonicalInputMode;
    const root = schemas.find((entry) => entry.mediaType === mediaType)?.schema;
    const schema = resolve(root, root);
    if (!schema.properties) return skill;
    const files = FILES.exec(skill.description)?.[1].replace(/^- /gm, "");
    const typed = { ...skill, description: skill.description.replace(USAGE, ""), files };
    if (!skill.description.includes(TAKES_TEXT)) return { ...typed, schema, mediaType };
    return { ...typed, textHint: Object.values(schema.properties)[0]?.description };
  });
}

/** The URIs of the extensions without which the agent refuses every call. */
export function requiredExtensions(card) {
  return extensions(card).filter((entry) => entry.required).map((entry) => entry.uri);
}

/** Whether callers may get a card with more on it. */
export function hasExtendedCard(card) {
  return Boolean(card.capabilities.extendedAgentCard || card.supportsAuthenticatedExtendedCard);
}

/** The ways to send a token, each as `{header, prefix}`. One in a URL is not among them. */
export function tokenSchemes(card) {
  const schemes = Object.values(card.securitySchemes ?? {}).flatMap((entry) => {
    const scheme = entry.apiKeySecurityScheme ?? entry.httpAuthSecurityScheme ?? entry;
    const place = scheme.location ?? scheme.in;
    if (place) return place === "header" ? [{ header: scheme.name, prefix: "" }] : [];
    const word = scheme.scheme ?? "bearer";
    return [{ header: "Authorization", prefix: `${word[0].toUpperCase()}${word.slice(1)} ` }];
  });
  return schemes.length ? schemes : [{ header: "Authorization", prefix: "Bearer " }];
}

function extensions(card) {
  return card.capabilities.extensions ?? [];
}

function params(card, uri) {
  return extensions(card).find((entry) => entry.uri === uri)?.params ?? {};
}
