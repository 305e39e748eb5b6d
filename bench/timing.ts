import type { Measure } from "./load.js";
import { cpuMsOf, memoryMbOf } from "./process-stats.js";
import { quantile } from "./report.js";

export async function timeMs(work: () => Promise<unknown>): Promise<number> {
  const startedMs = performance.now();
  await work();
  return performance.now() - startedMs;
}

/** Runs `work` for each number below `count`, on `lanes` at once. */
export async function inLanes(count: number, lanes: number, work: (n: number) => Promise<unknown>) {
  let next = 0;
  const lane = async () => {
    while (next < count) await work(next++);
  };
  await Promise.all(Array.from({ length: lanes }, lane));
}

/** Measures `work`, which gives the time that each of its calls took. CPU and memory are those of `pids` together. */
export async function measure(pids: number[], work: () => Promise<number[]>): Promise<Measure> {
  const total = (of: (pid: number) => number) => pids.reduce((sum, pid) => sum + of(pid), 0);
  const [startedMs, cpuBeforeMs] = [performance.now(), total(cpuMsOf)];
  const timesMs = await work();
  const calls = timesMs.length;
  return {
    calls,
    perSecond: (calls / (performance.now() - startedMs)) * 1000,
    cpuUsPerCall: ((total(cpuMsOf) - cpuBeforeMs) * 1000) / calls,
    memoryMb: total(memoryMbOf),
    p50Ms: quantile(timesMs, 0.5),
    p99Ms: quantile(timesMs, 0.99),
  };
}

/** Repeats `step` on each lane for `ms`, and gives the time of each step. */
export async function repeatFor(ms: number, lanes: number, step: (lane: number) => Promise<unknown>) {
  const untilMs = performance.now() + ms;
  const timesMs: number[] = [];
  await inLanes(lanes, lanes, async (lane) => {
    do timesMs.push(await timeMs(() => step(lane)));
    while (performance.now() < untilMs);
  });
  return timesMs;
}
