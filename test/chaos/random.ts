import { createHash } from "node:crypto";

/** A seeded stream of choices. Each named stream is its own, so one actor's timing never shifts another's. */
export class Random {
  #count = 0;

  constructor(private readonly name: string) {}

  fork(name: string | number) {
    return new Random(`${this.name}/${name}`);
  }

  /** From 0 up to, but not including, 1. */
  next() {
    return createHash("sha1").update(`${this.name}#${this.#count++}`).digest().readUInt32BE() / 2 ** 32;
  }

  chance(probability: number) {
    return this.next() < probability;
  }

  /** A whole number, both ends included. */
  between(low: number, high: number) {
    return low + Math.floor(this.next() * (high - low + 1));
  }

  pick<T>(items: readonly T[]): T {
    return items[this.between(0, items.length - 1)]!;
  }

  weighted<T extends { weight: number }>(items: readonly T[]): T {
    let left = this.next() * items.reduce((sum, item) => sum + item.weight, 0);
    return items.find((item) => (left -= item.weight) < 0)!;
  }
}
