import type { Change, HeldServer } from "./change.js";
import { LoadedRecords, type Lookups, type LookupStore } from "./lookups.js";
import { NameFilter } from "./name-filter.js";
import { Overlay } from "./overlay.js";

const PRUNED_AT_ONCE = 5000;

/** Keys remembered for at least `keepMs`, too many for memory. Keep them short and well-formed. */
export class SeenSet {
  readonly #loaded: LoadedRecords<boolean>;
  readonly #overlay: Overlay<true>;
  readonly #filter: NameFilter;

  constructor(
    private readonly store: LookupStore,
    private readonly key: string,
    private readonly keepMs: number,
    server?: HeldServer,
  ) {
    this.#overlay = new Overlay(store, { server, show: (member) => this.#loaded.show(member, true) });
    this.#filter = new NameFilter(store, "zset", key, server);
    this.#loaded = new LoadedRecords(this.#filter, (members) => this.#fetch(members));
  }

  add(change: Change, member: string): void {
    this.#overlay.write(change, member, true);
    this.#filter.add(member);
    change.command("zset", "ZADD", this.key, `${this.store.clock.nowMs()}`, member);
  }

  /** Makes these readable with `peek`. Throws StoreUnavailable. */
  load(lookups: Lookups, members: string[]): Promise<void> {
    return this.#loaded.load(lookups, members);
  }

  /** Whether it has a loaded member now: pending inside a transition, and committed anywhere else. */
  peek(member: string): boolean {
    return this.#overlay.read(member) !== undefined || this.#loaded.get(member) === true;
  }

  /** A part at a time: a day's keys can be due together after a pause, and Redis would serve nobody meanwhile. */
  async prune(): Promise<void> {
    const { store, key } = this;
    this.#filter.review();
    const dueMs = `${store.clock.agoMs(this.keepMs)}`;
    const dueAt = async (rank: number) =>
      (
        await store.read((redis) => redis.zrangebyscore(key, "-inf", dueMs, "WITHSCORES", "LIMIT", rank, 1))
      )[1];
    while ((await dueAt(0)) !== undefined) {
      const throughMs = (await dueAt(PRUNED_AT_ONCE)) ?? dueMs;
      if (this.#overlay.base.server?.state === "released") return;
      const { status } = await store.change("retry", (change) => {
        change.freesSpace = true;
        change.command("zset", "ZREMRANGEBYSCORE", key, "-inf", throughMs);
      });
      if (status !== "stored") return;
    }
  }

  async #fetch(members: string[]): Promise<boolean[]> {
    const scores = await this.store.read((redis) => redis.zmscore(this.key, members));
    return scores.map((score) => score !== null);
  }
}
