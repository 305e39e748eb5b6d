import { join } from "node:path";
import { Rig } from "../test/rig/rig.js";
import { until } from "../test/rig/until.js";
import type { Workload } from "./load.js";

export const BACKEND = join(import.meta.dirname, "backend.mjs");

export const MCP_HEADERS = { accept: "application/json, text/event-stream" };

export const mcpCall = (name: string, args: object) =>
  `{"jsonrpc":"2.0","id":$N,"method":"tools/call","params":${JSON.stringify({ name, arguments: args })}}`;

/** An entry of `mcpServers`. See backend.mjs for `env`. */
export const backend = (env: Record<string, string | number> = {}) => ({
  command: process.execPath,
  args: [BACKEND],
  env: Object.fromEntries(Object.entries(env).map(([name, value]) => [name, `${value}`])),
});

/** Our gateway as shipped: tokens on, the default log level, and a Redis that syncs every write. */
export async function startSubject(mcpServers: Record<string, object>, rigOptions = {}) {
  const agents = { ada: { servers: Object.keys(mcpServers) } };
  const env = { LOG_LEVEL: undefined };
  const rig = await new Rig({
    servers: {},
    agents,
    gatewayConfig: { mcpServers },
    env,
    ...rigOptions,
  }).start();
  const { gateway } = rig;
  await until("the servers", async () => !gateway.running || (await gateway.health()).status === "ok");
  return {
    rig,
    gateway,
    workload: (path: string, body: string, expected: string, channels?: number): Workload => ({
      url: gateway.url + path,
      headers: { ...MCP_HEADERS, authorization: `Bearer ${gateway.token}` },
      body,
      expected,
      channels,
      pid: gateway.pid,
    }),
    /** Calls `counts` or `flood` on a backend, and gives its own counts. */
    async askBackend(serverId: string, tool: string, args = {}) {
      const { data, text } = await gateway.call(`${serverId}__${tool}`, args);
      if (!data.result) throw new Error(text);
      return JSON.parse(data.result.content[0].text);
    },
  };
}

export type Subject = Awaited<ReturnType<typeof startSubject>>;
