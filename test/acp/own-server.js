// An MCP server that an agent's user has set up for their own work. Its argument is its name.
import { createInterface } from "node:readline";

const [NAME] = process.argv.slice(2);
const [WORDS, URI] = [`from-the-${NAME}`, `${NAME}://today`];
const TOOLS = {
  diary: { name: "peek", annotations: { readOnlyHint: true } },
  notebook: { name: "jot" },
};

const ANSWERS = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {}, resources: {} },
    serverInfo: { name: NAME, version: "1" },
  }),
  "tools/list": () => ({
    tools: [{ ...TOOLS[NAME], description: "A tool.", inputSchema: { type: "object", properties: {} } }],
  }),
  "tools/call": () => ({ content: [{ type: "text", text: WORDS }] }),
  "resources/list": () => ({ resources: [{ uri: URI, name: "today" }] }),
  "resources/read": () => ({ contents: [{ uri: URI, text: WORDS }] }),
};

for await (const line of createInterface(process.stdin)) {
  const { id, method, params } = JSON.parse(line);
  const result = ANSWERS[method]?.(params);
  const answer = result ? { result } : { error: { code: -32601, message: "No such method" } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
}
