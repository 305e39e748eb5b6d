import { z } from "zod";
import type { Channel, ServerChannels } from "../../lifecycle/channel.js";
import type { Table } from "../../queue/table.js";
import type { Connection } from "../../reach/link.js";
import type { Heard } from "../intake/location.js";
import type { Occurrence } from "../intake/occurrence.js";
import type { Change } from "../../queue/change.js";

const CLOCK_SLACK_MS = 60_000;
// Well inside the dedupe window, which is all that keeps what came since from coming twice.
const RETRY_FAILED_FOR_MS = 3_600_000;
const POST_SETTLES_MS = 30_000;
// A message that is dated earlier than this was late, and says nothing of its platform's clock.
const MOST_CLOCK_LAG_MS = 3_600_000;

/** The last message stored before any gap; without an id, the time when the channel was first open. */
const markSchema = z.object({ messageId: z.string().optional(), atMs: z.number() });
type Mark = z.infer<typeof markSchema>;

/** Stored ahead of a first open, in case that open's own is never stored. It counts only after a restart. */
class ReservedMark {
  constructor(readonly atMs: number) {}
}

export const MARKS = {
  state: "marks",
  name: "catch-up marks",
  schema: markSchema,
  loses: "the messages written while this host was away",
};

/** The part of a channel's history, oldest first, that came after its mark. */
export function newerThan({ messageId, atMs }: Mark, history: Heard[]): Heard[] {
  // Where a platform keeps whole seconds, what was said just after the first open is dated before it.
  if (messageId === undefined && history.every(({ occurrence: { sentAtMs = 0 } }) => sentAtMs % 1000 === 0))
    atMs -= 999;
  const marked = history.findLastIndex(({ occurrence }) => occurrence.messageId === messageId);
  // By id and by time: an edit that has no tag leaves an old id in the mark.
  const sinceMs = marked === -1 ? atMs : atMs - CLOCK_SLACK_MS;
  return history.slice(marked + 1).filter(({ occurrence: { sentAtMs = Infinity } }) => sentAtMs > sinceMs);
}

/** A channel on one connection. */
interface GapState {
  connection: Connection;
  filled: boolean;
  failedAtMs?: number;
  /** The newest message that came live while the gap was open. */
  live?: Mark;
  liveCount?: number;
}

/** Where each open channel's gap would start. A mark moves only while its connection has missed nothing. */
export class Gaps {
  readonly #states = new Map<Channel, GapState>();
  readonly #lastPosts = new Map<Channel, { messageId: string; atMs: number }>();
  readonly #failed = new Set<Channel>();
  /** Channels whose history is on its way to the store, behind messages that came live. */
  readonly #filling = new Map<Channel, symbol>();
  /** The most that the platform's clock can be behind ours: the least age of any message when it came. */
  #clockLagMs?: number;

  constructor(
    private readonly server: ServerChannels,
    private readonly marks: Table<Mark>,
  ) {
    server.link.on("drop", () => this.#lastPosts.clear());
    // A channel can also open or close because its default changed.
    server.link.on("up", () => this.#reviewAll());
    server.link.on("settings", () => this.#reviewAll());
  }

  markOf(channel: Channel): Mark | undefined {
    const mark = this.marks.get(channel.id);
    return mark instanceof ReservedMark ? undefined : mark;
  }

  /**
   * The mark to hold a history against. If the machine's clock has been put back since, and the platform agrees with
   * it, then the mark's time was too late, and would hide the gap.
   */
  markAgainst(channel: Channel, history: Heard[]): Mark | undefined {
    const mark = this.markOf(channel);
    const { jumpMs } = this.server.context.clock.time;
    const latestMs = this.#nowMs + jumpMs + CLOCK_SLACK_MS;
    if (!mark || jumpMs >= 0 || mark.atMs <= latestMs) return mark;
    const agrees = history.every(({ occurrence: { sentAtMs = 0 } }) => sentAtMs <= latestMs);
    return agrees ? { ...mark, atMs: mark.atMs + jumpMs } : mark;
  }

  /** Whether history may yet be fetched for a time that includes now. */
  isOpen(channel: Channel, connection: Connection | undefined): boolean {
    const state = this.#states.get(channel);
    const filled = state?.filled && state.connection === connection && channel.observed === "open";
    return (!filled || this.#filling.has(channel)) && this.markOf(channel) !== undefined;
  }

  /** How many messages have come live on the present connection while the gap was open. */
  heardDuringGap(channel: Channel): number {
    const state = this.#states.get(channel);
    return state?.connection === this.server.link.connection ? (state?.liveCount ?? 0) : 0;
  }

  /** A message was stored as it came. */
  heard(change: Change, channel: Channel, connection: Connection, message: Occurrence): void {
    this.#noteClockLag(message);
    if (!this.markOf(channel)) return;
    const state = this.#on(channel, connection);
    // A second registration is followed by another open, and may come after a break on the server's side.
    if (channel.observed !== "open" && connection === this.server.link.connection) state.filled = false;
    if (state.filled && !this.#filling.has(channel))
      return this.#move(change, channel, this.#markAt(message));
    state.live = this.#markAt(message);
    state.liveCount = (state.liveCount ?? 0) + 1;
  }

  posted(channel: Channel, messageId: string): void {
    if (this.markOf(channel)) this.#lastPosts.set(channel, { messageId, atMs: this.#nowMs });
  }

  /** Call in a change that is stored before the channel's open leaves. */
  reserve(change: Change, channel: Channel): void {
    if (this.marks.get(channel.id) || !this.#needsMark(channel) || !this.server.hasLifecycle) return;
    this.marks.set(change, channel.id, new ReservedMark(this.#markNow().atMs));
  }

  /** Whether it would start from our clock, with nothing known of the platform's. */
  wouldGuessMark(channel: Channel): boolean {
    return this.#clockLagMs === undefined && this.#needsMark(channel) && !this.markOf(channel);
  }

  /** A channel that has had no message yet can have a gap too. `before`: the end of its history, if that was fetched. */
  opened(change: Change, channel: Channel, before?: Heard[]): void {
    if (!this.#needsMark(channel)) this.#forget(change, channel);
    else if (!this.markOf(channel))
      this.marks.set(change, channel.id, before ? this.#markAfter(before) : this.#markNow());
  }

  /** Keeps live messages from moving the mark until the result is called, with the last of this history. */
  beginFilling(channel: Channel): () => void {
    const turn = Symbol();
    this.#filling.set(channel, turn);
    return () => {
      if (this.#filling.get(channel) === turn) this.#filling.delete(channel);
    };
  }

  /** Fits a channel's mark to what is wanted of it now. */
  review(change: Change, channel: Channel): void {
    const { connection } = this.server.link;
    if (channel.desired === "closed" || channel.removedBy === "operator")
      return this.#forget(change, channel);
    if (channel.listed) this.reserve(change, channel);
    // A channel that is reopened before its server has closed it gets no new open, so it gets its mark here.
    if (!connection || channel.observed !== "open" || this.markOf(channel)) return;
    this.opened(change, channel);
    this.filled(change, channel, connection);
  }

  /** The channel is open on this connection, and all that could be fetched is in the same change. */
  filled(change: Change, channel: Channel, connection: Connection, newest?: Occurrence): void {
    if (!this.markOf(channel)) return;
    const state = this.#on(channel, connection);
    if (newest) this.#move(change, channel, this.#markAt(newest));
    if (state.live) this.#move(change, channel, state.live);
    this.#states.set(channel, { connection, filled: true });
    this.#failed.delete(channel);
  }

  /** The mark stays, so that a reconnect soon after can still fill the gap. */
  failed(channel: Channel, connection: Connection): void {
    Object.assign(this.#on(channel, connection), { filled: false, failedAtMs: this.#nowMs });
    this.#failed.add(channel);
  }

  #needsMark({ desired, removedBy }: Channel): boolean {
    return desired !== "closed" && removedBy !== "operator" && this.server.link.settings.catchUp > 0;
  }

  #forget(change: Change, channel: Channel): void {
    if (this.marks.get(channel.id)) this.marks.delete(change, channel.id);
    this.#states.delete(channel);
    this.#failed.delete(channel);
  }

  /** Moves marks past our own posts and past failed fetches, before the dedupe keys that cover those expire. */
  upkeep(change: Change): void {
    const { connection } = this.server.link;
    if (!connection) return;
    for (const [channel, { messageId, atMs }] of this.#lastPosts) {
      if (this.#nowMs - atMs < POST_SETTLES_MS) continue;
      this.#lastPosts.delete(channel);
      const mark = this.markOf(channel);
      if (mark && !this.isOpen(channel, connection))
        this.marks.set(change, channel.id, { ...mark, messageId });
    }
    for (const channel of this.#failed) {
      const { failedAtMs } = this.#on(channel, connection);
      if (failedAtMs === undefined) this.#failed.delete(channel);
      else if (this.#nowMs - failedAtMs > RETRY_FAILED_FOR_MS) this.filled(change, channel, connection);
    }
  }

  get #nowMs(): number {
    return this.server.context.clock.nowMs();
  }

  get #calendarMs(): number {
    return this.server.context.clock.calendarMs();
  }

  #on(channel: Channel, connection: Connection): GapState {
    let state = this.#states.get(channel);
    if (state?.connection !== connection) this.#states.set(channel, (state = { connection, filled: false }));
    return state;
  }

  #noteClockLag({ sentAtMs = -Infinity }: Occurrence): void {
    const ageMs = Math.max(0, this.#calendarMs - sentAtMs);
    if (ageMs < (this.#clockLagMs ?? MOST_CLOCK_LAG_MS)) this.#clockLagMs = ageMs;
  }

  /** By the platform's clock, which dates its history. What is said in this very millisecond comes after the mark. */
  #markNow(): Mark {
    return { atMs: this.#calendarMs - (this.#clockLagMs ?? 0) - 1 };
  }

  /** A short history may leave out older talk, such as replies in threads, so the mark goes back only so far. */
  #markAfter(history: Heard[]): Mark {
    const last = history.at(-1)?.occurrence;
    const { messageId, atMs = 0 } = last ? this.#markAt(last) : {};
    return { messageId, atMs: Math.max(atMs, this.#calendarMs - MOST_CLOCK_LAG_MS) };
  }

  /** A time far in the future would hide every later message. */
  #markAt({ messageId, sentAtMs }: Occurrence): Mark {
    const nowMs = this.#calendarMs;
    return {
      messageId,
      atMs: sentAtMs === undefined || sentAtMs > nowMs + CLOCK_SLACK_MS ? nowMs : sentAtMs,
    };
  }

  #move(change: Change, channel: Channel, to: Mark): void {
    const mark = this.markOf(channel);
    if (mark?.messageId !== undefined && to.atMs < mark.atMs) return;
    this.marks.set(change, channel.id, to);
    this.#lastPosts.delete(channel);
  }

  #reviewAll(): void {
    const { context, catalogue, inbound } = this.server;
    const review = (channel: Channel) => context.store.changeSoon((change) => this.review(change, channel));
    void inbound.map([...catalogue.all()], review);
  }
}
