// The official JavaScript SDK: URL BINDING MODE WAY... -> JSON of the text and data that it gets.
// The mode is `send` or `stream`, or `list` for the number of the caller's tasks.

import { SendMessageRequest, TaskState } from "@a2a-js/sdk";
import { ClientFactory, ClientFactoryOptions } from "@a2a-js/sdk/client";

const [url, binding, mode, ...ways] = process.argv.slice(2);
const options = ClientFactoryOptions.createFrom(ClientFactoryOptions.default, { preferredTransports: [binding] });
const client = await new ClientFactory(options).createFromUrl(`${url}/`);

function shown(holder) {
  const contents = holder?.parts.map((part) => part.content) ?? [];
  return contents.map(({ $case, value }) => ($case === "text" ? value : JSON.stringify(value))).join("");
}

async function send(request) {
  const task = await client.sendMessage(request);
  return { taskId: task.id, status: task.status, output: task.artifacts.map(shown).join("") };
}

async function stream(request) {
  const turn = { output: "" };
  for await (const { payload } of client.sendMessageStream(request)) {
    if (payload.$case === "task") turn.taskId = payload.value.id;
    turn.status = payload.value.status ?? turn.status;
    turn.output += shown(payload.value.artifact);
  }
  return turn;
}

async function ask(text, taskId) {
  const message = { messageId: crypto.randomUUID(), role: "ROLE_USER", parts: [{ text }], taskId };
  const turn = await { send, stream }[mode](SendMessageRequest.fromJSON({ message }));
  const isWaiting = turn.status.state === TaskState.TASK_STATE_INPUT_REQUIRED;
  return turn.output + shown(turn.status.message) + (isWaiting ? await ask("Those", turn.taskId) : "");
}

async function list() {
  const serviceParameters = { Authorization: "Bearer s3cret" };
  return (await client.listTasks({ pageSize: 1 }, { serviceParameters })).totalSize;
}

const read = {};
for (const way of ways) read[way] = await (mode === "list" ? list() : ask(way));
console.log(JSON.stringify(read));
