// A task's calls as curl and as Python. The token is never in them: they read a variable.

import { address } from "./card.js";
import { ENDPOINT } from "./client.js";
import { pretty, typeOf } from "./json.js";
import { marksOf, STRUCTURED_INPUT } from "./question.js";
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

/** A request of a task as a command for a POSIX shell. */
export function curl(client, task, request) {
  const words = [`curl -gN ${quoted(ENDPOINT)}`];
  for (const [name, value] of Object.entries(client.headers)) {
    words.push(`-H ${quoted(`${name}: ${value}`)}`);
  }
  const scheme = client.tokenScheme;
  if (scheme) words.push(`-H ${quoted(`${scheme.header}: ${scheme.prefix}`)}"$${TOKEN_VARIABLE}"`);
  const body = shellBody(request, task);
  const isLong = body.length > LONGEST_ARGUMENT;
  words.push(isLong ? "--data-binary @-" : `-d ${body}`);
  const command = words.join(" \\\n  ");
  // printf is built into the shell, so its argument has no limit.
  return isLong ? `printf %s ${body} |\n${command}` : command;
}

/** The command waits where the page polls. An answer is for the task that the first one makes. */
function shellBody(request, task) {
  const word = (json) => quoted(visible(json)); // its escapes are those of JSON too
  const { taskId, contextId, ...message } = request.params.message;
  if (marksOf(message).id) {
    const { id, ...marks } = marksOf(message); // that task's question has another id
    message.metadata = { ...message.metadata, [STRUCTURED_INPUT]: marks };
  }
  const target = taskId ? { taskId: "" } : { contextId: contextOf(task) };
  const json = JSON.stringify({ ...request, params: { message: { ...target, ...message } } });
  if (!taskId) return word(json);
  const place = json.indexOf('"taskId":"') + '"taskId":"'.length;
  return `${word(json.slice(0, place))}"\${${TASK_VARIABLE}:?}"${word(json.slice(place))}`;
}

/** A copy of a conversation's first message begins one of its own. */
function contextOf(task) {
  return task.isFirst ? undefined : task.contextId;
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
    const answerer = keywords({ answered_by: marksOf(message).answered_by });
    if (index) return call("task = client.answer", ["task", ...given, ...answerer]);
    const options = keywords({ skill: task.skill || undefined, context_id: contextOf(task) });
    return call("task = client.send", [...given, ...options]);
  });
  const paragraphs = [
    readsFiles && "# Run this in the folder that has the files.",
    standard.filter(Boolean).join("\n"),
    `from a2a_core import ${names.filter(Boolean).join(", ")}`,
    [call("client = Client", clientArguments(client)), ...calls, ...prints(task)].join("\n"),
  ];
  return `${paragraphs.filter(Boolean).join("\n\n")}\n`;
}

/** The lines that print what the page shows as the answer. */
function prints(task) {
  if (task.state !== "completed") return ["print(task.text)"];
  const outputs = [...task.turns.flatMap((turn) => turn.artifacts), ...task.turns.at(-1).endings];
  const parts = outputs.flatMap((output) => output.parts);
  const values = parts.filter((part) => "data" in part).length;
  const all = task.id ? "task.output_parts()" : "task.parts";
  return [
    (parts.length === 0 || parts.some((part) => "text" in part)) && "print(task.text)",
    values === 1 && "print(task.data)",
    values > 1 && `print([part.data for part in ${all} if part.kind == "data"])`,
    parts.some(isFile) && "print([file.filename or file.url for file in task.files])",
  ].filter(Boolean);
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

/** A message's metadata without the skill and an answer's marks, which the client adds. */
function ownMetadata({ metadata }) {
  const { skill, [STRUCTURED_INPUT]: marks, ...own } = metadata ?? {};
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
