// A task's calls as curl and as Python. The token is never in them: they read a variable.

import { address } from "./card.js";
import { ENDPOINT } from "./client.js";
import { pretty, typeOf } from "./json.js";
import { visible } from "./words.js";

const TOKEN_VARIABLE = "A2A_API_KEY";
const LONGEST_ARGUMENT = 30_000; // characters; Linux takes 128 KiB in one argument
const LONGEST_LINE = 56;
const PYTHON_CONSTANTS = { true: "True", false: "False", null: "None" };

/** A request as it goes over HTTP, with the token left out. */
export function httpHead(client) {
  const headers = Object.entries(client.headers).map(([name, value]) => `${name}: ${value}`);
  const scheme = client.tokenScheme;
  if (scheme) headers.push(`${scheme.header}: ${scheme.prefix}…`);
  return [`POST ${ENDPOINT}`, ...headers].join("\n");
}

/** A request as a command for a POSIX shell. */
export function curl(client, request) {
  const words = [`curl -gN ${quoted(ENDPOINT)}`];
  for (const [name, value] of Object.entries(client.headers)) {
    words.push(`-H ${quoted(`${name}: ${value}`)}`);
  }
  const scheme = client.tokenScheme;
  if (scheme) words.push(`-H ${quoted(`${scheme.header}: ${scheme.prefix}`)}"$${TOKEN_VARIABLE}"`);
  const body = visible(JSON.stringify(request)); // its escapes are those of JSON too
  if (body.length <= LONGEST_ARGUMENT) words.push(`-d ${quoted(body)}`);
  else words.push(`--data-binary @- <<'JSON'\n${body}\nJSON`);
  return words.join(" \\\n  ");
}

function quoted(text) {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

/** All of a task's turns as a program for this package's client. */
export function python(client, task) {
  const messages = task.turns.map((turn) => turn.message);
  const files = messages.flatMap((message) => message.parts).filter(isFile);
  const standard = [
    client.tokenScheme && "import os",
    files.some((file) => file.raw !== undefined) && "from pathlib import Path",
  ];
  const calls = messages.map((message, index) => {
    if (index) return call("task = client.answer", ["task", ...content(message)]);
    const options = keywords({ skill: task.skill || undefined, context_id: message.contextId });
    return call("task = client.send", [...content(message), ...options]);
  });
  const paragraphs = [
    standard.filter(Boolean).join("\n"),
    `from a2a_core import Client${files.length ? ", Part" : ""}`,
    [call("client = Client", clientArguments(client)), ...calls, "print(task.text)"].join("\n"),
  ];
  return `${paragraphs.filter(Boolean).join("\n\n")}\n`;
}

function clientArguments(client) {
  const list = [literal(ENDPOINT)];
  if (address(client.card) !== ENDPOINT) list.push(`endpoint=${literal(ENDPOINT)}`);
  if (client.extensions.length) list.push(`extensions=${literal(client.extensions)}`);
  const token = `os.environ["${TOKEN_VARIABLE}"]`;
  const { header, prefix } = client.tokenScheme ?? {};
  if (prefix === "Bearer ") {
    list.push(`token=${token}`);
  } else if (header) {
    list.push(`headers={${literal(header)}: ${prefix && `${literal(prefix)} + `}${token}}`);
  }
  return list;
}

function content({ parts }) {
  const texts = parts.filter((part) => "text" in part).map((part) => part.text);
  const files = parts.filter(isFile).map(fileCode);
  return [
    texts.length && literal(texts.join("\n")),
    ...keywords({ data: parts.find((part) => "data" in part)?.data }),
    files.length && `files=[${files.join(", ")}]`,
  ].filter(Boolean);
}

function isFile(part) {
  return !("text" in part || "data" in part);
}

function fileCode({ raw, url, filename, mediaType }) {
  // Another caller may have chosen the name, so it must not lead out of the folder.
  const name = (filename ?? "file").split(/[/\\]/).at(-1);
  const list = keywords({ url, filename, media_type: mediaType });
  if (raw !== undefined) list.unshift(`raw=Path(${literal(name)}).read_bytes()`);
  return `Part(${list.join(", ")})`;
}

function keywords(values) {
  const given = Object.entries(values).filter(([, value]) => value !== undefined);
  return given.map(([name, value]) => `${name}=${literal(value)}`);
}

function call(start, list) {
  const line = `${start}(${list.join(", ")})`;
  if (line.length <= LONGEST_LINE) return line;
  return `${start}(\n${list.map((argument) => `    ${argument},\n`).join("")})`;
}

/** A JSON value as Python writes it. */
function literal(value) {
  switch (typeOf(value)) {
    case "array":
      return `[${value.map(literal).join(", ")}]`;
    case "object":
      return `{${Object.entries(value).map((pair) => pair.map(literal).join(": ")).join(", ")}}`;
    default:
      return PYTHON_CONSTANTS[pretty(value)] ?? visible(pretty(value));
  }
}
