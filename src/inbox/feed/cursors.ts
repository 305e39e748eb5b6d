import type { AgentStore } from "../../queue/agent-store.js";
import type { Batch } from "../../queue/batch.js";
import { compare, later, milestoneSchema, START, type Milestone } from "../../queue/event-log.js";
import type { Table } from "../../queue/table.js";

const ACK = "ack:";

/** The stored places in a feed. */
export class Cursors {
  /** Everything up to here is handled. */
  acknowledged = START;
  readonly #busySlots = new Set<number>();

  static async restore(store: AgentStore, state: string, name: string): Promise<Cursors> {
    return new Cursors(
      await store.table({
        name: `${name} cursors`,
        key: store.key(`${state}-cursors`),
        schema: milestoneSchema,
        loses: "what was acknowledged, so handled events would come again",
      }),
    );
  }

  private constructor(private readonly table: Table<Milestone>) {
    for (const [name, at] of table.entries()) {
      if (name.startsWith(ACK)) this.acknowledged = later(this.acknowledged, at);
    }
  }

  /** Everything up to here is gone. */
  get trimmed(): Milestone {
    return this.table.get("trimmed") ?? START;
  }

  /** The feed's end as of its last removal, which its newest entry can't tell. */
  get end(): Milestone {
    return this.table.get("end") ?? START;
  }

  set(batch: Batch, name: "trimmed" | "end", at: Milestone): void {
    this.table.set(batch, name, at);
  }

  /**
   * Acknowledgments in flight each take a slot, and the mark is the furthest slot. So it only moves
   * forward, whichever of them land, and none waits for another.
   */
  acknowledge(batch: Batch, at: Milestone): void {
    if (compare(at, this.acknowledged) <= 0) return;
    let slot = 0;
    while (this.#busySlots.has(slot)) slot++;
    this.#busySlots.add(slot);
    this.table.set(batch, `${ACK}${slot}`, at);
    batch.whenOver((landed) => {
      this.#busySlots.delete(slot);
      if (landed) this.acknowledged = later(this.acknowledged, at);
    });
  }
}
