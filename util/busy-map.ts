/** Stands in until the first entry. An empty Map takes 200 bytes, and an idle agent has dozens. */
const NO_ENTRIES = new Map<never, never>();
const DELETIONS_PER_MAP = 128;

/**
 * A Map for entries that come and go by the thousand. V8 chains each table that a Map has used up to the next, so
 * a long-lived Map keeps all that has passed through it until a full collection. This one moves to a new Map
 * now and then, which lets its entries be collected young.
 */
export class BusyMap<Key, Value> {
  #map: Map<Key, Value>;
  #deletions = 0;

  /** It takes `initial` over. */
  constructor(initial?: Map<Key, Value>) {
    this.#map = initial?.size ? initial : NO_ENTRIES;
  }

  get size(): number {
    return this.#map.size;
  }

  has(key: Key): boolean {
    return this.#map.has(key);
  }

  get(key: Key): Value | undefined {
    return this.#map.get(key);
  }

  set(key: Key, value: Value): void {
    if (this.#map === NO_ENTRIES) this.#map = new Map();
    this.#map.set(key, value);
  }

  delete(key: Key): boolean {
    if (!this.#map.delete(key)) return false;
    if (++this.#deletions > DELETIONS_PER_MAP + 4 * this.#map.size) {
      this.#map = new Map(this.#map);
      this.#deletions = 0;
    }
    return true;
  }

  /** A loop never meets a deleted entry, and may miss one that is added meanwhile. */
  *entries(): IterableIterator<[Key, Value]> {
    const map = this.#map;
    for (const entry of map) {
      const [key] = entry;
      if (map === this.#map) yield entry;
      else if (this.has(key)) yield [key, this.get(key) as Value];
    }
  }

  *keys(): IterableIterator<Key> {
    for (const [key] of this.entries()) yield key;
  }

  *values(): IterableIterator<Value> {
    for (const [, value] of this.entries()) yield value;
  }
}

/** The same for a Set. */
export class BusySet<Value> {
  readonly #map = new BusyMap<Value, true>();

  get size(): number {
    return this.#map.size;
  }

  has(value: Value): boolean {
    return this.#map.has(value);
  }

  add(value: Value): void {
    this.#map.set(value, true);
  }

  delete(value: Value): boolean {
    return this.#map.delete(value);
  }

  [Symbol.iterator](): IterableIterator<Value> {
    return this.#map.keys();
  }
}
