import type { Redis } from "ioredis";
import type { Clock } from "../contract/clock.js";
import { onlineReplicas, readInfo, readRedisFacts } from "./durability.js";

// A replica that leaves may be the one being promoted, so it is waited for a while longer.
const DEPARTED_REPLICA_MS = 10_000;

/** How many Redis replicas must have a write before it counts as stored. */
export class Replication {
  #master = { runId: "", uptimeMs: 0, floor: 0 };
  #peak = { replicas: 0, atMs: 0 };

  constructor(
    private readonly clock: Clock,
    private readonly strict: boolean,
  ) {}

  get required(): number {
    return this.strict ? Math.max(this.#master.floor, this.#peak.replicas) : 0;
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
    if (runId !== this.#master.runId) {
      const { syncsEveryWrite } = await readRedisFacts(redis);
      this.#master = { runId, uptimeMs: 0, floor: syncsEveryWrite ? 0 : 1 };
      this.#peak = { replicas, atMs };
    }
    // The count is of whole clock seconds, so it can be nearly one too high.
    this.#master.uptimeMs = Math.max(0, Number(info.get("uptime_in_seconds")) - 1) * 1000;
    // A master that has lost all its replicas may be the cut-off side of a failover.
    if (replicas > 0) this.#master.floor = 1;
    if (replicas >= this.#peak.replicas || atMs - this.#peak.atMs > DEPARTED_REPLICA_MS) {
      this.#peak = { replicas, atMs };
    }
  }
}
