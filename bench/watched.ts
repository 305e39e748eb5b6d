import { once } from "node:events";
import { join } from "node:path";
import { Worker } from "node:worker_threads";
import { tokenOf, type Env } from "../test/rig/gateway.js";
import { cpuMsOf, memoryMbOf } from "./process-stats.js";
import { printTable, type Cell } from "./report.js";
import { backend, startSubject, using, type Subject } from "./subject.js";
import { timeMs } from "./timing.js";

const SAMPLE_EVERY_MS = 20;

const WATCHED_HEAD = [
  "",
  "ms",
  "Gateway CPU ms",
  "Peak MB",
  "Another agent's worst tool call, ms",
  "Its worst post, ms",
];

/** Runs scenarios in turn, and prints their rows, also those from before one that throws. */
export async function printWatched(title: string, scenarios: (() => Promise<Cell[][]>)[]) {
  const rows: Cell[][] = [];
  try {
    for (const scenario of scenarios) rows.push(...(await scenario()));
  } finally {
    printTable(title, WATCHED_HEAD, rows);
  }
}

export interface Watched extends Subject {
  /** Adds a row for `work`. */
  step(this: void, name: string, work: () => Promise<unknown>): Promise<void>;
  /** Changes the config and has the gateway apply it. */
  reload(this: void, edit: (config: any) => unknown): Promise<void>;
}

/** Runs a scenario as the owner of server `bench`, while another agent makes small calls. Gives its rows. */
export function watched(
  bench: object,
  scenario: (subject: Watched) => Promise<void>,
  env?: Env,
): Promise<Cell[][]> {
  const agents = { ada: { servers: ["bench"] }, bob: { servers: ["other"] } };
  return using(startSubject({ bench, other: backend({ CHANNELS: 1 }) }, { agents, env }), async (subject) => {
    const { gateway, rig } = subject;
    const workerData = { url: gateway.url, token: tokenOf("bob") };
    const bystander = new Worker(join(import.meta.dirname, "bystander.mjs"), { workerData, execArgv: [] });
    const rows: Cell[][] = [];

    async function step(name: string, work: () => Promise<unknown>) {
      const { pid } = gateway;
      const cpuBeforeMs = cpuMsOf(pid);
      let peakMb = memoryMbOf(pid);
      const sample = () => (peakMb = Math.max(peakMb, gateway.running ? memoryMbOf(pid) : 0));
      const sampler = setInterval(sample, SAMPLE_EVERY_MS);
      bystander.postMessage(true);
      const working = timeMs(work).finally(() => bystander.postMessage(false));
      const [tookMs, [worstMs]] = await Promise.all([working, once(bystander, "message")]).finally(() =>
        clearInterval(sampler),
      );
      rows.push([name, tookMs, cpuMsOf(pid) - cpuBeforeMs, sample(), ...worstMs]);
    }

    async function reload(edit: (config: any) => unknown) {
      rig.configure(edit);
      const { status, body } = await gateway.admin.post("/admin/reload");
      if (status >= 300) throw new Error(`The reload was refused: ${JSON.stringify(body)}`);
    }

    try {
      await once(bystander, "message");
      await scenario({ ...subject, step, reload });
      return rows;
    } finally {
      await bystander.terminate();
    }
  });
}
