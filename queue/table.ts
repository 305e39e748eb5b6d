import { BusyMap } from "../util/busy-map.js";
import type { Change, HeldServer } from "./change.js";
import { encodeField } from "./keys.js";
import { Overlay, type Transitions } from "./overlay.js";

/** Writes a JSON record to a hash. Undefined deletes it. */
export function storeRecord(change: Change, key: string, id: string, value: unknown): void {
  if (value === undefined) change.command("hash", "HDEL", key, encodeField(id));
  else change.command("hash", "HSET", key, encodeField(id), JSON.stringify(value));
}

/** What lies under a table's overlay. It is a class because closures would cost each agent several kilobytes. */
class CommittedRecords<T> extends BusyMap<string, T> {
  constructor(
    restored: Map<string, T>,
    private readonly key: string | undefined,
    readonly server: HeldServer | undefined,
  ) {
    super(restored);
  }

  store(change: Change, id: string, value: T | undefined): void {
    if (this.key !== undefined) storeRecord(change, this.key, id, value);
  }

  show(id: string, value: T | undefined): void {
    if (value === undefined) this.delete(id);
    else this.set(id, value);
  }
}

/**
 * Records held whole in memory. A read gives the pending state inside a transition, and the committed state
 * anywhere else. Never change a value in place.
 */
export class Table<T> {
  readonly #committed: CommittedRecords<T>;
  readonly #overlay: Overlay<T | undefined>;

  /** `key`: the hash that it is stored in. Without one it lives in memory alone, like a Cell. */
  constructor(transitions: Transitions, restored: Map<string, T>, key?: string, server?: HeldServer) {
    this.#committed = new CommittedRecords(restored, key, server);
    this.#overlay = new Overlay<T | undefined>(transitions, this.#committed);
  }

  /** True only if it has no records and no pending writes. */
  get isSurelyEmpty(): boolean {
    return this.#committed.size === 0 && !this.#overlay.matters;
  }

  /** Inside a transition it reads every pending write, so keep a count in a Cell where those can be many. */
  get size(): number {
    let { size } = this.#committed;
    if (!this.#overlay.matters) return size;
    for (const id of this.#overlay.ids())
      size += Number(this.get(id) !== undefined) - Number(this.#committed.has(id));
    return size;
  }

  get(id: string): T | undefined {
    const pending = this.#overlay.read(id);
    return pending ? pending.value : this.#committed.get(id);
  }

  /** In no lasting order: a restore shuffles them. */
  entries(): IterableIterator<[string, T]> {
    return this.#overlay.matters ? this.#pendingEntries() : this.#committed.entries();
  }

  set(change: Change, id: string, value: T): void {
    this.#overlay.write(change, id, value);
  }

  delete(change: Change, id: string): void {
    this.#overlay.write(change, id, undefined);
  }

  *#pendingEntries(): IterableIterator<[string, T]> {
    const added = [...this.#overlay.ids()].filter((id) => !this.#committed.has(id));
    for (const ids of [this.#committed.keys(), added]) {
      for (const id of ids) {
        const value = this.get(id);
        if (value !== undefined) yield [id, value];
      }
    }
  }
}

/** One value in memory that follows from stored state, such as a count or a log's end. It is read as a Table is. */
export class Cell<T> {
  readonly #overlay: Overlay<T>;

  constructor(
    transitions: Transitions,
    private committed: T,
  ) {
    this.#overlay = new Overlay(transitions, { show: (_, value) => (this.committed = value) });
  }

  get(): T {
    const pending = this.#overlay.read("");
    return pending ? pending.value : this.committed;
  }

  set(change: Change, value: T): void {
    this.#overlay.write(change, "", value);
  }
}
