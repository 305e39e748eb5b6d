import { hash } from "node:crypto";
import { z } from "zod";
import { nextTurn, sleep } from "../util/clock.js";
import { messageOf } from "../util/json.js";
import type { InboxEvent } from "../contract/events.js";
import { LIMITS } from "../contract/limits.js";
import { TURN_LIMITS, type Conversation } from "../contract/turns.js";
import type { Feed } from "../inbox/feed/feed.js";
import type { AgentContext } from "../queue/agent-context.js";
import { StoreUnavailable } from "../queue/agent-store.js";
import type { Change } from "../queue/change.js";
import { compare, START, type Position } from "../queue/event-log.js";
import type { Job } from "../queue/jobs.js";
import type { Table } from "../queue/table.js";
import { Unclaimed } from "./unclaimed.js";

const PAGE_BYTES = 1 << 20;
const RETRY_MS = 1000;
/** Between the pages of a backlog, while every worker has a turn. */
const PAUSE_MS = 250;
const QUIET_KEPT_MS = 7 * 86_400_000;
const COUNT_KEPT_MS = 30 * 86_400_000;
/** Past these, quiet events are passed over early: a number of conversations, and a share of the inbox. */
export const CROWDED = { conversations: 50_000, share: 0.5 };
/** Past this many conversations, the rest of the inbox is sorted only when a worker finds nothing to do. */
const MOST_CONVERSATIONS = 100_000;
const SWEEP_AT_MOST_EVERY_MS = { crowded: 1000, otherwise: 3_600_000 };
const PASSED_AT_ONCE = 2000;

/** How many of a conversation's events were passed over since its last work, and when the last was. */
export const omittedRecord = z.object({ count: z.int(), atMs: z.number() });

interface Sorted {
  conversation: Conversation;
  events: Unclaimed;
}

/**
 * Sorts the inbox's unacknowledged events into conversations, and passes over talk that never wakes. What it holds
 * is only an index of the committed inbox, which each holder of the agent builds anew.
 */
export class Sorter {
  /** Called when a conversation may have gained work. */
  onWaking: (conversationId: string) => void = () => {};
  /** Whether the workers are busy without more. One that runs out of work sorts for itself. */
  canWait = (): boolean => false;
  readonly #conversations = new Map<string, Sorted>();
  readonly #sweep: Job;
  readonly #stopping = new AbortController();
  #salt?: string;
  #sortedThrough: Position = START;
  #sorting?: Promise<void>;
  #sweptAtMs = -Infinity;

  /** `claimedThrough`: by conversation, the number of the last event that restored work holds. */
  constructor(
    private readonly context: AgentContext,
    private readonly feed: Feed,
    private readonly omitted: Table<z.infer<typeof omittedRecord>>,
    private readonly claimedThrough: ReadonlyMap<string, number>,
  ) {
    this.#sweep = context.jobs.define("quiet-events", () => this.#passOverOld());
  }

  /** `salt` goes into conversations' ids. Calls after the first are ignored. */
  start(salt: string): void {
    if (this.#salt !== undefined) return;
    this.#salt = salt;
    if (this.omitted.size > 0) this.#sweep.wake("", this.context.clock.nowMs() + QUIET_KEPT_MS);
    void this.#follow(this.#stopping.signal);
  }

  stop(): void {
    this.#stopping.abort();
  }

  get isBehind(): boolean {
    return compare(this.#sortedThrough, this.feed.end) < 0;
  }

  get(conversationId: string): Sorted | undefined {
    return this.#conversations.get(conversationId);
  }

  all(): Iterable<Sorted> {
    return this.#conversations.values();
  }

  /** Sorts one more page, or joins the sorting under way. Throws StoreUnavailable or UnreadableState. */
  sortMore(): Promise<void> {
    return (this.#sorting ??= this.#sortPage().finally(() => (this.#sorting = undefined)));
  }

  /** Forgets the waking events at the front that were acknowledged some other way, or withdrawn. */
  forgetHandled(conversationId: string): void {
    const { feed } = this;
    const events = this.get(conversationId)?.events;
    if (!events) return;
    const quiet: Position[] = [];
    for (let at = events.firstWaking; at && feed.isAcknowledged(at); at = events.firstWaking) {
      quiet.push(...events.nextWork().filter((earlier) => !feed.isAcknowledged(earlier)));
      events.removeThrough(at.n);
    }
    events.putBack(quiet.splice(-TURN_LIMITS.quietEvents));
    if (quiet.length > 0) this.#passOverSoon(new Map([[conversationId, quiet]]));
    if (events.size === 0) this.#conversations.delete(conversationId);
    else if (events.oldestQuiet) this.#sweepAt(events.oldestQuiet.ms + QUIET_KEPT_MS);
  }

  /** Takes the events up to a waking one out of the index, once `change` is committed. */
  claim(change: Change, conversationId: string, wakingNumber: number): void {
    change.afterCommit(() => {
      const events = this.get(conversationId)?.events;
      events?.removeThrough(wakingNumber);
      if (events?.size === 0) this.#conversations.delete(conversationId);
    });
  }

  /** Acknowledges events that no turn will show, and counts them for their conversation's next. */
  passOver(change: Change, conversationId: string, events: Position[]): void {
    const passed = events.filter((at) => this.feed.acknowledgeOnly(change, at)).length;
    if (passed === 0) return;
    const count = (this.omitted.get(conversationId)?.count ?? 0) + passed;
    this.omitted.set(change, conversationId, { count, atMs: this.context.clock.nowMs() });
  }

  /** Gives a conversation's count of events passed over, and starts it anew. */
  takeOmitted(change: Change, conversationId: string): number {
    const count = this.omitted.get(conversationId)?.count ?? 0;
    if (count > 0) this.omitted.delete(change, conversationId);
    return count;
  }

  isTooOld({ ms }: Position): boolean {
    return ms < this.context.clock.agoMs(QUIET_KEPT_MS);
  }

  async #follow(signal: AbortSignal): Promise<void> {
    const { clock, store, trace } = this.context;
    while (!signal.aborted) {
      const { rings } = this.feed.bell;
      try {
        if (this.isBehind && this.#conversations.size < MOST_CONVERSATIONS) await this.sortMore();
        else await this.feed.bell.after(rings, signal);
        await store.whenRoom();
        if (this.feed.end.n - this.#sortedThrough.n > LIMITS.pageSize && this.canWait())
          await sleep(clock, PAUSE_MS);
      } catch (error) {
        if (!(error instanceof StoreUnavailable))
          trace({ type: "inbox:unreadable", error: messageOf(error) });
        await sleep(clock, RETRY_MS);
      }
    }
  }

  async #sortPage(): Promise<void> {
    const { end } = this.feed;
    const entries = await this.feed.unacknowledged(this.#sortedThrough, LIMITS.pageSize, PAGE_BYTES);
    const parsed = entries.map(({ at, json }) => ({ at, event: JSON.parse(json) as InboxEvent }));
    this.#sortedThrough = entries.at(-1)?.at ?? end;
    const passed = new Map<string, Position[]>();
    for (const { at, event } of parsed) {
      const conversation = this.#conversationOf(event);
      const { id } = conversation;
      if (at.n <= (this.claimedThrough.get(id) ?? 0)) continue;
      const { events } = this.#conversations.getOrInsertComputed(id, () => ({
        conversation,
        events: new Unclaimed(),
      }));
      events.add(at, event.wake);
      if (event.wake) this.onWaking(id);
      else this.#sweepAt(this.#isCrowded ? 0 : at.ms + QUIET_KEPT_MS);
      while (events.quiet > TURN_LIMITS.quietEvents)
        passed.getOrInsert(id, []).push(events.removeOldestQuiet());
    }
    if (this.#isCrowded) this.#sweepAt(0);
    this.#passOverSoon(passed);
  }

  #conversationOf(event: InboxEvent): Conversation {
    const { serverId, channelId } = { channelId: undefined, ...event };
    const thread = event.type === "notice" ? event.data?.threadId : "threadId" in event && event.threadId;
    const threadId = typeof thread === "string" ? thread : undefined;
    const server = serverId && this.context.store.storedServerId(serverId);
    const id = hash("sha256", JSON.stringify([this.#salt, server, channelId, threadId])).slice(0, 24);
    return { id, serverId, channelId, threadId };
  }

  get #isCrowded(): boolean {
    return this.#conversations.size > CROWDED.conversations || this.feed.shareUsed() > CROWDED.share;
  }

  #sweepAt(atMs: number): void {
    const pauseMs = SWEEP_AT_MOST_EVERY_MS[this.#isCrowded ? "crowded" : "otherwise"];
    this.#sweep.wake("", Math.max(atMs, this.#sweptAtMs + pauseMs, this.context.clock.nowMs()));
  }

  #passOverSoon(passed: Map<string, Position[]>): void {
    if (passed.size === 0) return;
    void this.context.store.change("retry", (change) => {
      change.canWait = change.freesSpace = true;
      for (const [id, events] of passed) this.passOver(change, id, events);
    });
  }

  /** One quiet event keeps all later ones from being trimmed, so in a crowded inbox the older half of them goes. */
  async #passOverOld(): Promise<void> {
    const { feed, context } = this;
    this.#sweptAtMs = context.clock.nowMs();
    const crowdedThrough = feed.shareUsed() > CROWDED.share ? (feed.acknowledged.n + feed.end.n) / 2 : 0;
    let surplus = this.#conversations.size - CROWDED.conversations;
    let effort = 0;
    for (const [id, { events }] of this.#conversations) {
      const passed: Position[] = [];
      const isSurplus = events.size === events.quiet && surplus-- > 0;
      for (let at = events.oldestQuiet; at; at = events.oldestQuiet) {
        if (!isSurplus && at.n > crowdedThrough && !this.isTooOld(at)) break;
        passed.push(events.removeOldestQuiet());
      }
      if (passed.length > 0) this.#passOverSoon(new Map([[id, passed]]));
      if (events.size === 0) this.#conversations.delete(id);
      else if (events.oldestQuiet) this.#sweepAt(events.oldestQuiet.ms + QUIET_KEPT_MS);
      if ((effort += 1 + passed.length) < PASSED_AT_ONCE) continue;
      effort = 0;
      await (context.store.whenRoom() ?? nextTurn(context.clock));
    }
    await this.#forgetOldCounts();
  }

  /** Most threads never wake again, so their counts would pile up. */
  async #forgetOldCounts(): Promise<void> {
    const { clock, store } = this.context;
    const beforeMs = clock.agoMs(COUNT_KEPT_MS);
    let surplus = this.omitted.size - MOST_CONVERSATIONS;
    const old = [...this.omitted.entries()].filter(([, { atMs }]) => surplus-- > 0 || atMs < beforeMs);
    while (old.length > 0) {
      const some = old.splice(-PASSED_AT_ONCE);
      await store.change("retry", (change) => {
        change.freesSpace = true;
        for (const [id, record] of some) if (this.omitted.get(id) === record) this.omitted.delete(change, id);
      });
    }
    if (this.omitted.size > 0) this.#sweepAt(clock.nowMs() + QUIET_KEPT_MS);
  }
}
