// Gemini CLI's call of a remote agent: URL WAY... -> JSON of what its model is shown.

import { A2AClientManager } from "@google/gemini-cli-core/dist/src/agents/a2a-client-manager.js";
import { RemoteAgentInvocation } from "@google/gemini-cli-core/dist/src/agents/remote-invocation.js";

const [url, ...ways] = process.argv.slice(2);
const manager = new A2AClientManager({ getProxy: () => undefined });
const context = { config: { getA2AClientManager: () => manager } };

async function ask(name, query) {
  const definition = { kind: "remote", name, agentCardUrl: `${url}/.well-known/agent-card.json` };
  const call = new RemoteAgentInvocation(definition, context, { query });
  const result = await call.execute({ abortSignal: new AbortController().signal });
  return result.llmContent[0].text;
}

const read = {};
for (const way of ways) {
  read[way] = await ask(way, way);
  if (way === "question") read[way] += await ask(way, "Those");
}
console.log(JSON.stringify(read));
