import { RpcError } from "./rpc.js";

const MOST_FOUND = 20;

const TOOLS = [
  {
    name: "search_messages",
    description: `Find the newest ${MOST_FOUND} messages that contain some text, in any channel.`,
    inputSchema: { type: "object", properties: { query: { type: "string" } }, required: ["query"] },
    run(chat, { query }) {
      if (typeof query !== "string") throw new RpcError(-32602, "query must be a string");
      return chat.messages
        .filter(({ text }) => text.toLowerCase().includes(query.toLowerCase()))
        .slice(-MOST_FOUND)
        .map(({ channelId, author, text }) => `${channelId} ${author.name}: ${text}`);
    },
  },
  {
    name: "list_people",
    description: "List everyone who has written something.",
    inputSchema: { type: "object", properties: {} },
    run: (chat) => [...new Set(chat.messages.map(({ author }) => author.name))],
  },
];

export function listTools() {
  return TOOLS.map(({ name, description, inputSchema }) => ({
    name,
    description,
    inputSchema,
    annotations: { readOnlyHint: true },
  }));
}

export function callTool(chat, name, input) {
  const tool = TOOLS.find((candidate) => candidate.name === name);
  if (!tool) throw new RpcError(-32602, `Unknown tool ${name}`);
  return { content: [{ type: "text", text: tool.run(chat, input).join("\n") || "Nothing found." }] };
}
