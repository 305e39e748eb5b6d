import { BusyMap } from "../util/busy-map.js";
import { LIMITS } from "../contract/limits.js";
import { ENDED_STATES, SPEECH_LIMITS, type EndedState } from "../contract/posts.js";
import type { Chronicle } from "../inbox/chronicle/chronicle.js";
import type { AgentContext } from "../queue/agent-context.js";
import type { Archive } from "../queue/archive.js";
import type { Change } from "../queue/change.js";
import type { Lookups } from "../queue/lookups.js";
import type { Cell, Table } from "../queue/table.js";
import { failure } from "./endings.js";
import { idsOf } from "./keys.js";
import { noteOf } from "./said.js";
import type { Post } from "./post.js";
import { draftRecord, endedRecord, sizeOf, waitingRecord } from "./records.js";
import type { Draft, Ended, Failed, Waiting, Words } from "./records.js";

const doubted = (ended: Ended): Failed => ({
  ...ended,
  ending: failure("unconfirmed", { kind: "unposted-in-backup", place: ended.route?.place }),
});

/** Every post by its id: the unfinished and the drafts in memory, the ended in the store. */
export class Ledger {
  /** The posts that haven't reached the stage `ended`, in the order they were accepted. */
  readonly live = new BusyMap<string, Post>();
  /** When the store last went back, by a restore or by losing writes. */
  readonly restoredAtMs: number;
  /** Counted here, since the table's own `size` walks every draft that isn't committed yet. */
  readonly #draftTotals: Cell<{ count: number; chars: number }>;

  static async restore(context: AgentContext, chronicle: Chronicle): Promise<Ledger> {
    const { store } = context;
    const waiting = await store.table({
      name: "waiting posts",
      key: store.key("outbox"),
      schema: waitingRecord,
      loses: "words that were accepted and haven't gone out",
    });
    const drafts = await store.table({
      name: "drafts",
      key: store.key("drafts"),
      schema: draftRecord,
      loses: "words that weren't posted",
    });
    const archive = await store.archive({
      name: "record of posts",
      key: store.key("posts"),
      schema: endedRecord,
      loses: "what was posted, so a repeated call would post again",
      shelves: ENDED_STATES,
      keepMs: LIMITS.requestKeyMs,
    });
    return new Ledger(context, chronicle, waiting, drafts, archive);
  }

  private constructor(
    private readonly context: AgentContext,
    private readonly chronicle: Chronicle,
    readonly waiting: Table<Waiting>,
    readonly drafts: Table<Draft>,
    /** `find` needs an id to be loaded from here first. */
    readonly archive: Archive<Ended, EndedState>,
  ) {
    this.restoredAtMs = context.mode.restoredAtMs ?? -Infinity;
    this.#draftTotals = context.store.cell({
      count: drafts.size,
      chars: [...drafts.entries()].reduce((chars, [, { words }]) => chars + sizeOf(words), 0),
    });
  }

  /** True only if that is known without asking the store. */
  isSurelyUnused(key: string, parts: number): boolean {
    const ids = idsOf(key, parts);
    return this.archive.surelyLacks(ids) && !ids.some((id) => this.live.has(id) || this.drafts.get(id));
  }

  /** Loads a key and all its parts, at least `parts` of them. Gives the ids. Throws StoreUnavailable. */
  async loadKey(lookups: Lookups, key: string, parts = 1): Promise<string[]> {
    const ids = idsOf(key, parts);
    await this.archive.load(lookups, ids);
    for (const id of ids) {
      const known = id === key ? 0 : (this.find(id)?.identity.parts ?? 0);
      if (known > parts) return this.loadKey(lookups, key, known);
    }
    return ids;
  }

  /** The record of a loaded id. A draft holds its id for as long as it is kept. */
  find(id: string): Waiting | Ended | undefined {
    const inMemory = this.waiting.get(id) ?? this.drafts.get(id)?.ended;
    if (inMemory) return inMemory;
    const ended = this.archive.peek(id);
    return ended && this.#mayHaveBeenRetried(ended) ? doubted(ended) : ended;
  }

  /** Newest first. Throws StoreUnavailable. */
  async listEnded(state: EndedState, limit: number): Promise<[string, Ended][]> {
    return (await this.archive.list(state, limit)).filter(([, ended]) => !this.#mayHaveBeenRetried(ended));
  }

  /** Every end of a post is recorded here. */
  file(change: Change, id: string, ended: Ended, words: Words, replaces?: EndedState): void {
    const noted = this.chronicle.addPost(change, noteOf(id, ended, words), replaces === "unconfirmed");
    this.archive.put(change, id, { ...ended, noted }, ended.ending.state, replaces);
  }

  /** No draft is ever pushed out to make room for another. */
  keepDraft(change: Change, id: string, draft: Draft): "kept" | "no-room" {
    if (!this.drafts.get(id)) {
      const { count, chars } = this.#draftTotals.get();
      const totals = { count: count + 1, chars: chars + sizeOf(draft.words) };
      if (totals.count > LIMITS.drafts || totals.chars > SPEECH_LIMITS.keptChars) return "no-room";
      this.#draftTotals.set(change, totals);
    }
    this.drafts.set(change, id, draft);
    return "kept";
  }

  dropDraft(change: Change, id: string): void {
    const draft = this.drafts.get(id);
    if (!draft) return;
    this.drafts.delete(change, id);
    const { count, chars } = this.#draftTotals.get();
    this.#draftTotals.set(change, { count: count - 1, chars: chars - sizeOf(draft.words) });
  }

  /** A backup's drafts may have been resent after it was made. Each gets a change of its own, as they can be large. */
  doubtRestoredDrafts(): void {
    for (const [id] of this.drafts.entries()) {
      if ((this.drafts.get(id)?.ended.endedAtMs ?? Infinity) >= this.restoredAtMs) continue;
      void this.context.store.change("retry", (change) => {
        const draft = this.drafts.get(id);
        if (!draft || draft.ended.ending.state === "unconfirmed") return;
        const ended = doubted(draft.ended);
        this.file(change, id, ended, draft.words, draft.ended.ending.state);
        this.drafts.set(change, id, { ...draft, ended });
      });
    }
  }

  #mayHaveBeenRetried({ endedAtMs, ending }: Ended): boolean {
    return endedAtMs < this.restoredAtMs && ending.state === "not-posted";
  }
}
