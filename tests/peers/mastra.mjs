// Mastra's A2AAgent: URL VERSION MODE WAY... -> JSON of the text that it gives.
// The mode is `generate`, `stream`, or `parent` for an agent with a stub model that delegates to it.

import { A2AAgent } from "@mastra/core/a2a";
import { Agent } from "@mastra/core/agent";

const [url, protocolVersion, mode, ...ways] = process.argv.slice(2);
const remote = new A2AAgent({ url, protocolVersion, id: "remote" });

async function generate(way) {
  const first = await remote.generate(way);
  if (way !== "question") return first.text;
  return first.text + (await remote.resumeGenerate("Those", { runId: first.runId })).text;
}

async function stream(way) {
  const first = await remote.stream(way);
  if (way !== "question") return first.text;
  const question = (await first.suspendPayload).task.status.message.parts[0].text;
  const second = await remote.resumeStream("Those", { runId: first.runId });
  return question + (await second.text);
}

/** A model that calls the remote agent, and then repeats what it is shown of the result. */
function delegating(way) {
  async function doStream({ prompt }) {
    const result = prompt.find((message) => message.role === "tool")?.content[0].output.value;
    const input = JSON.stringify({ prompt: way });
    const events =
      result === undefined
        ? [{ type: "tool-call", toolCallId: "1", toolName: "agent-remote", input }]
        : [
            { type: "text-start", id: "1" },
            { type: "text-delta", id: "1", delta: result.text ?? result },
            { type: "text-end", id: "1" },
          ];
    const finishReason = result === undefined ? "tool-calls" : "stop";
    return { stream: ReadableStream.from([...events, { type: "finish", finishReason, usage: {} }]) };
  }
  return { specificationVersion: "v2", provider: "stub", modelId: "stub", supportedUrls: {}, doStream };
}

async function parent(way) {
  const agent = new Agent({ id: "boss", name: "Boss", instructions: "Ask.", model: delegating(way), agents: { remote } });
  return (await agent.stream("Go")).text;
}

const read = {};
for (const way of ways) read[way] = await { generate, stream, parent }[mode](way);
console.log(JSON.stringify(read));
