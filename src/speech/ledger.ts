import { BusyMap } from "../contract/busy-map.js";
import { within, type Clock } from "../contract/clock.js";
import { KeyedLock } from "../contract/keyed-lock.js";
import { LIMITS } from "../contract/limits.js";
import { ENDED_STATES, RECORD_WAIT_MS, SPEECH_LIMITS, type EndedState } from "../contract/posts.js";
import type { AgentContext } from "../queue/agent-context.js";
import { StoreUnavailable } from "../queue/agent-store.js";
import type { Archive } from "../queue/archive.js";
import type { Batch } from "../queue/batch.js";
import type { StoredHash } from "../queue/stored-hash.js";
import type { Table } from "../queue/table.js";
import { failure, type Known } from "./endings.js";
import { keyOf, partId } from "./keys.js";
import { Post } from "./post.js";
import {
  draftRecord,
  endedRecord,
  sizeOf,
  waitingRecord,
  type Draft,
  type Ended,
  type Failed,
  type Waiting,
} from "./records.js";

const doubted = (ended: Ended): Failed => ({
  ...ended,
  ending: failure("unconfirmed", { kind: "unposted-in-backup", place: ended.route?.place }),
});

/** Every post by its id: the unfinished and the drafts in memory, the ended in the store. */
export class Ledger {
  readonly live = new BusyMap<string, Post>();
  /** Ends that the archive doesn't show yet. */
  readonly #landing = new BusyMap<string, Ended>();
  /** Those that a restart would undo by sending the words, with whether each has landed. */
  readonly #revocable = new Map<string, Promise<boolean>>();
  readonly #keys = new KeyedLock();
  #draftChars = 0;

  static async restore({ store, mode, clock }: AgentContext): Promise<Ledger> {
    const waiting = await store.hash({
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
    return new Ledger(clock, waiting.hash, waiting.restored, drafts, archive, mode.restoredAtMs ?? -Infinity);
  }

  private constructor(
    private readonly clock: Clock,
    readonly waiting: StoredHash<Waiting>,
    private readonly leftWaiting: Map<string, Waiting>,
    readonly drafts: Table<Draft>,
    private readonly archive: Archive<Ended, EndedState>,
    /** When the store was last restored from a backup. */
    readonly restoredAtMs: number,
  ) {
    for (const [, draft] of drafts.entries()) this.#draftChars += sizeOf(draft.words);
  }

  /** What the last holder left waiting, in the order it was accepted. It is given once. */
  takeLeftWaiting(): [string, Waiting][] {
    const left = [...this.leftWaiting].sort(([, a], [, b]) => a.order - b.order);
    this.leftWaiting.clear();
    return left;
  }

  /** Whoever may start or change a post holds its key, which the parts of a speech share. */
  holding<T>(id: string, work: () => Promise<T>): Promise<T> {
    return this.#keys.run(keyOf(id), work);
  }

  /** A draft holds its id for as long as it is kept. */
  inMemory(id: string): Known | undefined {
    return this.live.get(id) ?? this.#landing.get(id) ?? this.drafts.get(id)?.ended;
  }

  /** Throws StoreUnavailable. */
  async find(id: string): Promise<Known | undefined> {
    if (this.#revocable.has(id)) await this.awaitWithheldEnds([id]);
    const known = this.inMemory(id);
    if (known) return known;
    const ended = await this.archive.get(id);
    return ended && this.#mayHaveBeenRetried(ended) ? doubted(ended) : ended;
  }

  /** The post with this key, or the parts of the speech with it, looking at `atLeast` parts. */
  async findAll(key: string, atLeast = 1): Promise<Map<string, Known>> {
    const partIds = (count: number) => Array.from({ length: count }, (_, index) => partId(key, index));
    const ids = this.inMemory(key) ? [key] : [key, ...partIds(atLeast)];
    const records = await Promise.all(ids.map((id) => this.find(id)));
    const found = new Map<string, Known>();
    let parts = 0;
    records.forEach((known, index) => {
      if (!known) return;
      found.set(ids[index] ?? key, known);
      if (index > 0) parts = (known instanceof Post ? known.record : known).identity.parts ?? 0;
    });
    return parts > atLeast ? this.findAll(key, parts) : found;
  }

  /** Newest first. Throws StoreUnavailable. */
  async listEnded(state: EndedState, limit: number): Promise<[string, Ended][]> {
    const landing = [...this.#landing.entries()].filter(([, { ending }]) => ending.state === state).reverse();
    const changed = new Set(this.#landing.keys());
    await this.awaitWithheldEnds(landing.map(([id]) => id));
    const stored = (await this.archive.list(state, limit)).filter(
      ([id, ended]) => !changed.has(id) && !this.#mayHaveBeenRetried(ended),
    );
    return [...landing, ...stored].slice(0, limit);
  }

  accept(batch: Batch, post: Post): void {
    this.waiting.set(batch, post.id, post.record);
    if (post.replaces) this.archive.delete(batch, post.id, post.replaces);
  }

  file(batch: Batch, id: string, ended: Ended, replaces?: EndedState): void {
    this.archive.put(batch, id, ended, ended.ending.state, replaces);
    if (!batch.certain) return;
    this.#landing.set(id, ended);
    batch.whenOver((landed) => landed && this.#landing.get(id) === ended && this.#landing.delete(id));
  }

  /** Until it is `stored`, nobody is told of this post's end. */
  withholdEnd(id: string, stored: Promise<boolean>): void {
    this.#revocable.set(id, stored);
    void stored.then((landed) => landed && this.#revocable.get(id) === stored && this.#revocable.delete(id));
  }

  /** Call before showing these posts' ends. Throws StoreUnavailable. */
  async awaitWithheldEnds(ids: string[]): Promise<void> {
    const ends = ids.flatMap((id) => this.#revocable.get(id) ?? []);
    const landed = await within(this.clock, RECORD_WAIT_MS, Promise.all(ends));
    if (!landed?.every(Boolean)) throw new StoreUnavailable("a post's end isn't stored yet");
  }

  /** No draft is ever pushed out to make room for another. */
  keepDraft(batch: Batch, id: string, draft: Draft): "kept" | "no-room" {
    const growth = this.drafts.get(id) ? 0 : sizeOf(draft.words);
    const full = this.drafts.size >= LIMITS.drafts || this.#draftChars + growth > SPEECH_LIMITS.keptChars;
    if (growth > 0 && full) return "no-room";
    this.drafts.set(batch, id, draft);
    this.#countDraft(batch, growth);
    return "kept";
  }

  dropDraft(batch: Batch, id: string): void {
    const draft = this.drafts.get(id);
    if (!draft) return;
    this.drafts.delete(batch, id);
    this.#countDraft(batch, -sizeOf(draft.words));
  }

  /** A backup's drafts may have been resent after it was made. Each gets a write of its own, as they can be large. */
  doubtRestoredDrafts(persist: (fill: (batch: Batch) => void) => unknown): void {
    for (const [id, draft] of this.drafts.entries()) {
      const { endedAtMs, ending } = draft.ended;
      if (endedAtMs >= this.restoredAtMs || ending.state === "unconfirmed") continue;
      const ended = doubted(draft.ended);
      persist((batch) => {
        this.file(batch, id, ended, ending.state);
        this.drafts.set(batch, id, { ...draft, ended });
      });
    }
  }

  #mayHaveBeenRetried({ endedAtMs, ending }: Ended): boolean {
    return endedAtMs < this.restoredAtMs && ending.state === "not-posted";
  }

  #countDraft(batch: Batch, chars: number): void {
    this.#draftChars += chars;
    batch.whenOver((landed) => landed || (this.#draftChars -= chars));
  }
}
