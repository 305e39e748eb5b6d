import { textOf } from "../../contract/events.js";
import type { AgentContext } from "../../queue/agent-context.js";
import type { Batch } from "../../queue/batch.js";
import type { SeenSet } from "../../queue/seen-set.js";
import { ACCEPTED, type Arrival, type Verdict } from "./arrival.js";
import { subjectKey, type Coalescing, type Records } from "./coalescing.js";
import { addQuestions, fingerprintOf, isRepeat, keysToRemember, type Fingerprint } from "./dedupe.js";
import type { Delivery } from "./delivery.js";
import { echoAmong, type Echo } from "./echoes.js";
import type { Sorting } from "./intake.js";
import type { Refusals } from "./refusals.js";
import { ADDRESSED, AMBIENT, changeIn, FROM_SELF } from "../tags.js";

interface Known {
  seen: Set<string>;
  records: Records;
  tally: { stored: number; repeats: number; withheld: number };
}

/** A closed channel's talk is only counted. */
function isWithheld({ channel, occurrence: { lane, tags } }: Arrival): boolean {
  if (channel?.desired !== "closed") return false;
  return lane === "push" ? tags.includes(AMBIENT) : !tags.includes(ADDRESSED);
}

function echoOf({ occurrence, posts }: Arrival, { message }: Fingerprint, seen: Set<string>): Echo {
  const { tags, messageId, content } = occurrence;
  if (tags.includes(FROM_SELF) || (message && seen.has(message.own))) return "own";
  // Someone's reaction to our post carries that post's id.
  return posts && !changeIn(tags) ? echoAmong(posts, messageId, textOf(content).trim()) : undefined;
}

/** Decides what each arrival is: a repeat, our own echo, talk to count, a replacement, or news. */
export class Sorter {
  /** What the last batch knew and added, which the store may not show yet. */
  #lastSeen = new Set<string>();

  constructor(
    private readonly context: AgentContext,
    private readonly seen: SeenSet,
    private readonly coalescing: Coalescing,
    private readonly delivery: Delivery,
    private readonly refusals: Refusals,
  ) {}

  /** Throws StoreUnavailable. */
  async prepare(arrivals: Arrival[]): Promise<Sorting> {
    const prints = new Map<Arrival, Fingerprint>();
    const questions: string[] = [];
    const recordKeys: string[] = [];
    const receipts: Promise<unknown>[] = [];
    for (const arrival of arrivals) {
      const { from, channel, occurrence } = arrival;
      const print = this.#fingerprint(arrival);
      prints.set(arrival, print);
      addQuestions(questions, print, occurrence, channel?.desired === "closed");
      if (occurrence.coalesce)
        recordKeys.push(print.exact, subjectKey(from.id, channel?.id, occurrence.coalesce));
      if (arrival.posts) receipts.push(...this.#receiptsFor(arrival));
    }
    const [answers, records] = await Promise.all([
      this.seen.has(questions),
      this.coalescing.lookUp(recordKeys),
      Promise.all(receipts),
    ]);
    const seen = new Set(questions.filter((key, index) => answers[index] || this.#lastSeen.has(key)));
    this.#lastSeen = seen;
    const known = { seen, records, tally: { stored: 0, repeats: 0, withheld: 0 } };
    return {
      sort: (batch, arrival) =>
        this.#sort(batch, arrival, prints.get(arrival) ?? this.#fingerprint(arrival), known),
      landed: () => arrivals.length > 0 && this.context.trace({ type: "inbox:took", ...known.tally }),
    };
  }

  #fingerprint({ from, channel, occurrence, connection }: Arrival): Fingerprint {
    const inGap = channel !== undefined && from.gaps.isOpen(channel, connection);
    return fingerprintOf(from.id, channel?.id, occurrence, inGap);
  }

  /** An echo can come before its receipt, and reworded. It is worth a short wait where that could wake. */
  #receiptsFor(arrival: Arrival): Promise<unknown>[] {
    if (arrival.occurrence.tags.includes(FROM_SELF)) return [];
    const heard = textOf(arrival.occurrence.content).trim();
    const wouldWake = this.delivery.wouldWake(arrival);
    return (arrival.posts ?? [])
      .filter((post) => wouldWake || post.hasWords(heard))
      .flatMap((post) => post.receipt(this.context.clock) ?? []);
  }

  #sort(batch: Batch, arrival: Arrival, print: Fingerprint, { seen, records, tally }: Known): Verdict {
    const { from, channel, occurrence, connection } = arrival;
    const { coalesce } = occurrence;
    const withheld = isWithheld(arrival);
    if (isRepeat(print, occurrence, seen) || (withheld && seen.has(print.withheld))) {
      tally.repeats++;
      return coalesce
        ? { accepted: true, coalesce: this.coalescing.receiptOf(records, print.exact) }
        : ACCEPTED;
    }
    const echo = echoOf(arrival, print, seen);
    if (echo === "own" && occurrence.lane === "history") return ACCEPTED;
    if (connection && !withheld && !this.delivery.hasRoomFor(arrival))
      return this.refusals.refuse(from.id, "inbox-full");

    const live = channel && connection && print.message && !withheld;
    const marked = live ? from.gaps.heard(channel, connection, occurrence) : false;
    for (const key of withheld ? [print.withheld] : keysToRemember(print, marked)) {
      seen.add(key);
      this.seen.add(batch, key);
    }
    const deliver = () => {
      tally[withheld ? "withheld" : "stored"]++;
      if (!withheld) return this.delivery.place(batch, arrival, echo);
      if (channel && !echo) from.countMissed(channel);
      return undefined;
    };
    if (!coalesce) {
      deliver();
      return ACCEPTED;
    }
    const receipt = this.coalescing.apply(batch, records, {
      subjectKey: subjectKey(from.id, channel?.id, coalesce),
      receiptKey: print.exact,
      occurrence,
      withdraw: (placement) => this.delivery.withdraw(batch, arrival, placement),
      deliver,
    });
    return { accepted: true, coalesce: receipt };
  }
}
