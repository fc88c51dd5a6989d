// MCP's TypeScript clients call tests/mcp/shop.py. Arguments: which client, and the URL.
import * as two from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const [which, url] = process.argv.slice(2);
const isOld = which === "sdk";
const options = { capabilities: { elicitation: {} } };
if (which === "modern") options.versionNegotiation = { mode: "auto" };

const client = new (isOld ? Client : two.Client)({ name: "peer", version: "1" }, options);
const transport = new (isOld ? StreamableHTTPClientTransport : two.StreamableHTTPClientTransport)(new URL(url));
const forms = {
  "What from Ann?": { day: "2030-01-31", lines: '[{"item": "tea", "count": 2}]' },
  "What from Ann?\nto:": { city: "Rome" },
};
const fillIn = ({ params }) => ({ action: "accept", content: forms[params.message] });
client.setRequestHandler(isOld ? ElicitRequestSchema : "elicitation/create", fillIn);
await client.connect(transport);

function call(name, args, more = {}) {
  const params = { name, arguments: args };
  return isOld ? client.callTool(params, undefined, more) : client.callTool(params, more);
}

const notes = [];
const read = {
  version: transport.protocolVersion,
  tools: (await client.listTools()).tools.map((tool) => tool.name),
  sum: (await call("add", { a: 2 })).structuredContent,
  misfit: (await call("add", { a: "two" })).isError,
  order: (await call("order", { shop: "Ann" })).structuredContent,
  slow: (await call("slow", { seconds: 0.7 }, { onprogress: (note) => notes.push(note.message) })).content[0].text,
  notes,
};
await call("slow", { seconds: 60 }, { signal: AbortSignal.timeout(1000) }).catch(() => {});
await client.listTools();
await client.close();
console.log(JSON.stringify(read));
