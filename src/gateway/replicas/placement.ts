import type { LeaseSighting } from "../../queue/survey.js";

// Time for a replica with room to take a lease first.
const COURTESY_MS = 1000;

export interface Prospect {
  lease: LeaseSighting;
  replicaId: string;
  /** Whether this replica holds fewer agents than its share. */
  hasRoom: boolean;
  vacantForMs: number;
  storeUpForMs: number;
  leaseMs: number;
}

export const fairShare = (agents: number, replicas: number) => Math.ceil(agents / Math.max(1, replicas));

/** Whether to take a lease that we aren't working under. */
export function shouldTake({
  lease,
  replicaId,
  hasRoom,
  vacantForMs,
  storeUpForMs,
  leaseMs,
}: Prospect): boolean {
  if (lease.state !== "free") {
    if (lease.holder === replicaId) return true;
    // A lease that ran out while the store was away gets a full term for its holder to come back.
    if (lease.state === "live" || storeUpForMs < leaseMs) return false;
  }
  return hasRoom || vacantForMs >= COURTESY_MS;
}
