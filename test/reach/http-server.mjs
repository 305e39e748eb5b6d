// A plain MCP server on the SDK's Streamable HTTP transport, with sessions, and on HTTP+SSE at /sse.
// Prints its port.
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { SSEServerTransport } from "@modelcontextprotocol/sdk/server/sse.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";

const sessions = new Map();

function newSession() {
  const transport = new StreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    onsessioninitialized: (id) => void sessions.set(id, transport),
    onsessionclosed: (id) => void sessions.delete(id),
  });
  return connected(transport);
}

async function connected(transport) {
  const server = new Server(
    { name: "http", version: "1" },
    { capabilities: { tools: { listChanged: true } } },
  );
  server.fallbackRequestHandler = async ({ method, params }, { sessionId, requestInfo }) => {
    if (method === "hang") await new Promise(() => {});
    if (method === "announce") await server.sendToolListChanged();
    if (method === "large") return { text: "x".repeat(params.bytes) };
    if (method === "deep") return { value: JSON.parse("[".repeat(200) + "]".repeat(200)) };
    return { sessionId, sessions: sessions.size, headers: requestInfo.headers };
  };
  await server.connect(transport);
  return transport;
}

let stream;

async function serve(request, response) {
  if (request.url === "/sse") return connected((stream = new SSEServerTransport("/messages", response)));
  if (request.url.startsWith("/messages")) return stream.handlePostMessage(request, response);
  if (request.url === "/end-stream") return stream.close().then(() => response.end());
  if (request.url === "/forget") {
    sessions.clear();
    return response.end();
  }
  const body = request.method === "POST" ? await json(request) : undefined;
  if (body?.method === "fail") return response.writeHead(body.params.status).end();
  const id = request.headers["mcp-session-id"];
  const transport = id === undefined ? await newSession() : sessions.get(id);
  if (!transport) return response.writeHead(404).end();
  await transport.handleRequest(request, response, body);
}

const http = createServer((request, response) => void serve(request, response));
http.listen(Number(process.argv[2]), "127.0.0.1", () => console.log(http.address().port));
process.stdin.on("end", () => process.exit()).resume();
