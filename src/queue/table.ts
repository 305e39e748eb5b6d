import { BusyMap } from "../contract/busy-map.js";
import type { Batch } from "./batch.js";
import type { StoredHash } from "./stored-hash.js";

/** Has `write` fill a batch of the next commit. */
export type WriteSoon = (write: (batch: Batch) => void) => void;

/**
 * Records held whole in memory and written through to one hash. In a `persist` a change shows at
 * once, and otherwise once it is stored. Treat the values as immutable.
 */
export class Table<T> {
  readonly #records = new BusyMap<string, T>();
  readonly #unwritten = new Set<string>();
  readonly #attempts = new Map<string, { inFlight: number; overtakings: number }>();

  constructor(
    private readonly hash: StoredHash<T>,
    restored: Map<string, T>,
    private readonly writeSoon: WriteSoon,
  ) {
    for (const [id, value] of restored) this.#records.set(id, value);
  }

  get size(): number {
    return this.#records.size;
  }

  get(id: string): T | undefined {
    return this.#records.get(id);
  }

  /** In no lasting order: a restore shuffles them. */
  entries(): IterableIterator<[string, T]> {
    return this.#records.entries();
  }

  set(batch: Batch, id: string, value: T): void {
    this.#write(batch, id, value);
    this.#show(batch, id, value);
  }

  delete(batch: Batch, id: string): void {
    this.#write(batch, id, undefined);
    this.#show(batch, id, undefined);
  }

  /**
   * For counts and marks that change often: shows at once, and only the last value is written, with
   * the next commit. So it lands with the batch being filled, or else with or before the next `persist`.
   * Undefined deletes.
   */
  setSoon(id: string, value: T | undefined): void {
    this.#apply(id, value);
    if (this.#unwritten.size === 0) this.writeSoon((batch) => this.#writeUnwritten(batch));
    this.#unwritten.add(id);
  }

  #writeUnwritten(batch: Batch): void {
    for (const id of this.#unwritten) this.#write(batch, id, this.#records.get(id));
    this.#unwritten.clear();
  }

  #write(batch: Batch, id: string, value: T | undefined): void {
    if (value === undefined) this.hash.delete(batch, id);
    else this.hash.set(batch, id, value);
  }

  #show(batch: Batch, id: string, value: T | undefined): void {
    const earlier = this.#attempts.get(id);
    if (batch.showsAtOnce) {
      // This write lands after any attempt in flight, which must not undo it in memory.
      if (earlier) earlier.overtakings++;
      return this.#apply(id, value);
    }
    const attempts = earlier ?? { inFlight: 0, overtakings: 0 };
    const { overtakings } = attempts;
    if (attempts.inFlight++ === 0) this.#attempts.set(id, attempts);
    batch.whenOver((landed) => {
      if (landed && attempts.overtakings === overtakings) this.#apply(id, value);
      if (--attempts.inFlight === 0) this.#attempts.delete(id);
    });
  }

  #apply(id: string, value: T | undefined): void {
    if (value === undefined) this.#records.delete(id);
    else this.#records.set(id, value);
  }
}
