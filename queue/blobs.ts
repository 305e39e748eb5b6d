import { LONG, sha256 } from "../util/long-text.js";
import { giveWay } from "../util/steps.js";
import { AgeLists } from "./age-lists.js";
import type { AgentStore } from "./agent-store.js";
import type { Change } from "./change.js";
import { isReference, readFields } from "./pieces.js";
import { LOST_PIECE, UnreadableState, type StateSpec } from "./restore.js";

const PAGE = 1000;

export interface Blob {
  mimeType: string;
  base64: string;
}

/** An id ends with the stored size, so that pruning never has to read a blob. */
const sizeOf = (id: string) => Number(id.slice(id.lastIndexOf("_") + 1));

/** Large content, stored once under a digest of itself, and listed by when it was last used. */
export class Blobs {
  readonly #usesKey: string;
  readonly #uses: AgeLists;

  static async restore(store: AgentStore, spec: StateSpec): Promise<Blobs> {
    const blobs = new Blobs(store, spec);
    await store.expectType(spec, "hash");
    await store.expectType({ ...spec, key: blobs.#usesKey }, "zset");
    return blobs;
  }

  private constructor(
    private readonly store: AgentStore,
    private readonly spec: StateSpec,
  ) {
    this.#usesKey = `${spec.key}:uses`;
    this.#uses = new AgeLists(store);
  }

  /** Gives its id. */
  put(change: Change, { mimeType, base64 }: Blob): string {
    const type = `${encodeURI(mimeType.replace(/[^ -~]/g, ""))} `;
    const data = base64.replaceAll("\0", "");
    const text = type + data;
    const id = `${sha256(type, data, "hex").slice(0, 40)}_${text.length}`;
    change.command("hash", "HSET", this.spec.key, id, text);
    this.touch(change, id);
    return id;
  }

  touch(change: Change, id: string): void {
    this.#uses.touch(change, this.#usesKey, id);
  }

  /** Throws StoreUnavailable or UnreadableState. */
  async get(id: string): Promise<Blob | undefined> {
    const [text = null] = await this.store.read((redis) => readFields(redis, this.spec.key, [id]));
    if (text === null) return undefined;
    if (isReference(text)) throw new UnreadableState(this.spec, `${LOST_PIECE} in entry "${id}"`);
    if (text.length > LONG) await giveWay(this.store.clock, text.length);
    const space = text.indexOf(" ");
    return { mimeType: decodeURI(text.slice(0, space)), base64: text.slice(space + 1) };
  }

  /** The time of the newest blob that doesn't fit when the most recently used fill `bytes`; 0 if all fit. */
  async overflowsAtMs(bytes: number): Promise<number> {
    for (let skip = 0, total = 0; ; skip += PAGE) {
      const ids = await this.store.read((redis) => redis.zrevrange(this.#usesKey, skip, skip + PAGE - 1));
      const first = ids.find((id) => (total += sizeOf(id)) > bytes);
      if (first) return Number(await this.store.read((redis) => redis.zscore(this.#usesKey, first)));
      if (ids.length < PAGE) return 0;
    }
  }

  /** Deletes those last used before `ms`. */
  prune(ms: number): Promise<void> {
    return this.#uses.prune(this.#usesKey, `(${ms}`, (change, id) =>
      change.command("hash", "HDEL", this.spec.key, id),
    );
  }
}
