import { nextTurn, type Clock } from "./clock.js";
import { KeyedLock } from "./keyed-lock.js";

/** Few enough that the store keeps up with what they write, which would otherwise pile up in memory. */
const SLICE = 100;
const MOST_AT_ONCE = 500;

/** Lets the event loop turn between slices, so that a long list keeps nobody else waiting. */
export async function mapInSlices<T, R>(
  clock: Clock,
  items: Iterable<T>,
  each: (item: T) => R,
): Promise<R[]> {
  const results: R[] = [];
  for (const item of items) if (results.push(each(item)) % SLICE === 0) await nextTurn(clock);
  return results;
}

/** Work that keeps its order although long lists go in slices. A short one with nothing ahead is done at once. */
export class SlicedLine {
  readonly #lock = new KeyedLock();

  constructor(private readonly clock: Clock) {}

  /** Ends with the work asked for so far; undefined when there is none. */
  get pending(): Promise<void> | undefined {
    return this.#lock.pending("");
  }

  map<T, R>(items: T[], each: (item: T) => R): R[] | Promise<R[]> {
    return items.length <= MOST_AT_ONCE && !this.pending
      ? items.map((item) => each(item))
      : this.#lock.run("", () => mapInSlices(this.clock, items, each));
  }
}
