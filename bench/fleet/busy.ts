import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { tokenOf, type Gateway } from "../../test/rig/gateway.js";
import { until } from "../../test/rig/until.js";
import { send } from "../callers.js";
import { cpuMsOf, memoryMbOf } from "../process-stats.js";
import { printTable, quantile } from "../report.js";
import { timeMs } from "../timing.js";
import { idsOf, joinHalf, newFleet, startHealthy, untilHealthy } from "./fleet.js";

const AGENTS = Number(process.env.BUSY_AGENTS ?? 1000);
const RATES = (process.env.BUSY_RATES ?? "250,500,1000").split(",").map(Number);
const SECONDS = Number(process.env.BUSY_SECONDS ?? 15);

async function startServers() {
  const child = fork(join(import.meta.dirname, "servers.mjs"), { execArgv: [] });
  const [port] = await once(child, "message");
  const ask = async (order: string, terms = {}) => {
    child.send({ order, ...terms });
    return (await once(child, "message"))[0];
  };
  const untilOpen = () => until("every channel", async () => (await ask("opened")) === AGENTS, 120_000);
  return { port, ask, untilOpen, [Symbol.dispose]: () => child.disconnect() };
}

/** Repeats each message's words, until the gateway is gone. */
async function answerAll(gateway: Gateway, agentId: string) {
  const to = { url: gateway.url, token: tokenOf(agentId) };
  for (;;) {
    const answer = await send(to, "/v1/turns/next", { wait: 60 });
    if (answer === "") continue;
    const { turnId, events } = JSON.parse(answer);
    await send(to, "/v1/speech", { text: events.at(-1).content[0].text, turnId });
    await send(to, `/v1/turns/${turnId}/end`, { phase: "completed" });
  }
}

export async function busyFleet() {
  using servers = await startServers();
  const ids = idsOf(AGENTS);
  const agents = Object.fromEntries(ids.map((id) => [id, { servers: [id] }]));
  const mcpServers = Object.fromEntries(
    ids.map((id) => [id, { url: `ws://127.0.0.1:${servers.port}/${id}` }]),
  );
  const rig = await newFleet({ agents, gatewayConfig: { mcpServers } }, true);
  const { gateway } = rig;
  try {
    await startHealthy(gateway);
    await servers.untilOpen();
    let isAnswering = true;
    for (const id of ids) answerAll(gateway, id).catch((error) => isAnswering && console.error(error));
    await servers.ask("talk", { perSecond: RATES[0], seconds: SECONDS });
    const rows = [];
    for (const perSecond of RATES) {
      const cpuBeforeMs = cpuMsOf(gateway.pid);
      const { delaysMs, doubled, unanswered } = await servers.ask("talk", { perSecond, seconds: SECONDS });
      assert.deepEqual({ doubled, unanswered }, { doubled: 0, unanswered: 0 });
      const cpuUs = ((cpuMsOf(gateway.pid) - cpuBeforeMs) * 1000) / delaysMs.length;
      rows.push([
        perSecond,
        quantile(delaysMs, 0.5),
        quantile(delaysMs, 0.99),
        cpuUs,
        memoryMbOf(gateway.pid),
      ]);
    }
    printTable(
      `${AGENTS.toLocaleString("en")} agents, each with a server and a worker: from a mention to its reply`,
      ["Mentions/s", "p50 ms", "p99 ms", "Gateway CPU µs each", "Memory MB"],
      rows,
    );

    isAnswering = false;
    const successor = await joinHalf(rig, AGENTS);
    const takeoverMs = await timeMs(async () => {
      await gateway.kill();
      await until("the takeover", () => successor.traces("lease:acquired").length >= AGENTS, 120_000);
      await servers.untilOpen();
      await untilHealthy(successor);
    });
    console.log(
      `\nA killed replica's ${AGENTS / 2} agents were all served again after ${(takeoverMs / 1000).toFixed(1)} s.`,
    );
  } finally {
    await rig.close();
  }
}
