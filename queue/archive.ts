import type { Redis } from "ioredis";
import { nextTurn } from "../util/clock.js";
import { AgeLists } from "./age-lists.js";
import type { Change, HeldServer } from "./change.js";
import { decodeField, encodeField } from "./keys.js";
import { LoadedRecords, type Lookups, type LookupStore } from "./lookups.js";
import { NameFilter } from "./name-filter.js";
import { Overlay } from "./overlay.js";
import { readFields } from "./pieces.js";
import { decodeRecord, expectType, restoreRecords, UnreadableState, type RecordsSpec } from "./restore.js";
import { storeRecord } from "./table.js";

// A boot can't read millions of records in time. One that it didn't check fails the read that meets it.
const CHECKED_AT_RESTORE = 20_000;

export interface ArchiveSpec<T, Shelf extends string> extends RecordsSpec<T> {
  /** Each record is on one shelf, which lists its records by age. */
  shelves: readonly Shelf[];
  keepMs: number;
  /** Stands in for a record that a lookup can't read, so that it doesn't fail the others. A restore still refuses it. */
  ifUnreadable?: (error: UnreadableState) => T;
}

/** Records too many for memory, each kept for at least `keepMs` after its last `put`. */
export class Archive<T, Shelf extends string> {
  #lookup?: { ids: string[]; texts: Promise<(string | null)[]> };
  readonly #shelves: AgeLists;
  readonly #loaded: LoadedRecords<T>;
  readonly #overlay: Overlay<T | undefined>;
  readonly #filter: NameFilter;

  static async restore<T, Shelf extends string>(
    store: LookupStore,
    redis: Redis,
    spec: ArchiveSpec<T, Shelf>,
    server?: HeldServer,
  ) {
    const archive = new Archive(store, spec, server);
    await restoreRecords(redis, spec, CHECKED_AT_RESTORE);
    for (const shelf of spec.shelves) await expectType(redis, { ...spec, key: archive.#key(shelf) }, "zset");
    return archive;
  }

  private constructor(
    private readonly store: LookupStore,
    private readonly spec: ArchiveSpec<T, Shelf>,
    server?: HeldServer,
  ) {
    this.#shelves = new AgeLists(store, server);
    this.#filter = new NameFilter(store, "hash", spec.key, server);
    this.#loaded = new LoadedRecords(this.#filter, (ids) => this.#fetch(ids));
    this.#overlay = new Overlay(store, {
      server,
      store: (change, id, value) => storeRecord(change, spec.key, id, value),
      show: (id, value) => this.#loaded.show(id, value),
    });
  }

  /** `from`: the shelf it was on, if another. */
  put(change: Change, id: string, value: T, shelf: Shelf, from?: Shelf): void {
    const field = encodeField(id);
    this.#overlay.write(change, id, value);
    this.#filter.add(id);
    if (from && from !== shelf) change.command("zset", "ZREM", this.#key(from), field);
    this.#shelves.touch(change, this.#key(shelf), field);
  }

  delete(change: Change, id: string, shelf: Shelf): void {
    this.#overlay.write(change, id, undefined);
    change.command("zset", "ZREM", this.#key(shelf), encodeField(id));
  }

  /** The committed record. Throws StoreUnavailable or UnreadableState. */
  async get(id: string): Promise<T | undefined> {
    return this.surelyLacks([id]) ? undefined : (await this.#fetch([id]))[0];
  }

  /** True only if none of these has a record, committed or pending, and that is known without asking Redis. */
  surelyLacks(ids: string[]): boolean {
    return this.#filter.mayHave(ids).length === 0;
  }

  /** Makes these readable with `peek`. Throws StoreUnavailable or UnreadableState. */
  load(lookups: Lookups, ids: string[]): Promise<void> {
    return this.#loaded.load(lookups, ids);
  }

  /** A loaded record as it is now: pending inside a transition, and committed anywhere else. */
  peek(id: string): T | undefined {
    const pending = this.#overlay.read(id);
    return pending ? pending.value : this.#loaded.get(id);
  }

  /** Newest first. */
  async list(shelf: Shelf, limit: number): Promise<[string, T][]> {
    const fields = await this.store.read((redis) => redis.zrevrange(this.#key(shelf), 0, limit - 1));
    const texts = fields.length === 0 ? [] : await this.#read(fields);
    return fields.map(decodeField).flatMap((id, index) => {
      const text = texts[index];
      return typeof text === "string" ? [[id, decodeRecord(this.spec, text, id)]] : [];
    });
  }

  async prune(): Promise<void> {
    this.#filter.review();
    for (const shelf of this.spec.shelves) {
      await this.#shelves.prune(this.#key(shelf), this.store.clock.agoMs(this.spec.keepMs), (change, field) =>
        this.#overlay.write(change, decodeField(field), undefined),
      );
    }
  }

  /** Lookups of one tick share a round trip. */
  async #fetch(ids: string[]): Promise<(T | undefined)[]> {
    const lookup = (this.#lookup ??= this.#nextLookup());
    const first = lookup.ids.length;
    for (const id of ids) lookup.ids.push(encodeField(id));
    const texts = await lookup.texts;
    return ids.map((id, index) => {
      const text = texts[first + index];
      return typeof text === "string" ? this.#decode(text, id) : undefined;
    });
  }

  #decode(text: string, id: string): T {
    try {
      return decodeRecord(this.spec, text, id);
    } catch (error) {
      if (error instanceof UnreadableState && this.spec.ifUnreadable) return this.spec.ifUnreadable(error);
      throw error;
    }
  }

  #nextLookup() {
    const ids: string[] = [];
    const texts = nextTurn(this.store.clock).then(() => {
      this.#lookup = undefined;
      return this.#read(ids);
    });
    return { ids, texts };
  }

  #read(fields: string[]): Promise<(string | null)[]> {
    return this.store.read((redis) => readFields(redis, this.spec.key, fields));
  }

  #key(shelf: Shelf): string {
    return `${this.spec.key}:${shelf}`;
  }
}
