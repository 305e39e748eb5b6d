import { within } from "../util/clock.js";
import type { HeldPosts } from "../contract/operator-views.js";
import { RECORD_WAIT_MS, ENDED_STATES, type PostState, type PostView } from "../contract/posts.js";
import { ChronicleReader } from "../inbox/chronicle/reader.js";
import { StoreUnavailable } from "../queue/agent-store.js";
import type { Lookups } from "../queue/lookups.js";
import { applyVerdict, awaits, listHeld, type Verdict } from "./approvals.js";
import { cancelled, viewOf, viewOfAll } from "./endings.js";
import type { Outbox } from "./outbox/outbox.js";
import type { Waiting } from "./records.js";
import { saidIn, shortened, type KeptWords } from "./said.js";

const LISTED_CHARS = 500;
const MOST_UNFINISHED = 200;

export interface Cancelled {
  view: PostView;
  /** How many waiting parts were cancelled. */
  stopped: number;
  /** False when a restart could still send them. */
  stored: boolean;
}

/** Looking posts up, cancelling them, and deciding on held ones. Each throws StoreUnavailable before anything happens. */
export class Posts {
  constructor(private readonly outbox: Outbox) {}

  status(key: string): Promise<PostView | undefined> {
    return this.outbox.context.store.withLookups(async (lookups) =>
      this.#view(key, await this.#load(lookups, key)),
    );
  }

  /** Unfinished posts in the order they were accepted, then ended ones, newest first. */
  async list(state: PostState | undefined, limit: number): Promise<PostView[]> {
    const { ledger } = this.outbox;
    const unfinished: PostView[] = [];
    for (const id of ledger.live.keys()) {
      if (unfinished.length === limit) return unfinished;
      const record = ledger.waiting.get(id);
      const view = record && viewOf(id, record);
      if (view && view.state === (state ?? view.state)) unfinished.push(view);
    }
    const shelves = ENDED_STATES.filter((shelf) => shelf === (state ?? shelf));
    const listed = new Set(unfinished.map(({ requestId }) => requestId));
    const ended = (await Promise.all(shelves.map((shelf) => ledger.listEnded(shelf, limit))))
      .flat()
      .filter(([id]) => !listed.has(id))
      .sort(([, a], [, b]) => b.endedAtMs - a.endedAtMs)
      .slice(0, limit - unfinished.length);
    return [...unfinished, ...ended.map(([id, record]) => viewOf(id, record))];
  }

  /** The views with their words and what they answer, as far as those are still kept. */
  async withWords(views: PostView[], mostChars = LISTED_CHARS): Promise<PostView[]> {
    const { ledger, inbox } = this.outbox;
    const ids = views.flatMap((view) => view.parts ?? view).map(({ requestId }) => requestId);
    const said = new Map<string, KeptWords>();
    const idsByRef = new Map<string, string>();
    await Promise.all(
      ids.map(async (id) => {
        const words = (ledger.waiting.get(id) ?? ledger.drafts.get(id))?.words;
        if (words) return said.set(id, saidIn(words, mostChars));
        const noted = (await ledger.archive.get(id))?.noted;
        return noted && idsByRef.set(noted, id);
      }),
    );
    for await (const [ref, note] of new ChronicleReader(inbox.chronicle).load([...idsByRef.keys()]))
      if (note.type === "post") said.set(idsByRef.get(ref) ?? "", shortened(note, mostChars));
    const filled = (view: PostView) => ({ ...view, ...said.get(view.requestId) });
    return views.map((view) => (view.parts ? { ...view, parts: view.parts.map(filled) } : filled(view)));
  }

  /** The first of the posts that haven't ended and pass the test, with their words. */
  unfinished(test: (record: Waiting) => boolean): PostView[] {
    const { live, waiting } = this.outbox.ledger;
    const views: PostView[] = [];
    for (const id of live.keys()) {
      const record = waiting.get(id);
      if (record && test(record))
        views.push({ ...viewOf(id, record), ...saidIn(record.words, LISTED_CHARS) });
      if (views.length === MOST_UNFINISHED) break;
    }
    return views;
  }

  /** Stops whatever of it hasn't left. Undefined for an unknown key. */
  cancel(key: string, by: "agent" | "operator"): Promise<Cancelled | undefined> {
    const { outbox } = this;
    const { store } = outbox.context;
    return store.withLookups(async (lookups) => {
      const ids = await this.#load(lookups, key);
      const waiting = ids
        .flatMap((id) => outbox.ledger.live.get(id) ?? [])
        .filter((post) => post.isCancellable);
      if (waiting.length > 0 && !store.mayAct) throw new StoreUnavailable("it can't take a write");
      // Last first, so that ending one part doesn't let the next leave.
      for (const post of waiting.toReversed())
        outbox.end(post, cancelled(post.record, by), { expected: by === "agent" });
      const stored = !this.#awaitsCommit(ids) || (await this.#nextCommit());
      const view = this.#view(key, ids);
      return view && { view, stopped: waiting.length, stored };
    });
  }

  held(limit: number, cursor?: number): HeldPosts {
    return listHeld(this.outbox, limit, cursor);
  }

  /** Approves or rejects whatever of it is held, and counts those parts. Undefined for an unknown key. */
  decide(
    key: string,
    verdict: Verdict,
  ): Promise<{ view: PostView; decided: number; stored: boolean } | undefined> {
    const { outbox } = this;
    const { store, clock } = outbox.context;
    return store.withLookups(async (lookups) => {
      const ids = await this.#load(lookups, key);
      const held = ids
        .flatMap((id) => outbox.ledger.live.get(id) ?? [])
        .filter((post) => awaits(post, verdict));
      if (held.length > 0 && !store.mayAct) throw new StoreUnavailable("it can't take a write");
      const inTime = held.filter(({ record }) => record.deadlineMs > clock.nowMs());
      for (const post of held)
        if (inTime.includes(post)) applyVerdict(outbox, post, verdict);
        else outbox.end(post, outbox.expiryOf(post));
      const stored = !this.#awaitsCommit(ids) || (await this.#nextCommit());
      const view = this.#view(key, ids);
      return view && { view, decided: inTime.length, stored };
    });
  }

  /** An acceptance, an approval or an end that is being stored may already have been answered, so it is waited for. */
  async #load(lookups: Lookups, key: string): Promise<string[]> {
    const { ledger } = this.outbox;
    const ids = await ledger.loadKey(lookups, key);
    if (!this.#awaitsCommit(ids)) return ids;
    if (!(await this.#nextCommit())) throw new StoreUnavailable("a post's record isn't stored yet");
    return ledger.loadKey(lookups, key);
  }

  #awaitsCommit(ids: string[]): boolean {
    const stages = ids.map((id) => this.outbox.ledger.live.get(id)?.stage);
    return stages.includes("accepting") || stages.includes("approving") || stages.includes("ending");
  }

  async #nextCommit(): Promise<boolean> {
    const { clock, store } = this.outbox.context;
    return (await within(clock, RECORD_WAIT_MS, store.change("retry")))?.status === "stored";
  }

  #view(key: string, ids: string[]): PostView | undefined {
    const parts = ids.flatMap((id) => {
      const record = this.outbox.ledger.find(id);
      return record ? viewOf(id, record) : [];
    });
    return viewOfAll(key, parts);
  }
}
