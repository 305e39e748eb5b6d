import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { cpuMsOf, memoryMbOf } from "./process-stats.js";

/** As `expected`: each reply must echo the number of a request that is still unanswered. */
export const ECHO = "#$N#";

/** One kind of call. In `body`, `$N` is the call's number and `$C` a channel's; an empty one makes it a GET. */
export interface Workload {
  url: string;
  headers: Record<string, string>;
  body: string;
  /** Text that every reply must hold. */
  expected: string;
  channels?: number;
  /** The process that serves it. */
  pid: number;
}

export interface Measure {
  calls: number;
  perSecond: number;
  p50Ms: number;
  p99Ms: number;
  cpuUsPerCall: number;
  memoryMb: number;
}

let runs = 0;

/** Drives a workload with wrk, and throws if any reply is wrong. */
export async function drive(workload: Workload, connections: number, seconds: number): Promise<Measure> {
  const { url, body, expected, channels = 1, pid } = workload;
  const headers = Object.entries({ "content-type": "application/json", ...workload.headers });
  // Numbers never repeat between runs, since a stateful peer keeps request ids.
  const firstNumber = ++runs * 10_000_000;
  const cpuBeforeMs = cpuMsOf(pid);
  const { stdout } = await promisify(execFile)("wrk", [
    ...headers.flatMap(([name, value]) => ["-H", `${name}: ${value}`]),
    ...`-t1 -c${connections} -d${seconds}s --timeout 30s -s`.split(" "),
    join(import.meta.dirname, "check.lua"),
    url,
    "--",
    body,
    expected,
    `${firstNumber}`,
    `${channels}`,
  ]);
  const [figures, firstWrong] = stdout.slice(stdout.indexOf("RESULT")).split("\n");
  const [calls, tookUs, p50Us, p99Us, failed] = figures.split("\t").slice(1).map(Number);
  if (failed !== 0 || !calls) throw new Error(`${failed} of ${calls} calls to ${url} failed: ${firstWrong}`);
  return {
    calls,
    perSecond: (calls / tookUs) * 1e6,
    p50Ms: p50Us / 1000,
    p99Ms: p99Us / 1000,
    cpuUsPerCall: ((cpuMsOf(pid) - cpuBeforeMs) * 1000) / calls,
    memoryMb: memoryMbOf(pid),
  };
}
