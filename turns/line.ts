import TinyQueue from "tinyqueue";
import { BusySet } from "../util/busy-map.js";
import type { Clock } from "../util/clock.js";

/** Conversations that have work due, oldest first, and the workers that wait for one. */
export class Line {
  readonly #queue = new TinyQueue<{ id: string; age: number }>([], (a, b) => a.age - b.age);
  /** Those in the queue, and those that a worker has drawn and not yet let go. */
  readonly #held = new BusySet<string>();
  readonly #waiting = new BusySet<() => void>();

  /** `dueWork` gives the number of the waking event of a conversation's work, if it has any due. */
  constructor(
    private readonly clock: Clock,
    private readonly dueWork: (conversationId: string) => number | undefined,
  ) {}

  get hasIdleWorker(): boolean {
    return this.#waiting.size > 0;
  }

  /** Call whenever a conversation may have gained work that is due. */
  offer(id: string): void {
    const age = this.#held.has(id) ? undefined : this.dueWork(id);
    if (age === undefined) return;
    this.#held.add(id);
    this.#queue.push({ id, age });
    this.wakeOne();
  }

  /** Nobody else can draw the conversation until `letGo`. */
  draw(): string | undefined {
    return this.#queue.pop()?.id;
  }

  letGo(id: string): void {
    this.#held.delete(id);
    this.offer(id);
  }

  /** A worker that leaves calls this too, in case it was woken for something that it didn't draw. */
  wakeOne(): void {
    if (this.#queue.length === 0) return;
    const [wake] = this.#waiting;
    wake?.();
  }

  wakeAll(): void {
    for (const wake of this.#waiting) wake();
  }

  /** Ends when there may be something to draw, after `ms`, or with the signal. */
  wait(ms: number, signal: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const wake = () => {
        this.#waiting.delete(wake);
        signal.removeEventListener("abort", wake);
        cancelTimer?.();
        resolve();
      };
      const cancelTimer = ms === Infinity ? undefined : this.clock.after(ms, wake);
      this.#waiting.add(wake);
      signal.addEventListener("abort", wake);
    });
  }
}
