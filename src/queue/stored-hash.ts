import type { Batch } from "./batch.js";
import { encodeField } from "./keys.js";

/** Writes JSON records to one hash, and keeps none of them. */
export class StoredHash<T> {
  constructor(private readonly key: string) {}

  set(batch: Batch, id: string, value: T): void {
    batch.command("hash", "HSET", this.key, encodeField(id), JSON.stringify(value));
  }

  delete(batch: Batch, id: string): void {
    batch.command("hash", "HDEL", this.key, encodeField(id));
  }
}
