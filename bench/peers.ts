import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { freePort } from "../test/rig/free-port.js";
import { until } from "../test/rig/until.js";
import { ECHO, type Workload } from "./load.js";
import { BACKEND, backend, MCP_HEADERS, mcpCall } from "./subject.js";

const VERSIONS = { "mcp-hub": "5.2.0", supergateway: "4.5.0", "mcp-proxy": "6.11.8" };
const SPECS = Object.entries(VERSIONS).map(([name, version]) => `${name}@${version}`);
const DIR = join(import.meta.dirname, ".peers");
const HOME = join(DIR, "home");

export interface Peer {
  name: string;
  workload: Workload;
  stop(): Promise<unknown>;
}

function install() {
  const marker = join(DIR, SPECS.join("+"));
  if (existsSync(marker)) return;
  mkdirSync(DIR, { recursive: true });
  writeFileSync(join(DIR, "package.json"), "{}");
  execFileSync("npm", ["install", "--ignore-scripts", "--no-audit", "--no-fund", ...SPECS], {
    cwd: DIR,
    stdio: ["ignore", 2, 2],
  });
  writeFileSync(marker, "");
}

/** With a fresh copy of its marketplace list, mcp-hub fetches none. */
function prepareHub(): string {
  const cache = join(HOME, ".mcp-hub", "cache");
  mkdirSync(cache, { recursive: true });
  const registry = { version: "0", generatedAt: 0, totalServers: 1, servers: [{ id: "none", name: "none" }] };
  writeFileSync(
    join(cache, "registry.json"),
    JSON.stringify({ registry, lastFetchedAt: Date.now(), serverDocumentation: {} }),
  );
  const config = join(HOME, "hub.json");
  writeFileSync(config, JSON.stringify({ mcpServers: { bench: backend() } }));
  return config;
}

const post = (url: string, headers: object, body: string) =>
  fetch(url, { method: "POST", headers: { "content-type": "application/json", ...headers }, body });

/** Their fastest mode is one long-lived session. */
async function openSession(url: string) {
  const params = {
    protocolVersion: "2025-06-18",
    capabilities: {},
    clientInfo: { name: "bench", version: "1" },
  };
  const reply = await post(
    url,
    MCP_HEADERS,
    JSON.stringify({ jsonrpc: "2.0", id: 0, method: "initialize", params }),
  );
  await reply.text();
  const headers = { ...MCP_HEADERS, "mcp-session-id": reply.headers.get("mcp-session-id")! };
  await post(url, headers, '{"jsonrpc":"2.0","method":"notifications/initialized"}');
  return { url, headers, body: mcpCall("echo", { text: ECHO }) };
}

/** It writes a new token at each start, as a header line. */
async function reachHub(url: string) {
  const line = readFileSync(join(HOME, ".local/state/mcp-hub/auth", `${new URL(url).port}.header`), "utf8");
  const headers = { authorization: line.replace(/^Authorization:/, "").trim() };
  const body = JSON.stringify({ server_name: "bench", tool: "echo", arguments: { text: ECHO } });
  return (await post(url, headers, body)).ok && { url, headers, body };
}

const installed = (name: keyof typeof VERSIONS, entry: string) => ({
  name: `${name} ${VERSIONS[name]}`,
  entry: join(DIR, "node_modules", name, entry),
});

async function start(
  { name, entry }: { name: string; entry: string },
  args: string[],
  path: string,
  reach: typeof reachHub,
): Promise<Peer> {
  const port = await freePort();
  const preload = ["--require", join(import.meta.dirname, "loopback.cjs")];
  const command = [...preload, entry, "--port", `${port}`, ...args];
  const child = spawn(process.execPath, command, {
    env: { PATH: process.env.PATH, HOME },
    stdio: ["pipe", "ignore", "ignore"],
    detached: true,
  });
  const exited = once(child, "exit");
  const kill = () => process.kill(-child.pid!, "SIGKILL");
  process.once("exit", kill);
  void exited.then(() => process.off("exit", kill));
  const call = await until(name, () => reach(`http://127.0.0.1:${port}${path}`).catch(() => false));
  return {
    name,
    workload: { ...(call as any), expected: ECHO, pid: child.pid! },
    stop: () => (kill(), exited),
  };
}

/** Each peer in front of its own copy of the backend, with its logging off where it can be. */
export async function startPeers(): Promise<Peer[]> {
  install();
  const stdio = `"${process.execPath}" "${BACKEND}"`;
  const superArgs = [
    "--stdio",
    stdio,
    "--outputTransport",
    "streamableHttp",
    "--stateful",
    "--logLevel",
    "none",
  ];
  return Promise.all([
    start(installed("mcp-hub", "dist/cli.js"), ["--config", prepareHub()], "/api/servers/tools", reachHub),
    start(installed("supergateway", "dist/index.js"), superArgs, "/mcp", openSession),
    start(
      installed("mcp-proxy", "dist/bin/mcp-proxy.mjs"),
      ["--server", "stream", "--no-eventStore", "--", process.execPath, BACKEND],
      "/mcp",
      openSession,
    ),
  ]);
}

export function startBareRelay(): Promise<Peer> {
  const relay = { name: "A bare relay on node:http", entry: join(import.meta.dirname, "bare-relay.mjs") };
  return start(relay, [BACKEND], "/", async (url) => {
    const call = { url, headers: { authorization: "none" }, body: mcpCall("echo", { text: ECHO }) };
    return (await post(url, call.headers, call.body.replaceAll("$N", "1"))).ok && call;
  });
}
