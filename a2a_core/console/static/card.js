// What the console needs from an agent's card.

const SCHEMAS = "https://a2a-protocol.org/extensions/media-type-schemas/v1";
const HINTS = "https://a2a-protocol.org/extensions/skill-invocation-hints/v1";
// A typed skill's description goes on with its arguments in words, and then its files.
const USAGE = /\n\nIts (?:arguments go|argument is|files go) .*/s;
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

/** The skills. A typed one has its `schema`, the `mediaType` of that, and words on its `files`. */
export function skills(card) {
  const schemas = params(card, SCHEMAS).schemas ?? [];
  const hints = params(card, HINTS).skills ?? [];
  return card.skills.map((skill) => {
    const mediaType = hints.find((hint) => hint.skillId === skill.id)?.canonicalInputMode;
    const schema = schemas.find((entry) => entry.mediaType === mediaType)?.schema;
    if (!schema) return skill;
    const files = FILES.exec(skill.description)?.[1].replace(/^- /gm, "");
    const description = skill.description.replace(USAGE, "");
    return { ...skill, description, schema, mediaType, files };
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
