/** Values by a key that several may share. */
export class MultiMap<T> {
  readonly #values = new Map<string, Set<T>>();

  get(key: string): T[] {
    return [...(this.#values.get(key) ?? [])];
  }

  add(key: string, value: T): void {
    this.#values.set(key, (this.#values.get(key) ?? new Set<T>()).add(value));
  }

  delete(key: string, value: T): void {
    const values = this.#values.get(key);
    if (values?.delete(value) && values.size === 0) this.#values.delete(key);
  }
}
