import { setTimeout as sleep } from "node:timers/promises";
import { cpuMsOf, memoryMbOf, writtenBytesOf } from "../process-stats.js";
import { printTable, type Cell } from "../report.js";
import { timeMs } from "../timing.js";
import { idsOf, joinHalf, newFleet, startHealthy } from "./fleet.js";

const AGENTS = Number(process.env.IDLE_AGENTS ?? 10_000);
/** V8 compacts its heap twice in the half minute after a start, which is no cost of being idle. */
const SETTLE_SECONDS = 40;
/** Long enough to take in two runs of the upkeep that comes once a minute. */
const WATCH_SECONDS = Number(process.env.IDLE_SECONDS ?? 130);

const ROWS: [string, Cell][] = [
  ["Ready after, s", 15],
  [`CPU with Redis in the next ${SETTLE_SECONDS} s, % of a core`, ""],
  ["CPU with Redis after that, % of a core", 5],
  ["Memory, MB", 600],
  ["Redis connections", 16],
  ["Written to disk, kB/s", 10],
  ["/health, ms", ""],
  ["/metrics, ms", ""],
  ["The console's list of agents, ms", ""],
  ["A reload, ms", ""],
  ["A clean stop, ms", ""],
  ["A second replica serves half after, s", ""],
];

async function measure(shared: boolean): Promise<Cell[]> {
  const agents = Object.fromEntries(idsOf(AGENTS).map((id) => [id, { servers: [] }]));
  const rig = await newFleet({ agents }, shared);
  const { gateway } = rig;
  const timed = (send: () => Promise<{ status: number }>) =>
    timeMs(async () => {
      const { status } = await send();
      if (status !== 200) throw new Error(`The gateway answered ${status}`);
    });
  const secondsToShare = async () => {
    await startHealthy(gateway);
    return (await timeMs(() => joinHalf(rig, AGENTS))) / 1000;
  };
  try {
    const readyMs = await timeMs(() => startHealthy(gateway));
    const fact = async (name: string) =>
      Number(new RegExp(`${name}:(\\d+)`).exec(await rig.store().info())![1]);
    const pids = [gateway.pid, await fact("process_id")];
    const totalOf = (read: (pid: number) => number) => read(pids[0]) + read(pids[1]);
    const readyCpuMs = totalOf(cpuMsOf);
    await sleep(SETTLE_SECONDS * 1000);
    const before = [totalOf(cpuMsOf), totalOf(writtenBytesOf)];
    await sleep(WATCH_SECONDS * 1000);
    return [
      readyMs / 1000,
      (before[0] - readyCpuMs) / SETTLE_SECONDS / 10,
      (totalOf(cpuMsOf) - before[0]) / WATCH_SECONDS / 10,
      memoryMbOf(gateway.pid),
      // One is ours.
      (await fact("connected_clients")) - 1,
      (totalOf(writtenBytesOf) - before[1]) / WATCH_SECONDS / 1000,
      await timed(() => gateway.anonymous.get("/health")),
      await timed(() => gateway.admin.get("/metrics")),
      await timed(() => gateway.admin.get("/admin/agents")),
      await timed(() => gateway.admin.post("/admin/reload")),
      await timeMs(() => gateway.stop()),
      shared ? await secondsToShare() : "",
    ];
  } finally {
    await rig.close();
  }
}

export async function idleFleet() {
  const columns = [await measure(false), await measure(true)];
  printTable(
    `${AGENTS.toLocaleString("en")} idle agents`,
    ["", "Private Redis", "REDIS_URL", "Target"],
    ROWS.map(([name, most], row) => [name, ...columns.map((column) => column[row]), most]),
  );
}
