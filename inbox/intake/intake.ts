import { nextTurn, sleep } from "../../util/clock.js";
import { LIMITS } from "../../contract/limits.js";
import type { AgentContext } from "../../queue/agent-context.js";
import { StoreUnavailable } from "../../queue/agent-store.js";
import type { Change, ChangeResult } from "../../queue/change.js";
import type { Lookups } from "../../queue/lookups.js";
import type { Connection } from "../../reach/link.js";
import type { ServerInbox } from "../server-inbox.js";
import type { CoalesceResult } from "./coalescing.js";
import type { OwnPost } from "./echoes.js";
import type { Heard } from "./location.js";
import type { Refused } from "./refusals.js";

/** A batch is judged in one turn of the event loop, and stored in one step of Redis. */
const MOST_PER_BATCH = 200;
const FEWEST_TO_HALVE = 32;
const MOST_BYTES_PER_BATCH = 256 << 10;
const RETRY_MS = 100;
/** What an arrival takes in memory besides its text: its objects, its keys and the promises of its answer. */
const OVERHEAD_BYTES = 2048;
const BUSY_BYTES = 32 << 20;

/** What the server is told about one message. */
export type IntakeResult = { accepted: true; coalesce?: CoalesceResult } | Refused;

export const ACCEPTED: IntakeResult = { accepted: true };

/** A message or a push on its way to the store. */
export interface Arrival extends Heard {
  from: ServerInbox;
  bytes: number;
  /** The connection that brought it live. Without one, nobody could send it again, so it is never refused. */
  connection?: Connection;
  /** The agent's posts that it could be an echo of, as they stood when it came. */
  posts?: readonly OwnPost[];
  /** For a recovered message: the whole history that it came in. */
  history?: Heard[];
  /** It was recovered, and nothing says whether it addresses the agent. */
  unsorted?: boolean;
  answer?: (acceptance: IntakeResult) => void;
}

/** Judges one of the arrivals that it was prepared for. Call it for each, in their order, in one transition. */
export type Judge = (change: Change, arrival: Arrival) => IntakeResult;

interface IntakePorts {
  /** Throws StoreUnavailable. */
  prepare(lookups: Lookups, arrivals: Arrival[]): Promise<Judge>;
  /** For arrivals that we can no longer store, because the lease has ended. */
  handOver(arrivals: Arrival[]): Promise<void>;
}

type Write = (change: Change) => unknown;
interface LongFrame {
  /** Adds the next part. False when that was the last. */
  addPart(): boolean;
  end(): void;
}
type Item = Arrival | Write | LongFrame | { alone: () => Promise<void> };

const isArrival = (item: Item): item is Arrival => "occurrence" in item;
const weightOf = ({ bytes }: Arrival) => bytes + OVERHEAD_BYTES;

/**
 * The one line that all arrivals pass through: look up a batch, judge it, store it, and only then answer.
 * One batch is judged while the one before it is committed, so that we, Redis and the server work at once.
 */
export class Intake {
  #waiting: Item[] = [];
  #heldBytes = 0;
  #working?: Promise<void>;
  /** The ends of the batches that are judged and not yet answered, oldest first. */
  readonly #answering: Promise<void>[] = [];

  constructor(
    private readonly context: AgentContext,
    private readonly ports: IntakePorts,
  ) {}

  hasRoomFor(bytes: number): boolean {
    return this.#heldBytes + bytes <= LIMITS.heldInboundBytes;
  }

  /** So much is waiting that nothing should be fetched to add to it. */
  get isBusy(): boolean {
    return this.#heldBytes > BUSY_BYTES;
  }

  add(arrival: Arrival): void {
    this.#heldBytes += weightOf(arrival);
    this.#push(arrival);
  }

  /**
   * Keeps a place in the line for arrivals that `addPart` adds only as their turn comes. It returns false after the
   * last part, and then this resolves. `bytes` is what they hold until then.
   */
  async addInParts(bytes: number, addPart: () => boolean): Promise<void> {
    this.#heldBytes += bytes;
    await new Promise<void>((end) => this.#push({ addPart, end }));
    this.#heldBytes -= bytes;
  }

  /** A write that is committed with or after all that was added before it. */
  addStep(step: Write): void {
    this.#push(step);
  }

  /**
   * Runs `work` when all that was added before is committed, and holds back the rest until it ends. It can store
   * arrivals of its own meanwhile, each time with a step in the same commit.
   */
  alone(
    work: (storeNow: (arrivals: Arrival[], step: Write) => Promise<void>) => Promise<void>,
  ): Promise<void> {
    const storeNow = async (arrivals: Arrival[], step: Write) => {
      for (const arrival of arrivals) this.#heldBytes += weightOf(arrival);
      await this.#judge([...arrivals, step]);
      await this.#answering.at(-1);
    };
    return new Promise((resolve, reject) =>
      this.#push({ alone: () => work(storeNow).then(resolve, reject) }),
    );
  }

  async drained(): Promise<void> {
    while (this.#working ?? this.#answering[0]) await (this.#working ?? this.#answering[0]);
  }

  #push(item: Item): void {
    this.#waiting.push(item);
    this.#working ??= this.#work();
  }

  async #work(): Promise<void> {
    // The rest of the frames of this read join the batch.
    await nextTurn(this.context.clock);
    for (let [next] = this.#waiting; next; [next] = this.#waiting) {
      if ("alone" in next) {
        this.#waiting.shift();
        await this.#answering.at(-1);
        await next.alone();
        continue;
      }
      if ("addPart" in next) {
        await this.#expand(next);
        continue;
      }
      if (this.#answering.length > 1) await this.#answering[0];
      await this.#judge(this.#takeBatch());
    }
    this.#working = undefined;
  }

  /** Puts the next part at the head of the line. */
  async #expand(parts: LongFrame): Promise<void> {
    const behind = this.#waiting.slice(1);
    this.#waiting = [];
    if (parts.addPart()) this.#waiting.push(parts);
    else parts.end();
    this.#waiting = this.#waiting.concat(behind);
    // A part that is refused whole waits for no store, and would hold the event loop.
    await nextTurn(this.context.clock);
  }

  #takeBatch(): Item[] {
    const { length } = this.#waiting;
    // If a server waits for all its answers, two half batches let us judge one while the other is committed.
    const halve = this.#answering.length === 0 && length >= FEWEST_TO_HALVE;
    const most = Math.min(MOST_PER_BATCH, halve ? length / 2 : length);
    let bytes = 0;
    const count = this.#waiting.findIndex((item, index) => {
      const full = index >= most || bytes >= MOST_BYTES_PER_BATCH;
      if (isArrival(item)) bytes += item.bytes;
      return full || "alone" in item || "addPart" in item;
    });
    return this.#waiting.splice(0, count === -1 ? Infinity : count);
  }

  /** Ends once the batch is on its way to the store. */
  async #judge(items: Item[]): Promise<void> {
    const { store, clock } = this.context;
    const arrivals = items.filter(isArrival);
    const judgeAll = (change: Change, judge: Judge) => {
      const acceptances: IntakeResult[] = [];
      for (const item of items) {
        if (typeof item === "function") item(change);
        else if (isArrival(item)) acceptances.push(judge(change, item));
      }
      return acceptances;
    };
    do {
      try {
        return await store.withLookups(async (lookups) => {
          const judge = await this.ports.prepare(lookups, arrivals);
          this.#answering.push(
            this.#answer(
              arrivals,
              store.change("retry", (change) => judgeAll(change, judge)),
            ),
          );
        });
      } catch (error) {
        if (!(error instanceof StoreUnavailable)) throw error;
        await sleep(clock, RETRY_MS);
      }
      // This empty change waits for the store to come back, and fails only if we have lost the agent.
    } while ((await store.change("retry")).status === "stored");
    this.#answering.push(this.#answer(arrivals, undefined));
  }

  async #answer(
    arrivals: Arrival[],
    commit: Promise<ChangeResult<IntakeResult[]>> | undefined,
  ): Promise<void> {
    await this.#answering.at(-1);
    const result = await commit;
    if (result?.status === "stored")
      result.value.forEach((acceptance, index) => arrivals[index]?.answer?.(acceptance));
    else await this.ports.handOver(arrivals);
    for (const arrival of arrivals) this.#heldBytes -= weightOf(arrival);
    void this.#answering.shift();
  }
}
