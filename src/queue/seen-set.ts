import type { AgentStore } from "./agent-store.js";
import type { Batch } from "./batch.js";

/** Keys remembered for at least `keepMs`, too many for memory. Keep them short and well-formed. */
export class SeenSet {
  constructor(
    private readonly store: AgentStore,
    private readonly key: string,
    private readonly keepMs: number,
  ) {}

  /** Reads see it only once the batch has landed. */
  add(batch: Batch, member: string): void {
    batch.command("zset", "ZADD", this.key, `${this.store.clock.nowMs()}`, member);
  }

  /** Throws StoreUnavailable. */
  async has(members: string[]): Promise<boolean[]> {
    if (members.length === 0) return [];
    const scores = await this.store.read((redis) => redis.zmscore(this.key, members));
    return scores.map((score) => score !== null);
  }

  async prune(): Promise<void> {
    const before = `${this.store.clock.nowMs() - this.keepMs}`;
    await this.store.persist((batch) => batch.command("zset", "ZREMRANGEBYSCORE", this.key, "-inf", before));
  }
}
