// A task's calls as curl and as Python. The token is never in them: they read a variable.

import { address } from "./card.js";
import { ENDPOINT } from "./client.js";
import { pretty, typeOf } from "./json.js";
import { visible } from "./words.js";

const TOKEN_VARIABLE = "A2A_API_KEY";
export const TASK_VARIABLE = "TASK_ID";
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
  const body = shellBody(request);
  const isLong = body.length > LONGEST_ARGUMENT;
  words.push(isLong ? "--data-binary @-" : `-d ${body}`);
  const command = words.join(" \\\n  ");
  // printf is built into the shell, so its argument has no limit.
  return isLong ? `printf %s ${body} |\n${command}` : command;
}

/** An answer is for the task that the first command makes, and not for the page's. */
function shellBody(request) {
  const word = (json) => quoted(visible(json)); // its escapes are those of JSON too
  const { taskId, contextId, ...rest } = request.params.message;
  if (!taskId) return word(JSON.stringify(request));
  const params = { ...request.params, message: { taskId: "", ...rest } };
  const json = JSON.stringify({ ...request, params });
  const place = json.indexOf('"taskId":"') + '"taskId":"'.length;
  return `${word(json.slice(0, place))}"\${${TASK_VARIABLE}:?}"${word(json.slice(place))}`;
}

function quoted(text) {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

/** All of a task's turns as a program for this package's client. */
export function python(client, task) {
  const messages = task.turns.map((turn) => turn.message);
  const parts = messages.flatMap((message) => message.parts);
  const readsFiles = parts.some((part) => part.raw !== undefined);
  const isSpelledOut = messages.some((message) => !fitsKeywords(message, task));
  const standard = [client.tokenScheme && "import os", readsFiles && "from pathlib import Path"];
  const names = [
    "Client",
    isSpelledOut && "Message",
    (isSpelledOut || parts.some(isFile)) && "Part",
  ];
  const calls = messages.map((message, index) => {
    const given = [...content(message, task), ...keywords({ metadata: ownMetadata(message) })];
    if (index) return call("task = client.answer", ["task", ...given]);
    const options = keywords({ skill: task.skill || undefined, context_id: message.contextId });
    return call("task = client.send", [...given, ...options]);
  });
  const paragraphs = [
    readsFiles && "# Run this in the folder that has the files.",
    standard.filter(Boolean).join("\n"),
    `from a2a_core import ${names.filter(Boolean).join(", ")}`,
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

/** Whether a text, `data=` and `files=` can say all that a message holds. */
function fitsKeywords({ parts }, task) {
  const texts = parts.filter((part) => "text" in part);
  const values = parts.filter((part) => "data" in part);
  // Where no skill is named, the media type may choose it.
  const isBare = ({ data, mediaType }) => data !== null && (task.skill || !mediaType);
  return texts.length <= 1 && values.length <= 1 && values.every(isBare);
}

function content(message, task) {
  const parts = message.parts;
  if (!fitsKeywords(message, task)) return [`Message([${parts.map(partCode).join(", ")}])`];
  const text = parts.find((part) => "text" in part);
  const files = parts.filter(isFile).map(partCode);
  return [
    text && literal(text.text),
    ...keywords({ data: parts.find((part) => "data" in part)?.data }),
    files.length && `files=[${files.join(", ")}]`,
  ].filter(Boolean);
}

/** A message's metadata without the skill, which has its own keyword. */
function ownMetadata({ metadata }) {
  const { skill, ...own } = metadata ?? {};
  return Object.keys(own).length ? own : undefined;
}

function isFile(part) {
  return !("text" in part || "data" in part);
}

function partCode({ text, data, raw, url, filename, mediaType }) {
  // Another caller may have chosen the name, so it must not lead out of the folder.
  const name = (filename ?? "file").split(/[/\\]/).at(-1);
  const list = keywords({ text, data, url, filename, media_type: mediaType });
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
