import { leaseKey, REPLICAS_KEY } from "./keys.js";
import type { ScriptRunner } from "./redis/script-runner.js";

export type LeaseSighting =
  /** Never held, or given up. */
  { state: "free" } | { state: "live" | "expired"; holder: string; untilMs: number };

/** Who is running on this store, and who holds each agent. */
export interface Survey {
  /** What each live replica says of itself, by its id. */
  reports: Map<string, string>;
  leases: Map<string, LeaseSighting>;
}

export interface SurveyRequest {
  replicaId: string;
  /** Undefined leaves the list of replicas. */
  report: string | undefined;
  lastsMs: number;
  agentIds: string[];
}

/** A write, so it also shows whether the store can take one. Gives the reason if it can't. */
export async function takeSurvey(runner: ScriptRunner, request: SurveyRequest): Promise<Survey | string> {
  const { replicaId, report, lastsMs, agentIds } = request;
  const keys = [REPLICAS_KEY, ...agentIds.map(leaseKey)];
  const result = await runner.run("survey", keys, [replicaId, report ?? "", `${lastsMs}`]);
  if (result.kind !== "ran") return result.reason;
  const [word, nowMs, reports, leases] = result.verdict as [
    string,
    number,
    [string, string][],
    [string, number][],
  ];
  if (word !== "surveyed") return word;
  const sighting = ([holder, untilMs]: [string, number] = ["", 0]): LeaseSighting =>
    holder ? { state: untilMs > nowMs ? "live" : "expired", holder, untilMs } : { state: "free" };
  return {
    reports: new Map(reports),
    leases: new Map(agentIds.map((agentId, index) => [agentId, sighting(leases[index])])),
  };
}
