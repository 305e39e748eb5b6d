import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { onTestFinished } from "vitest";
import type { Api } from "../rig/index.js";

/** The official client on the gateway's `/mcp`, closed when the test ends. */
export async function mcpClient(gateway: Api) {
  const client = new Client({ name: "test", version: "1.0.0" });
  const requestInit = { headers: { authorization: `Bearer ${gateway.token}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL("/mcp", gateway.url), { requestInit }));
  onTestFinished(() => client.close());
  return client;
}

/** The names of servers' tools in `/v1/tools`. */
export async function serverTools(gateway: Api, prefix = ""): Promise<string[]> {
  const { body } = await gateway.get("/v1/tools");
  return body.tools.map((tool) => tool.name).filter((name) => name.includes("__") && name.startsWith(prefix));
}

export const text = (words: string) => ({ content: [{ type: "text", text: words }] });
