// Questions and their answers. A typed one follows the extension Structured Input.

import { isText } from "./schema.js";

export const STRUCTURED_INPUT =
  "https://github.com/a2aproject/experimental-ext-structured-input/tree/main/v1";

/**
 * The question in a status's message, for a task.
 *
 * It has a `schema` if it needs a form. If it is put again, it has the same `id`, and `faults`.
 */
export function questionIn(message, task) {
  const parts = message?.parts ?? [];
  const request = tagged(parts, "input_schema");
  const { id, answer_from: answerer } = marksOf(request);
  const errors = tagged(parts, "validation_error")?.data.errors ?? [];
  return {
    task,
    id: `${task.id} ${id ?? message?.messageId}`,
    parts: forPeople(parts),
    schema: needsForm(request) ? request.data : null,
    faults: errors.map((error) => ({ field: error.instanceLocation, description: error.error })),
    marks: request && { id, answered_by: answerer },
  };
}

/** A message's parts without those that a form stands for. */
export function forPeople(parts) {
  const request = tagged(parts, "input_schema");
  const inWords = needsForm(request) && parts.find((part) => part.metadata?.schema_in_words);
  const hidden = [request, inWords, tagged(parts, "validation_error")];
  return parts.filter((part) => !hidden.includes(part));
}

/** The fields by which a message answers a question, and no later one. */
export function asAnswer({ task, marks }) {
  return { taskId: task.id, metadata: marks && { [STRUCTURED_INPUT]: marks } };
}

/** What the extension says of a part or a message. */
export function marksOf(content) {
  return content?.metadata?.[STRUCTURED_INPUT] ?? {};
}

function tagged(parts, type) {
  return parts.find((part) => marksOf(part).type === type);
}

/** Text and files have their places in the composer. */
function needsForm(request) {
  if (!request) return false;
  const schema = request.data;
  return !isText(schema) && !(schema.items ?? schema).contentMediaType;
}
