import { mkdirSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import getPort from "get-port";
import { serve } from "../serve.js";
import { startDemoAgent } from "./demo-agent.js";
import { readHealth } from "./ask-gateway.js";
import { demoTarget } from "./target.js";
import { packagePath } from "../../util/package.js";

const CHAT_SERVER = packagePath("examples/chat/server.js");
const AGENT = "default";
const POLL_MS = 50;
const WITH_AGENT = `Write "@agent hello" in the chat, and a small built-in agent answers.

Or play the agent from another terminal. The built-in one stops when you use its token.`;

export async function demo(options: { agent: boolean }): Promise<void> {
  const { configPath, environment } = demoTarget();
  // The chat needs a port of its own for good, so that its page finds it again after a crash.
  const chatPort = await getPort({
    host: "127.0.0.1",
    port: environment.port && (environment.port + 1) % 65_536,
  });
  // Anyone on the chat's page can read every channel, so its tools show a turn nothing private.
  const tools = { allow: ["*"] };
  const chat = { command: process.execPath, args: [CHAT_SERVER], env: { CHAT_PORT: `${chatPort}` }, tools };
  mkdirSync(environment.dataDir, { recursive: true, mode: 0o700 });
  writeFileSync(configPath, `${JSON.stringify({ mcpServers: { chat } }, null, 2)}\n`);

  // Routine log lines would push the instructions off the screen.
  const logLevel = process.env.LOG_LEVEL ? environment.logLevel : "warn";
  const { url, tokens } = await serve({ configPath, environment: { ...environment, logLevel } });
  const chatIsUp = await firstAttemptSucceeds(url);
  const chatUrl = `http://127.0.0.1:${chatPort}/`;
  const agentToken = tokens.agents.get(AGENT)?.[0] ?? "";
  if (options.agent) startDemoAgent(url, agentToken);
  console.log(links(url, chatUrl, tokens.operator[0] ?? ""));
  console.log(options.agent ? WITH_AGENT : "Play the agent from another terminal:");
  console.log(steps(url, agentToken));
  if (!chatIsUp) console.log("The chat isn't connected yet. The console says why, and can connect it.");
}

/** The instructions wait for this, so that their links and commands work at once. */
async function firstAttemptSucceeds(url: string): Promise<boolean> {
  for (;;) {
    const { servers } = await readHealth(url);
    if (servers.connecting === 0) return servers.up > 0;
    await sleep(POLL_MS);
  }
}

function links(url: string, chatUrl: string, operatorToken: string): string {
  const fragment = new URLSearchParams({ token: operatorToken, chat: chatUrl }).toString();
  return `
The demo is running. Ctrl-C stops it.

  Chat     ${chatUrl}
  Console  ${url}/console#${fragment}
`;
}

function steps(url: string, agentToken: string): string {
  const curl = `curl -H "$AUTH"`;
  const callTool = (name: string, input: object) =>
    `${curl} -H 'content-type: application/json' ${url}/v1/tools/${name} -d '${JSON.stringify(input)}'`;
  return `
  AUTH='authorization: Bearer ${agentToken}'

1. Open a channel.
  ${callTool("channel_open", { channelId: "#general" })}

2. Type something in the chat, and read it.
  ${curl} '${url}/v1/inbox?wait=60'

3. Answer.
  ${callTool("channel_publish", { channelId: "#general", content: "Hello from the agent" })}

Then press "Crash the server" in the chat: it comes back with #general open again.
`;
}
