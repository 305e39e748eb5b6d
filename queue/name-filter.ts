import { crc32 } from "node:zlib";
import type { HeldServer } from "./change.js";
import { decodeField } from "./keys.js";
import type { LookupStore } from "./lookups.js";

/** With these two, a full filter sends one new name in 400 to Redis. */
const BITS_PER_NAME = 16;
const PROBES = 4;
/** A name's bits lie within one line of the processor's cache. */
const BLOCK_BYTES = 64;
/** For how many names a filter is made. */
const ROOM = { least: 1 << 16, most: 1 << 23, timesStored: 4 };

/** A Bloom filter: it may claim a name that it wasn't given, and never denies one that it was. */
class Bloom {
  #count = 0;
  readonly #bytes: Uint8Array;

  constructor(private readonly room: number) {
    this.#bytes = new Uint8Array(Math.ceil((room * BITS_PER_NAME) / 8 / BLOCK_BYTES) * BLOCK_BYTES);
  }

  get isOverfull(): boolean {
    return this.#count > this.room;
  }

  add(name: string): void {
    if (!this.#probe(name, true)) this.#count++;
  }

  mayHave(name: string): boolean {
    return this.#probe(name, false);
  }

  /** Whether all of the name's bits were set. */
  #probe(name: string, set: boolean): boolean {
    const bytes = this.#bytes;
    let hash = crc32(name);
    const block = (hash % (bytes.length / BLOCK_BYTES)) * BLOCK_BYTES;
    let all = true;
    for (let probe = 0; probe < PROBES; probe++) {
      hash = Math.imul(hash ^ (hash >>> 15), 0x2c1b3c6d);
      const at = block + ((hash >>> 26) % BLOCK_BYTES);
      const [byte, bit] = [bytes[at] ?? 0, 1 << ((hash >>> 23) & 7)];
      all &&= (byte & bit) !== 0;
      if (set) bytes[at] = byte | bit;
    }
    return all;
  }
}

/**
 * Tells that a hash or a sorted set certainly lacks a name, without asking Redis. Only the lease's holder writes the
 * key, so its names are those found by one scan and those written since. Only a busy state has a filter, and it is
 * never stored: each new holder scans again.
 */
export class NameFilter {
  #state:
    { is: "none" | "sizing" | "given-up"; bloom?: never } | { is: "filling" | "complete"; bloom: Bloom } = {
    is: "none",
  };
  #lookups = 0;

  constructor(
    private readonly store: LookupStore,
    private readonly type: "hash" | "zset",
    private readonly key: string,
    private readonly server?: HeldServer,
  ) {}

  /** Call in the transition that writes the name. */
  add(name: string): void {
    const { is, bloom } = this.#state;
    bloom?.add(name);
    if (is === "complete" && bloom.isOverfull) this.#state = { is: "none" };
  }

  /** Leaves out the names that are certainly neither stored nor about to be. */
  mayHave(names: string[]): string[] {
    const { is, bloom } = this.#state;
    this.#lookups += names.length;
    if (this.#lookups >= this.store.thresholds.busyLookups && is === "none") void this.#build();
    const isOnlyWriter = this.store.mayAct && this.server?.state !== "released";
    return is === "complete" && isOnlyWriter ? names.filter((name) => bloom.mayHave(name)) : names;
  }

  /** Call about once a minute. */
  review(): void {
    const { is } = this.#state;
    const isQuiet = this.#lookups < this.store.thresholds.busyLookups / 10;
    if (is === "given-up" || (is === "complete" && isQuiet)) this.#state = { is: "none" };
    this.#lookups = 0;
  }

  async #build(): Promise<void> {
    this.#state = { is: "sizing" };
    const bloom = await this.#fill().catch(() => undefined);
    this.#state = bloom ? { is: "complete", bloom } : { is: "given-up" };
  }

  /** Throws StoreUnavailable. */
  async #fill(): Promise<Bloom | undefined> {
    const { store, key } = this;
    const isHash = this.type === "hash";
    const stored = await store.read((redis) => (isHash ? redis.hlen(key) : redis.zcard(key)));
    if (stored * ROOM.timesStored > ROOM.most) return undefined;
    const bloom = new Bloom(Math.max(ROOM.least, stored * ROOM.timesStored));
    this.#state = { is: "filling", bloom };
    // Writes from here on reach the filter through `add`. Earlier ones must land before the scan, to be found by it.
    if ((await store.change("retry", () => {})).status !== "stored") return undefined;
    let cursor = "0";
    let socket: unknown;
    do {
      const [next, page] = await store.read((redis) => {
        // After a restart of Redis the cursor would skip names.
        if (redis.stream !== (socket ??= redis.stream)) throw new Error("the connection ended");
        return redis[isHash ? "hscan" : "zscan"](key, cursor, "COUNT", 1000);
      });
      for (let at = 0; at < page.length; at += 2) {
        const name = page[at] ?? "";
        bloom.add(isHash ? decodeField(name) : name);
      }
      cursor = next;
    } while (cursor !== "0");
    return bloom;
  }
}
