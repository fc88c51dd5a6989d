// The two versions of A2A. The rest of the console knows only the shapes of 1.0.

import { isObject } from "./json.js";

const V1 = {
  methods: {
    send: "SendMessage",
    stream: "SendStreamingMessage",
    get: "GetTask",
    list: "ListTasks",
    cancel: "CancelTask",
    subscribe: "SubscribeToTask",
    extendedCard: "GetExtendedAgentCard",
  },
  withoutWaiting: { returnImmediately: true },
  writeMessage: (message) => message,
  readTask: (task) => task,
  readUpdate: (update) => update,
};

const V03 = {
  methods: {
    send: "message/send",
    stream: "message/stream",
    get: "tasks/get",
    cancel: "tasks/cancel",
    subscribe: "tasks/resubscribe",
    extendedCard: "agent/getAuthenticatedExtendedCard",
  },
  withoutWaiting: { blocking: false },
  writeMessage,
  readTask,
  readUpdate,
};

export const DIALECTS = { "1.0": V1, "0.3": V03 };

function writeMessage(message) {
  return { ...message, kind: "message", role: "user", parts: message.parts.map(writePart) };
}

function writePart(part) {
  if ("text" in part) return { kind: "text", text: part.text };
  if (!("data" in part)) {
    const file = { bytes: part.raw, uri: part.url, name: part.filename, mimeType: part.mediaType };
    return { kind: "file", file };
  }
  if (isObject(part.data)) return { kind: "data", data: part.data };
  return { kind: "data", data: { value: part.data }, metadata: { data_part_compat: true } };
}

function readUpdate(update) {
  switch (update.kind) {
    case "task":
      return { task: readTask(update) };
    case "message":
      return { message: readMessage(update) };
    case "status-update":
      return { statusUpdate: { ...update, status: readStatus(update.status, update.taskId) } };
    default:
      return { artifactUpdate: { ...update, artifact: withParts(update.artifact) } };
  }
}

function readTask(task) {
  return {
    ...task,
    status: readStatus(task.status, task.id),
    history: task.history?.map(readMessage),
    artifacts: task.artifacts?.map(withParts),
  };
}

function readStatus({ state, timestamp, message }, taskId) {
  // For callers who read nothing else, the last status of 0.3 repeats the answer.
  const isNew = message && message.messageId !== `${taskId}-answer`;
  return { state, timestamp, message: isNew ? readMessage(message) : undefined };
}

function readMessage(message) {
  return { ...withParts(message), role: `ROLE_${message.role.toUpperCase()}` };
}

function withParts(content) {
  return { ...content, parts: content.parts.map(readPart) };
}

function readPart({ kind, text, data, file, metadata }) {
  if (kind === "text") return { text, metadata };
  if (kind === "data") return { data: metadata?.data_part_compat ? data.value : data, metadata };
  return { raw: file.bytes, url: file.uri, filename: file.name, mediaType: file.mimeType };
}
