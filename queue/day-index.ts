import { z } from "zod";
import type { AgentStore } from "./agent-store.js";
import type { Change } from "./change.js";
import { readFields } from "./pieces.js";
import { decodeRecord, type RecordsSpec } from "./restore.js";
import { storeRecord } from "./table.js";

export const DAY_MS = 86_400_000;
const MEMBERS_AT_ONCE = 1000;

// ARGV[1]: how many members to give of each range. Then each range's upper and lower bound.
const READ_RANGES = `#!lua flags=no-writes
local ranges = {}
for i = 2, #ARGV, 2 do
  ranges[#ranges + 1] = redis.call('ZREVRANGEBYLEX', KEYS[1], ARGV[i], ARGV[i + 1], 'LIMIT', 0, ARGV[1])
end
return ranges
`;

/** The members from `from`, and before `below`. */
export interface Range {
  from: string;
  below: string;
}

export const dayOf = (ms: number): number => Math.floor(ms / DAY_MS);

/**
 * For each day, members in the order of their text, and records by name. A day is dropped whole, so nothing has to
 * find what has expired. Additions read no state, so they never tie one change to another.
 * Reads throw StoreUnavailable or UnreadableState.
 */
export class DayIndex<T> {
  #keys?: { day: number; index: string; records: string };

  static async restore<T>(store: AgentStore, spec: RecordsSpec<T>): Promise<DayIndex<T>> {
    const days = await store.table({ ...spec, schema: z.int() });
    const index = new DayIndex(store, spec, new Set([...days.entries()].map(([, day]) => day)));
    await Promise.all(
      index.days.flatMap((day) => [
        store.expectType({ ...spec, key: index.#key(day, "index") }, "zset"),
        store.expectType({ ...spec, key: index.#key(day, "records") }, "hash"),
      ]),
    );
    return index;
  }

  private constructor(
    private readonly store: AgentStore,
    private readonly spec: RecordsSpec<T>,
    private readonly stored: Set<number>,
  ) {}

  /** Newest first. */
  get days(): number[] {
    return [...this.stored].sort((a, b) => b - a);
  }

  /** Adds a member for each prefix, all with the same ending. They are free of NULs. */
  add(change: Change, day: number, prefixes: string[], ending: string): void {
    if (!this.stored.has(day)) {
      storeRecord(change, this.spec.key, `${day}`, day);
      change.afterCommit(() => this.stored.add(day));
    }
    for (let first = 0; first < prefixes.length; first += MEMBERS_AT_ONCE) {
      const args: string[] = [];
      for (const prefix of prefixes.slice(first, first + MEMBERS_AT_ONCE)) args.push("0", prefix + ending);
      change.command("zset", "ZADD", this.#key(day, "index"), ...args);
    }
  }

  /** Goes with an `add` for the same day. */
  put(change: Change, day: number, name: string, record: T): void {
    storeRecord(change, this.#key(day, "records"), name, record);
  }

  /** The last `limit` members of each range, last first. */
  async read(day: number, ranges: Range[], limit: number): Promise<string[][]> {
    const bounds = ranges.flatMap(({ from, below }) => [`(${below}`, `[${from}`]);
    const found = await this.store.read((redis) =>
      redis.eval(READ_RANGES, 1, this.#key(day, "index"), limit, ...bounds),
    );
    return found as string[][];
  }

  async get(day: number, names: string[]): Promise<(T | undefined)[]> {
    const key = this.#key(day, "records");
    const spec = { ...this.spec, key, translate: this.store.names.withCurrentIds };
    const texts = await this.store.read((redis) => readFields(redis, key, names));
    return texts.map((text, index) =>
      text === null ? undefined : decodeRecord(spec, text, names[index] ?? ""),
    );
  }

  async deleteRecords(day: number, names: string[]): Promise<void> {
    await this.store.change("retry", (change) => {
      change.freesSpace = true;
      for (const name of names) storeRecord(change, this.#key(day, "records"), name, undefined);
    });
  }

  async dropBefore(firstKept: number): Promise<void> {
    const days = this.days.filter((day) => day < firstKept);
    if (days.length === 0) return;
    // This change can overtake others, so a day that they may still add to stays listed.
    const over = days.filter((day) => day < dayOf(this.store.clock.nowMs()) - 1);
    for (const day of over) this.stored.delete(day);
    await this.store.change("retry", (change) => {
      change.freesSpace = true;
      for (const day of over) storeRecord(change, this.spec.key, `${day}`, undefined);
      for (const day of days) {
        change.command("zset", "UNLINK", this.#key(day, "index"));
        change.command("hash", "UNLINK", this.#key(day, "records"));
      }
    });
  }

  #key(day: number, part: "index" | "records"): string {
    // The committer looks each command's key up, which is quick only for a string that it has met before.
    if (day !== this.#keys?.day) {
      const { key } = this.spec;
      this.#keys = { day, index: `${key}:${day}:index`, records: `${key}:${day}:records` };
    }
    return this.#keys[part];
  }
}
