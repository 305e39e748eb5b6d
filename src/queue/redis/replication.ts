import type { Redis } from "ioredis";
import type { Clock } from "../../contract/clock.js";
import { onlineReplicas, readInfo, readRedisFacts } from "./durability.js";

// A replica that leaves may be the one being promoted, so it is waited for a while longer.
const DEPARTED_REPLICA_MS = 10_000;

/** How many Redis replicas must have a write before it counts as stored. */
export class Replication {
  #master = { runId: "", uptimeMs: 0, syncs: true, hadReplicas: false };
  #peak = { replicas: 0, atMs: 0 };

  constructor(
    private readonly clock: Clock,
    private readonly strict: boolean,
  ) {}

  get required(): number {
    // A master that has lost all its replicas may be the cut-off side of a failover.
    const floor = this.#master.syncs && !this.#master.hadReplicas ? 0 : 1;
    return this.strict ? Math.max(floor, this.#peak.replicas) : 0;
  }

  /** How long the master had been running at the last look. */
  get masterUptimeMs(): number {
    return this.#master.uptimeMs;
  }

  async look(redis: Redis): Promise<void> {
    const info = await readInfo(redis, "server", "replication");
    const runId = info.get("run_id") ?? "";
    const replicas = onlineReplicas(info);
    const atMs = this.clock.monotonicMs();
    const syncs = async () => (await readRedisFacts(redis)).syncsEveryWrite === true;
    if (runId !== this.#master.runId) {
      this.#master = { runId, uptimeMs: 0, syncs: await syncs(), hadReplicas: false };
      this.#peak = { replicas, atMs };
    } else if (this.strict && !this.#master.syncs && replicas === 0) {
      // No write counts until the operator changes this.
      this.#master.syncs = await syncs();
    }
    // The count is of whole clock seconds, so it can be nearly one too high.
    this.#master.uptimeMs = Math.max(0, Number(info.get("uptime_in_seconds")) - 1) * 1000;
    if (replicas > 0) this.#master.hadReplicas = true;
    if (replicas >= this.#peak.replicas || atMs - this.#peak.atMs > DEPARTED_REPLICA_MS) {
      this.#peak = { replicas, atMs };
    }
  }
}
