import { sleep } from "../contract/clock.js";
import { LIMITS } from "../contract/limits.js";
import type { AgentContext } from "../queue/agent-context.js";
import { StoreUnavailable } from "../queue/agent-store.js";
import type { Batch } from "../queue/batch.js";
import type { Arrival, Verdict } from "./arrival.js";

const MOST_PER_BATCH = 1000;
const MOST_BYTES_PER_BATCH = 8 << 20;
const RETRY_MS = 100;

/** Judges the arrivals that it was prepared for, in their order. */
export interface Sorting {
  sort(batch: Batch, arrival: Arrival): Verdict;
  landed(): void;
}

export interface IntakePorts {
  /** Looks up what the store knows of these arrivals. Throws StoreUnavailable. */
  prepare(arrivals: Arrival[]): Promise<Sorting>;
  /** For arrivals that we can no longer store, because the lease has ended. */
  handOver(arrivals: Arrival[]): Promise<void>;
}

type Step = (batch: Batch) => unknown;
type Item = Arrival | Step | { alone: () => Promise<void> };

const isArrival = (item: Item): item is Arrival => "occurrence" in item;

/** The one line that all arrivals pass through: look up a batch, judge it, store it, and only then answer. */
export class Intake {
  readonly #waiting: Item[] = [];
  #heldBytes = 0;
  #working?: Promise<void>;
  #leaseEnded = false;

  constructor(
    private readonly context: AgentContext,
    private readonly ports: IntakePorts,
  ) {}

  hasRoomFor(bytes: number): boolean {
    return this.#heldBytes + bytes <= LIMITS.heldInboundBytes;
  }

  add(arrival: Arrival): void {
    this.#heldBytes += arrival.bytes;
    this.#push(arrival);
  }

  /** A write that lands with or after all that was added before it. */
  addStep(step: Step): void {
    this.#push(step);
  }

  /** Runs `work` when all that was added before has landed, and holds back the rest until it ends. */
  alone(work: () => Promise<void>): Promise<void> {
    return new Promise((resolve, reject) => this.#push({ alone: () => work().then(resolve, reject) }));
  }

  async drained(): Promise<void> {
    while (this.#working) await this.#working;
  }

  #push(item: Item): void {
    this.#waiting.push(item);
    this.#working ??= this.#work();
  }

  async #work(): Promise<void> {
    // The rest of the frames of this read join the batch.
    await new Promise(setImmediate);
    for (let [next] = this.#waiting; next; [next] = this.#waiting) {
      if ("alone" in next) {
        this.#waiting.shift();
        await next.alone();
        continue;
      }
      const items = this.#takeBatch();
      const arrivals = items.filter(isArrival);
      this.#leaseEnded ||= !(await this.#store(items, arrivals));
      if (this.#leaseEnded && arrivals.length > 0) await this.ports.handOver(arrivals);
      for (const { bytes } of arrivals) this.#heldBytes -= bytes;
    }
    this.#working = undefined;
  }

  #takeBatch(): Item[] {
    let bytes = 0;
    const count = this.#waiting.findIndex((item, index) => {
      const full = index >= MOST_PER_BATCH || bytes >= MOST_BYTES_PER_BATCH;
      if (isArrival(item)) bytes += item.bytes;
      return full || "alone" in item;
    });
    return this.#waiting.splice(0, count === -1 ? Infinity : count);
  }

  /** False when the lease ended first. */
  async #store(items: Item[], arrivals: Arrival[]): Promise<boolean> {
    const sorting = await this.#prepare(arrivals);
    if (!sorting) return false;
    const verdicts: Verdict[] = [];
    const landed = await this.context.store.persist((batch) => {
      for (const item of items) {
        if (typeof item === "function") item(batch);
        else if (isArrival(item)) verdicts.push(sorting.sort(batch, item));
      }
    });
    if (!landed) return false;
    verdicts.forEach((verdict, index) => arrivals[index]?.answer?.(verdict));
    sorting.landed();
    return true;
  }

  async #prepare(arrivals: Arrival[]): Promise<Sorting | undefined> {
    const { store, clock } = this.context;
    do {
      try {
        return await this.ports.prepare(arrivals);
      } catch (error) {
        if (!(error instanceof StoreUnavailable)) throw error;
        await sleep(clock, RETRY_MS);
      }
    } while (await store.flush());
    return undefined;
  }
}
