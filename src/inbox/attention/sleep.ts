import { z } from "zod";
import { KeyedLock } from "../../contract/keyed-lock.js";
import { storeObstacle } from "../../contract/obstacle.js";
import type { Finding } from "../../contract/wording.js";
import { NOTICES } from "../../contract/wording/notices.js";
import type { AgentContext } from "../../queue/agent-context.js";
import type { Batch } from "../../queue/batch.js";
import type { Job } from "../../queue/jobs.js";
import type { Table } from "../../queue/table.js";
import type { Feed } from "../feed/feed.js";

const UNTIL = "untilMs";
const SLEPT_THROUGH = "sleptThrough";

/** While the agent sleeps, servers wake it only by addressing it. */
export class Sleep {
  readonly #job: Job;
  /** The end of one sleep mustn't erase the next while that is being recorded. */
  readonly #changes = new KeyedLock();

  static async restore(context: AgentContext, feed: Feed): Promise<Sleep> {
    const table = await context.store.table({
      name: "agent's sleep",
      key: context.store.key("sleep"),
      schema: z.number(),
      loses: "the wake-up at the end of a sleep",
    });
    return new Sleep(context, feed, table);
  }

  private constructor(
    private readonly context: AgentContext,
    private readonly feed: Feed,
    private readonly table: Table<number>,
  ) {
    this.#job = context.jobs.define("sleep", () => this.#changes.run(UNTIL, async () => this.#endIfDue()));
    this.#schedule();
  }

  /** 0 ends a sleep. */
  async begin(seconds: number): Promise<Finding> {
    const { store, clock } = this.context;
    const untilMs = clock.nowMs() + Math.ceil(seconds * 1000);
    const { status } = await this.#changes.run(UNTIL, () =>
      store.attempt((batch) => {
        if (seconds === 0) this.#clear(batch);
        else this.table.set(batch, UNTIL, untilMs);
        batch.whenOver(() => this.#schedule());
      }),
    );
    if (status !== "stored") return { kind: "not-saved", obstacle: storeObstacle(status) };
    return seconds === 0 ? { kind: "awake" } : { kind: "sleeping", untilMs };
  }

  /** For something that would wake the agent: whether it may. Being addressed ends the sleep. */
  lets(batch: Batch, addressed: boolean): boolean {
    if ((this.table.get(UNTIL) ?? 0) <= this.context.clock.nowMs()) return true;
    if (addressed) this.#clear(batch);
    else this.table.setSoon(SLEPT_THROUGH, (this.table.get(SLEPT_THROUGH) ?? 0) + 1);
    return addressed;
  }

  #endIfDue(): void {
    const { store, clock } = this.context;
    if ((this.table.get(UNTIL) ?? Infinity) > clock.nowMs()) return this.#schedule();
    void store.persist((batch) => {
      this.feed.append(batch, NOTICES.sleepEnded(this.table.get(SLEPT_THROUGH) ?? 0));
      this.#clear(batch);
    });
  }

  #clear(batch: Batch): void {
    this.table.delete(batch, UNTIL);
    this.table.delete(batch, SLEPT_THROUGH);
  }

  #schedule(): void {
    const untilMs = this.table.get(UNTIL);
    if (untilMs !== undefined) this.#job.wake(UNTIL, untilMs);
  }
}
