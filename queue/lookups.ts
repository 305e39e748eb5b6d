import type { Redis } from "ioredis";
import type { Clock } from "../util/clock.js";
import type { Change, ChangeResult } from "./change.js";
import type { Transitions } from "./overlay.js";
import type { Thresholds } from "./thresholds.js";

/** What a state that lives in Redis alone needs of its AgentStore. */
export interface LookupStore extends Transitions {
  readonly clock: Clock;
  readonly mayAct: boolean;
  readonly thresholds: Thresholds;
  read<T>(read: (redis: Redis) => Promise<T>): Promise<T>;
  change(ifCommitFails: "retry", transition: (change: Change) => void): Promise<ChangeResult>;
  pendingMembers(key: string): Set<string>;
}

/** The records that one piece of work has loaded. See `AgentStore.withLookups`. */
export type Lookups = DisposableStack;

/** What was fetched or committed while some pieces of work had records loaded. */
class Span<Value> {
  users = 0;
  readonly records = new Map<string, { value: Value | undefined }>();
  /** Some ids weren't fetched, since they were known to be new. */
  hasNewIds = false;
}

/** Records that live in Redis alone, kept in memory and up to date while some work has them loaded. */
export class LoadedRecords<Value> {
  /** New work joins the second of at most two, so that the first ends even if work never stops coming. */
  readonly #spans: Span<Value>[] = [];

  /** `filter` leaves out ids that certainly have no record. `fetch` gives a value for each id. */
  constructor(
    private readonly filter: { mayHave(ids: string[]): string[] },
    private readonly fetch: (ids: string[]) => Promise<(Value | undefined)[]>,
  ) {}

  async load(lookups: Lookups, ids: string[]): Promise<void> {
    if (ids.length === 0) return;
    const span = this.#join(lookups);
    const asked = this.filter.mayHave(ids);
    span.hasNewIds ||= asked.length < ids.length;
    if (asked.length === 0) return;
    const values = await this.fetch(asked);
    // A commit that was shown meanwhile is at least as new as what was fetched.
    asked.forEach((id, index) => span.records.set(id, this.#known(id) ?? { value: values[index] }));
  }

  get(id: string): Value | undefined {
    const known = this.#known(id);
    if (!known && !this.#spans.some((span) => span.hasNewIds))
      throw new Error("A record was read without being loaded.");
    return known?.value;
  }

  show(id: string, value: Value | undefined): void {
    this.#spans.at(-1)?.records.set(id, { value });
  }

  #known(id: string) {
    const [older, newer] = this.#spans;
    return newer?.records.get(id) ?? older?.records.get(id);
  }

  #join(lookups: Lookups): Span<Value> {
    const spans = this.#spans;
    const span = spans[1] ?? new Span<Value>();
    if (spans.length < 2) spans.push(span);
    span.users++;
    lookups.defer(() => {
      span.users--;
      while (spans[0]?.users === 0) spans.shift();
    });
    return span;
  }
}
