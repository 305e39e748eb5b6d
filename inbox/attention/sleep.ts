import { z } from "zod";
import { notSaved, type Finding } from "../../contract/wording.js";
import { NOTICES } from "../../contract/wording/notices.js";
import type { AgentContext } from "../../queue/agent-context.js";
import type { Change } from "../../queue/change.js";
import type { Job } from "../../queue/jobs.js";
import type { Table } from "../../queue/table.js";
import type { Feed } from "../feed/feed.js";

const UNTIL = "untilMs";
const SLEPT_THROUGH = "sleptThrough";

export const SLEEP = {
  state: "sleep",
  name: "agent's sleep",
  schema: z.number(),
  loses: "the wake-up at the end of a sleep",
};

/** While the agent sleeps, servers wake it only by addressing it. */
export class Sleep {
  readonly #job: Job;

  constructor(
    private readonly context: AgentContext,
    private readonly table: Table<number>,
    private readonly feed: Feed,
  ) {
    this.#job = context.jobs.define("sleep", () => this.#endIfDue());
    this.#schedule();
  }

  /** 0 ends a sleep. */
  async begin(seconds: number): Promise<Finding> {
    const { store, clock } = this.context;
    const untilMs = clock.nowMs() + Math.ceil(seconds * 1000);
    const { status } = await store.change("refuse", (change) => {
      if (seconds === 0) this.#clear(change);
      else this.table.set(change, UNTIL, untilMs);
      change.afterCommit(() => this.#schedule());
    });
    if (status !== "stored") return notSaved(status);
    return seconds === 0 ? { kind: "awake" } : { kind: "sleeping", untilMs };
  }

  /** For something that would wake the agent: whether it may. Being addressed ends the sleep, and a pinned rule wakes through it. */
  lets(change: Change, addressed: boolean, pinned = false): boolean {
    if ((this.table.get(UNTIL) ?? 0) <= this.context.clock.nowMs()) return true;
    if (addressed) this.#clear(change);
    else if (!pinned) this.table.set(change, SLEPT_THROUGH, (this.table.get(SLEPT_THROUGH) ?? 0) + 1);
    return addressed || pinned;
  }

  #endIfDue(): void {
    const { store, clock } = this.context;
    void store.change("retry", (change) => {
      if ((this.table.get(UNTIL) ?? Infinity) > clock.nowMs()) return this.#schedule();
      this.feed.append(change, NOTICES.sleepEnded(this.table.get(SLEPT_THROUGH) ?? 0));
      this.#clear(change);
    });
  }

  #clear(change: Change): void {
    this.table.delete(change, UNTIL);
    this.table.delete(change, SLEPT_THROUGH);
  }

  #schedule(): void {
    const untilMs = this.table.get(UNTIL);
    if (untilMs !== undefined) this.#job.wake(UNTIL, untilMs);
  }
}
