import { z } from "zod";
import type { JsonObject } from "../util/json.js";
import { outcomeSchema, type Outcome } from "../contract/outcome.js";
import type { EarlierCall } from "../contract/turns.js";
import { IN_PLACE_OF_RESULT } from "../contract/wording/turns.js";
import type { AgentStore } from "../queue/agent-store.js";
import type { Change } from "../queue/change.js";
import type { Table } from "../queue/table.js";
import type { SaidByWork } from "../speech/acceptance.js";

export const SPEECH = "speech";

/** Of one piece of work. Past the first, the oldest calls are forgotten; past the second, what is long is left out. */
const KEPT = { calls: 1000, chars: 1 << 20 };
const ALWAYS_KEPT_CHARS = 1000;

const callRecord = z.object({
  tool: z.string(),
  arguments: z.record(z.string(), z.unknown()),
  /** Absent until the call has ended. */
  result: z.union([outcomeSchema, z.string()]).optional(),
  /** The index of the first call that the model asked for in the same step. */
  round: z.int(),
  withheld: z.literal(true).optional(),
});
type CallRecord = z.infer<typeof callRecord>;

interface Totals {
  /** The index of the next call. */
  next: number;
  chars: number;
  /** The hashes of its posts. */
  said: readonly string[];
}
const NOTHING: Totals = { next: 0, chars: 0, said: [] };

const entryOf = (workId: string, name: string | number) => `${workId}/${name}`;

/** What the turns of each unfinished piece of work have done: their calls, and the words that they posted. */
export class Calls {
  readonly #totals: Table<Totals>;

  static async restore(store: AgentStore): Promise<Calls> {
    const [calls, said] = await Promise.all([
      store.table({
        name: "calls of unfinished work",
        key: store.key("work-calls"),
        schema: callRecord,
        loses: "what earlier attempts did, so a retry would do it again",
      }),
      store.table({
        name: "posts of unfinished work",
        key: store.key("work-posts"),
        schema: z.string(),
        loses: "what earlier attempts posted, so a retry would post it again",
      }),
    ]);
    return new Calls(store, calls, said);
  }

  private constructor(
    store: AgentStore,
    private readonly calls: Table<CallRecord>,
    private readonly said: Table<string>,
  ) {
    const totals = new Map<string, Totals & { said: string[] }>();
    const locate = (entry: string) => {
      const slash = entry.indexOf("/");
      const own = totals.getOrInsert(entry.slice(0, slash), { ...NOTHING, said: [] });
      return { own, name: entry.slice(slash + 1) };
    };
    for (const [entry, call] of calls.entries()) {
      const { own, name } = locate(entry);
      own.next = Math.max(own.next, Number(name) + 1);
      own.chars += JSON.stringify(call).length;
    }
    for (const { own, name } of [...said.entries()].map(([entry]) => locate(entry))) own.said.push(name);
    this.#totals = store.memoryTable<Totals>(totals);
  }

  /** Gives its index. Without a `round`, it begins one. */
  begin(change: Change, workId: string, tool: string, args: JsonObject, round?: number): number {
    const kept = this.#fits(change, workId, args) ? args : { omitted: IN_PLACE_OF_RESULT.tooLong };
    const totals = this.#totalsOf(workId);
    const index = totals.next;
    this.#totals.set(change, workId, { ...totals, next: index + 1 });
    this.calls.set(change, entryOf(workId, index), { tool, arguments: kept, round: round ?? index });
    if (index >= KEPT.calls) this.calls.delete(change, entryOf(workId, index - KEPT.calls));
    return index;
  }

  /** Its turn may have ended meanwhile: the next attempt still learns the result. */
  finish(change: Change, workId: string, index: number, outcome: Outcome | string): void {
    const call = this.calls.get(entryOf(workId, index));
    if (!call) return;
    const brief = () =>
      typeof outcome === "string" ? outcome : { ...outcome, text: IN_PLACE_OF_RESULT.tooLong, data: {} };
    const result = this.#fits(change, workId, outcome) ? outcome : brief();
    this.calls.set(change, entryOf(workId, index), { ...call, result });
  }

  /** For the operator, `asShown` is false, and withheld results are given too. */
  list(workId: string, asShown: boolean): EarlierCall[] {
    return this.#of(workId).map(([, { tool, arguments: args, result, withheld }]) => ({
      tool,
      arguments: args,
      result: withheld && asShown ? IN_PLACE_OF_RESULT.withheld : (result ?? IN_PLACE_OF_RESULT.unknown),
      withheld,
    }));
  }

  /** The results of the last step in which the model used tools. Speech is the model's own, and no result. */
  lastRound(workId: string): [string, CallRecord][] {
    const results = this.#of(workId).filter(([, call]) => call.tool !== SPEECH && call.result !== undefined);
    return results.filter(([, { round }]) => round === results.at(-1)?.[1].round);
  }

  withholdLastRound(change: Change, workId: string): void {
    for (const [entry, call] of this.lastRound(workId))
      this.calls.set(change, entry, { ...call, withheld: true });
  }

  /** `expectOpen` throws once the calling turn has ended. */
  saidIn(workId: string, expectOpen: () => void): SaidByWork {
    const get = (hash: string) => this.said.get(entryOf(workId, hash));
    return {
      get,
      includes: (requestId) => this.#totalsOf(workId).said.some((hash) => get(hash) === requestId),
      set: (change, hash, requestId) => {
        expectOpen();
        const totals = this.#totalsOf(workId);
        this.#totals.set(change, workId, { ...totals, said: [...totals.said, hash] });
        this.said.set(change, entryOf(workId, hash), requestId);
      },
    };
  }

  forget(change: Change, workId: string): void {
    for (const [entry] of this.#of(workId)) this.calls.delete(change, entry);
    for (const hash of this.#totalsOf(workId).said) this.said.delete(change, entryOf(workId, hash));
    this.#totals.delete(change, workId);
  }

  #totalsOf(workId: string): Totals {
    return this.#totals.get(workId) ?? NOTHING;
  }

  #of(workId: string): [string, CallRecord][] {
    const { next } = this.#totalsOf(workId);
    const found: [string, CallRecord][] = [];
    for (let index = Math.max(0, next - KEPT.calls); index < next; index++) {
      const call = this.calls.get(entryOf(workId, index));
      if (call) found.push([entryOf(workId, index), call]);
    }
    return found;
  }

  /** Counts it if it does. */
  #fits(change: Change, workId: string, value: unknown): boolean {
    const totals = this.#totalsOf(workId);
    const { length } = JSON.stringify(value);
    if (length > ALWAYS_KEPT_CHARS && totals.chars + length > KEPT.chars) return false;
    this.#totals.set(change, workId, { ...totals, chars: totals.chars + length });
    return true;
  }
}
