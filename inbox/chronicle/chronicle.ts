import type { Where } from "../../contract/channel-state.js";
import type { Audience, InboxEvent, NewEvent } from "../../contract/events.js";
import type { AgentStore } from "../../queue/agent-store.js";
import type { Change } from "../../queue/change.js";
import { DAY_MS, dayOf, type DayIndex } from "../../queue/day-index.js";
import type { Position } from "../../queue/event-log.js";
import type { AgentSettings } from "../attention/settings.js";
import { blobIdsIn } from "../content.js";
import type { Feed } from "../feed/feed.js";
import { changeIn, DELETED, EDITED } from "../tags.js";
import {
  noteSchema,
  type BackscrolledNote,
  type DroppedNote,
  type Note,
  type PostNote,
  type TurnNote,
} from "./notes.js";
import {
  channelKey,
  eventRef,
  isFrom,
  noteRef,
  refIn,
  startOf,
  TOPICS,
  type Ref,
  type Role,
} from "./refs.js";

/** Anyone can send messages that are dropped, so their notes mustn't fill the store. */
const MOST_DROPPED_A_DAY = 200_000;
const MOST_KEYS_AT_HAND = 1000;
const PRUNED_AT_ONCE = 1000;

export const CHRONICLE = {
  state: "chronicle",
  name: "chronicle",
  schema: noteSchema,
  loses: "the history of what was heard and said",
};

/** Is told of each entry once it is committed. */
export interface Watcher {
  heard(eventId: string, event: NewEvent): void;
  turnEnded(note: TurnNote, eventIds: string[]): void;
  postEnded(note: PostNote): void;
}

function roleOf(event: NewEvent): Role {
  if (event.type !== "message" && event.type !== "event") return "other";
  const changed = changeIn(event.tags);
  if (changed === DELETED) return "gone";
  return changed === undefined || changed === EDITED ? "said" : "other";
}

/** A catch-up summary borrows the id of the last message that it covers, and doesn't replace that message. */
export function isVersion(event: NewEvent<"message">): boolean {
  const role = roleOf(event);
  return (
    role === "gone" || (role === "said" && event.origin?.catchup !== true && event.origin?.missed !== true)
  );
}

/** The earlier events that this one wakes the agent for. */
function standsFor(event: NewEvent): unknown[] {
  if (event.type === "backlog") return event.messages.map(({ id }) => id);
  if (event.type !== "notice") return [];
  const { lastEventId, eventId, replyTo } = event.data ?? {};
  return [lastEventId ?? eventId ?? replyTo];
}

/**
 * What was heard, dropped, taken and said, indexed by topic. Events stay in their feeds, and the rest are notes.
 * Each entry is written in the change that makes it true.
 */
export class Chronicle {
  watcher?: Watcher;
  #lastNote = { ms: 0, serial: 0 };
  #lastEvent: Position;
  /** By channel id, to spare a hash for each message. */
  readonly #keys = new Map<string | undefined, { serverId: string; key: string }>();
  #dropped = { day: 0, count: 0 };
  #postsPrunedToMs = 0;

  constructor(
    private readonly store: AgentStore,
    readonly index: DayIndex<Note>,
    readonly feeds: Record<Audience, Feed>,
    private readonly settings: AgentSettings,
  ) {
    this.#lastEvent = feeds.agent.end;
  }

  /** Nothing older is shown, even if it is still stored. */
  get keptFromMs(): number {
    return this.store.clock.agoMs(this.settings.retentionMs);
  }

  keyOf({ serverId = "", channelId }: Where): string {
    const known = this.#keys.get(channelId);
    if (known?.serverId === serverId) return known.key;
    const key = channelKey(this.store.storedServerId(serverId), channelId);
    if (this.#keys.size >= MOST_KEYS_AT_HAND) this.#keys.clear();
    this.#keys.set(channelId, { serverId, key });
    return key;
  }

  refOf(event: InboxEvent): Ref | undefined {
    // A backlog's messages have the ids of the reader's events, and no `audience`.
    const audience = this.feeds.reader.positionOf(event.id) ? "reader" : "agent";
    const at = this.feeds[audience].positionOf(event.id);
    return at && eventRef(at, audience, roleOf(event));
  }

  /** For an event as it is appended. */
  addNewEvent(change: Change, audience: Audience, at: Position, event: NewEvent): void {
    if (audience === "agent") this.#lastEvent = at;
    this.addEvent(change, audience, at, event);
    const { watcher } = this;
    if (watcher) change.afterCommit(() => watcher.heard(this.feeds[audience].idOf(at), event));
  }

  /** Adding one again changes nothing. */
  addEvent(change: Change, audience: Audience, at: Position, event: NewEvent): void {
    if (event.serverId === undefined || (audience === "reader" && event.type !== "message")) return;
    const role = roleOf(event);
    const topics = this.#topicsAt(event, role);
    if (event.type === "message" && event.messageId !== undefined)
      topics.push(TOPICS[isVersion(event) ? "versions" : "mentions"](event.messageId, this.keyOf(event)));
    else if (event.type === "event" && typeof event.origin?.messageId === "string")
      topics.push(TOPICS.mentions(event.origin.messageId, this.keyOf(event)));
    for (const id of standsFor(event)) if (typeof id === "string") topics.push(TOPICS.event(id));
    for (const id of blobIdsIn(event)) topics.push(TOPICS.blob(id));
    this.#add(change, at.ms, topics, eventRef(at, audience, role));
  }

  /** `hides`: it deletes or rewrites the message with its id, whose earlier words then mustn't be shown. */
  addDropped(change: Change, note: DroppedNote, hides = false): void {
    const day = dayOf(this.store.clock.nowMs());
    if (day !== this.#dropped.day) this.#dropped = { day, count: 0 };
    if (!hides && (this.store.needsRoom || ++this.#dropped.count > MOST_DROPPED_A_DAY)) return;
    const topic = TOPICS[hides ? "versions" : "mentions"](note.messageId, this.keyOf(note));
    this.#addNote(change, note, hides ? "gone" : "other", [topic]);
  }

  addBackscrolled(change: Change, note: BackscrolledNote, blobId: string): void {
    this.#addNote(change, note, "other", [TOPICS.blob(blobId)]);
  }

  /** `wasInDoubt`: its last end was `unconfirmed`. Gives the way to find it again. */
  addPost(change: Change, note: PostNote, wasInDoubt: boolean): Ref {
    const { state, requestId, messageId, replyTo, turnId } = note;
    const role = state === "posted" || state === "unconfirmed" ? "said" : "other";
    const topics = this.#topicsAt(note, role);
    if (role !== "said") topics.push(TOPICS.unposted);
    if (state === "posted" && messageId !== undefined)
      topics.push(TOPICS.versions(messageId, this.keyOf(note)));
    if (state === "unconfirmed" || wasInDoubt) topics.push(TOPICS.doubt(requestId));
    if (replyTo !== undefined) topics.push(TOPICS.event(replyTo));
    if (turnId !== undefined) topics.push(TOPICS.turn(turnId));
    if (this.watcher) change.afterCommit(() => this.watcher?.postEnded(note));
    return this.#addNote(change, note, role, topics);
  }

  /** `eventIds`: those of its work. */
  addTurn(change: Change, note: TurnNote, eventIds: string[]): void {
    const isEnd = note.turnId !== undefined && note.phase !== "started";
    const topics = isEnd ? [TOPICS.turn(note.turnId ?? "")] : eventIds.map(TOPICS.event);
    this.#addNote(change, note, "other", [...topics, ...this.#topicsAt(note, "other")]);
    if (isEnd && this.watcher) change.afterCommit(() => this.watcher?.turnEnded(note, eventIds));
  }

  /** Drops the days that are past keeping. While room is needed, that is all before the first unhandled event. */
  async prune(): Promise<void> {
    const { agent } = this.feeds;
    const neededFromMs = agent.lag > 0 ? agent.acknowledged.ms : this.store.clock.nowMs() + DAY_MS;
    await this.index.dropBefore(dayOf(Math.max(this.keptFromMs, this.store.needsRoom ? neededFromMs : 0)));
    await this.#prunePosts(this.keptFromMs);
  }

  /** Posts' notes are the only ones with words, so they don't wait for the rest of their day. */
  async #prunePosts(beforeMs: number): Promise<void> {
    const day = dayOf(beforeMs);
    if (!this.index.days.includes(day)) return;
    for (const topic of [TOPICS.all, TOPICS.unposted]) {
      const from = `${topic} ${startOf(this.#postsPrunedToMs)}`;
      for (let below: string | undefined = `${topic} ${startOf(beforeMs)}`; below;) {
        const [members = []]: string[][] = await this.index.read(day, [{ from, below }], PRUNED_AT_ONCE);
        const posts = members.map(refIn).filter((ref) => isFrom(ref, "note"));
        if (posts.length > 0) await this.index.deleteRecords(day, posts);
        below = members[PRUNED_AT_ONCE - 1];
      }
    }
    this.#postsPrunedToMs = beforeMs;
  }

  #topicsAt(where: Where, role: Role): string[] {
    const channel = this.keyOf(where);
    const topics = [TOPICS.channel(channel)];
    if (where.threadId !== undefined) topics.push(TOPICS.thread(channel, where.threadId));
    if (role === "said") topics.push(TOPICS.all);
    return topics;
  }

  #addNote(change: Change, note: Note, role: Role, topics: string[]): Ref {
    const ms = Math.max(this.store.clock.nowMs(), this.#lastEvent.ms);
    const serial = ms === this.#lastNote.ms ? this.#lastNote.serial + 1 : 0;
    this.#lastNote = { ms, serial };
    const ref = noteRef({ ms, n: this.#lastEvent.n }, serial, role);
    this.index.put(change, dayOf(ms), ref, note);
    this.#add(change, ms, topics, ref);
    return ref;
  }

  #add(change: Change, ms: number, topics: string[], ref: Ref): void {
    this.index.add(change, dayOf(ms), topics, ` ${ref}`);
  }
}
