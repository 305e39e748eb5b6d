import { within } from "../util/clock.js";
import { allInSlices } from "../util/own-turn.js";
import { REACHES } from "../contract/reach.js";
import type { AgentReport, Health } from "../contract/operator-views.js";
import type { Gateway } from "./gateway.js";
import { noServers, reportOn } from "./replicas/report.js";

const PROBE_MS = 1500;

/** What its holder says of an agent, here or on another replica. Undefined while nobody serves it. */
export function reportFor({ heldAgents, cluster }: Gateway, agentId: string): AgentReport | undefined {
  const holding = heldAgents.serving.get(agentId);
  if (holding) return reportOn(holding.agent);
  const theirs = cluster.holderOf(agentId)?.agents.get(agentId);
  return theirs && { id: agentId, ...theirs };
}

/** It tries a write. */
export async function isStoreUp({ clock, store, heldAgents }: Gateway): Promise<boolean> {
  const takesWrites = await within(clock, PROBE_MS, store.heartbeat.takesWrites());
  return takesWrites === true && heldAgents.serving.values().every(({ agent }) => agent.context.store.mayAct);
}

/** Of the whole service, whichever replica is asked. */
export async function healthOf(gateway: Gateway | undefined, { withDetails = false } = {}): Promise<Health> {
  const servers = noServers();
  if (!gateway) return { status: "unavailable", store: "down", mode: "serving", servers, quiescedAgents: 0 };
  const storeUp = await isStoreUp(gateway);
  const { configs } = gateway.heldAgents;
  const troubles = gateway.troubles.list();
  let degraded = false;
  let quiescedAgents = 0;
  const reports = await allInSlices(gateway.clock, configs, ({ id }) => reportFor(gateway, id));
  for (const [index, config] of configs.entries()) {
    const report = reports[index];
    let unserved = config.servers.length;
    for (const reach of REACHES) {
      servers[reach] += report?.servers[reach] ?? 0;
      unserved -= report?.servers[reach] ?? 0;
    }
    if (unserved > 0) servers.down += unserved;
    degraded ||= unserved > 0 || (report?.degraded ?? true);
    if (report?.quiesced) quiescedAgents++;
    troubles.push(...(report?.troubles ?? []));
  }
  const failing = new Set(troubles.filter(({ level }) => level === "fail").map(({ code }) => code));
  const working = degraded || failing.size > 0 ? "degraded" : "ok";
  return {
    status: storeUp ? working : "unavailable",
    store: storeUp ? "up" : "down",
    mode: quiescedAgents > 0 && quiescedAgents === configs.length ? "quiesced" : "serving",
    servers,
    quiescedAgents,
    troubles: failing.size > 0 ? [...failing] : undefined,
    details: withDetails ? troubles : undefined,
  };
}

/** One agent that is changing hands mustn't take every replica out of the load balancer. */
export function isReady(gateway: Gateway | undefined): boolean {
  if (gateway?.phase !== "serving") return false;
  const { heldAgents, cluster } = gateway;
  return heldAgents.serving.size > 0 || heldAgents.configs.some(({ id }) => cluster.holderOf(id));
}
