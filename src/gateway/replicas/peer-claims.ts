import type { ReplicaReport } from "./report.js";

// A replica leaves the list before it has stopped, and is missing from it for a moment after an outage.
const DEPARTED_MS = 10_000;

/**
 * The servers that other replicas run. A lease is per agent, so while replicas disagree on who owns a
 * server, as in the middle of a reload, only this keeps two from connecting it and writing its state.
 */
export class PeerClaims {
  readonly #byReplica = new Map<string, { owners: Map<string, string>; missingSinceMs?: number }>();

  update(peers: (ReplicaReport & { replicaId: string })[], nowMs: number): void {
    for (const [replicaId, claims] of this.#byReplica) {
      if (nowMs - (claims.missingSinceMs ??= nowMs) > DEPARTED_MS) this.#byReplica.delete(replicaId);
    }
    for (const { replicaId, owners } of peers) this.#byReplica.set(replicaId, { owners: new Map(owners) });
  }

  /** Whether another replica runs the server for a different agent. */
  contests(serverId: string, agentId: string): boolean {
    return [...this.#byReplica.values()].some(({ owners }) => (owners.get(serverId) ?? agentId) !== agentId);
  }
}
