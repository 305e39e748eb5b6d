import assert from "node:assert";
import { textOf } from "../../contract/events.js";
import { LONG } from "../../util/long-text.js";
import { giveWay } from "../../util/steps.js";
import type { AgentContext } from "../../queue/agent-context.js";
import type { Change } from "../../queue/change.js";
import type { Lookups } from "../../queue/lookups.js";
import type { Chronicle } from "../chronicle/chronicle.js";
import type { DroppedNote } from "../chronicle/notes.js";
import { countMissed } from "../server-inbox.js";
import { ADDRESSED, AMBIENT, changeIn, DELETED, EDITED } from "../tags.js";
import type { Coalescing } from "./coalescing.js";
import { contentJsonOf, dedupeKeysOf, type Dedupe, type DedupeKeys } from "./dedupe.js";
import type { Delivery } from "./delivery.js";
import { echoAmong, type Echo, type Echoes } from "./echoes.js";
import { ACCEPTED, type IntakeResult, type Arrival, type Judge } from "./intake.js";
import { mayBeSummary } from "./occurrence.js";
import type { Refusals } from "./refusals.js";

interface TriageParts {
  echoes: Echoes;
  coalescing: Coalescing;
  delivery: Delivery;
  refusals: Refusals;
  chronicle: Chronicle;
}

type Counts = Record<"stored" | "repeats" | "withheld", number>;

/** A closed channel's talk is only counted. */
function isWithheld({ channel, occurrence: { lane, tags } }: Arrival): boolean {
  if (channel?.desired !== "closed") return false;
  return lane === "push" ? tags.includes(AMBIENT) : !tags.includes(ADDRESSED);
}

function echoOf({ from, occurrence, posts }: Arrival, hasReceipt: boolean): Echo {
  const { tags, content } = occurrence;
  if (hasReceipt || from.ownAuthors.wrote(occurrence)) return "own";
  // Someone's reaction to our post can quote it.
  return posts && !changeIn(tags) ? echoAmong(posts, textOf(content).trim()) : undefined;
}

/** Tells catch-up of a message that came live. */
function moveMark(change: Change, arrival: Arrival, { message }: DedupeKeys): void {
  const { from, channel, occurrence, connection } = arrival;
  if (channel && connection && message && !mayBeSummary(occurrence))
    from.gaps.heard(change, channel, connection, occurrence);
}

/** Decides what each arrival is: a stranger's, a repeat, our own echo, talk to count, a replacement, or news. */
export class Triage {
  constructor(
    private readonly context: AgentContext,
    private readonly parts: TriageParts,
  ) {}

  /** Loads what the store knows of these arrivals, and gives the way to judge them. Throws StoreUnavailable. */
  async prepare(lookups: Lookups, arrivals: Arrival[]): Promise<Judge> {
    const { echoes, coalescing } = this.parts;
    const contents = arrivals.map(contentJsonOf);
    // Writing a long message out, hashing it and storing it each hold the event loop.
    const long = contents.find(({ length }) => length > LONG);
    if (long) await giveWay(this.context.clock, long.length);
    const allKeys: DedupeKeys[] = [];
    const byServer = new Map<Dedupe, DedupeKeys[]>();
    const waits: Promise<unknown>[] = [];
    let lastHistory: Arrival["history"];
    for (const arrival of arrivals) {
      const { from, channel, connection, history, posts } = arrival;
      const inGap = channel !== undefined && from.gaps.isOpen(channel, connection);
      const keys = dedupeKeysOf(
        this.context.store.storedServerId(from.id),
        arrival,
        inGap,
        contents[allKeys.length],
      );
      allKeys.push(keys);
      byServer.getOrInsert(from.dedupe, []).push(keys);
      if (posts) waits.push(...this.#receiptsFor(arrival));
      if (history && history !== lastHistory) waits.push(echoes.learnAuthors(from, (lastHistory = history)));
    }
    for (const [dedupe, keys] of byServer) waits.push(dedupe.load(lookups, keys));
    await Promise.all([coalescing.load(lookups, allKeys), ...waits]);
    if (long) await giveWay(this.context.clock, long.length);
    const counts = { stored: 0, repeats: 0, withheld: 0 };
    let judged = 0;
    return (change, arrival) => {
      if (judged === 0) change.afterCommit(() => this.context.trace({ type: "inbox:took", ...counts }));
      const keys = allKeys[judged++];
      assert(keys, "Each arrival is judged once");
      return this.#judge(change, arrival, keys, counts);
    };
  }

  /** An echo can come before its post's receipt, and reworded. That is worth a short wait where it could wake. */
  #receiptsFor(arrival: Arrival): Promise<unknown>[] {
    if (arrival.from.ownAuthors.wrote(arrival.occurrence)) return [];
    const heard = textOf(arrival.occurrence.content).trim();
    const wouldWake = this.parts.delivery.wouldWake(arrival);
    return (arrival.posts ?? [])
      .filter((post) => wouldWake || post.hasWords(heard))
      .flatMap((post) => post.receipt(this.context.clock) ?? []);
  }

  #judge(change: Change, arrival: Arrival, keys: DedupeKeys, counts: Counts): IntakeResult {
    const { coalescing, delivery, refusals } = this.parts;
    const { from, channel, occurrence, connection } = arrival;
    const { dedupe } = from;
    const hasReceipt = keys.receipts.some(dedupe.has);
    from.ownAuthors.observe(change, occurrence, hasReceipt);
    if (!from.allowedAuthors.allows(occurrence)) {
      from.allowedAuthors.turnAway(occurrence);
      this.#noteDropped(change, arrival, "author");
      // While the inbox is full, the mark stays behind the messages that were refused.
      if (delivery.hasRoomFor(arrival)) moveMark(change, arrival, keys);
      return ACCEPTED;
    }
    const withheld = isWithheld(arrival);
    if (dedupe.isRepeat(keys, occurrence, withheld)) {
      counts.repeats++;
      return keys.subject ? { accepted: true, coalesce: coalescing.firstResult(keys.exact) } : ACCEPTED;
    }
    const echo = echoOf(arrival, hasReceipt);
    if (echo === "own" && occurrence.lane === "history") return ACCEPTED;
    if (connection && !withheld && !delivery.hasRoomFor(arrival))
      return refusals.refuse(from.id, "inbox-full", {
        channelId: channel?.id,
        messageId: occurrence.messageId,
      });

    if (withheld) dedupe.rememberWithheld(change, keys);
    else {
      dedupe.remember(change, keys, occurrence);
      moveMark(change, arrival, keys);
    }
    const deliver = (delivered: Arrival, onlyCounted: boolean) => {
      counts[onlyCounted ? "withheld" : "stored"]++;
      if (channel && !echo) from.botWakes.heard(change, channel, occurrence);
      if (!onlyCounted) return delivery.deliver(change, delivered, echo);
      this.#noteDropped(change, delivered, "closed");
      if (channel && !echo) countMissed(change, from, channel);
      return undefined;
    };
    if (!keys.subject) {
      deliver(arrival, withheld);
      return ACCEPTED;
    }
    const retracts = occurrence.coalesce?.retract;
    const coalesce = coalescing.apply(change, keys.subject, keys.exact, occurrence, {
      // What takes an unread event's place is stored even in a closed channel, or the message would be lost.
      deliver: (placed, replaces) => deliver({ ...arrival, occurrence: placed }, withheld && !replaces),
      withdraw: (placement) => {
        // An event without a message id goes by its own.
        if (retracts && occurrence.messageId === undefined)
          this.#noteDropped(change, arrival, "retracted", placement.id);
        return delivery.withdraw(change, arrival, placement);
      },
    });
    if (retracts) this.#noteDropped(change, arrival, "retracted");
    return { accepted: true, coalesce };
  }

  #noteDropped(
    change: Change,
    arrival: Arrival,
    reason: DroppedNote["reason"],
    messageId = arrival.occurrence.messageId,
  ): void {
    if (messageId === undefined) return;
    const { from, channel, occurrence } = arrival;
    const changed = changeIn(occurrence.tags);
    // Anyone may delete a message, as a moderator does. But a stranger's edit can't be of one that was let in.
    const hides =
      reason === "retracted" || changed === DELETED || (changed === EDITED && reason === "closed");
    const note = {
      type: "dropped",
      serverId: from.id,
      channelId: channel?.id,
      messageId,
      authorId: occurrence.author?.id,
      reason,
    } as const;
    this.parts.chronicle.addDropped(change, note, hides);
  }
}
