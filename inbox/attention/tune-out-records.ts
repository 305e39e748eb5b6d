import { z } from "zod";
import { isoTime } from "../../util/clock.js";
import { messageEvent, type MessageEvent, type TuneOutEnd } from "../../contract/events.js";
import type { TuneOutView } from "../../contract/wording/inbox.js";
import type { Channel } from "../../lifecycle/channel.js";
import { decisionSchema } from "../../lifecycle/records.js";
import type { Archive } from "../../queue/archive.js";
import type { Change } from "../../queue/change.js";
import type { Table } from "../../queue/table.js";
import { A_CENTURY_MS } from "../state.js";

const MOST_BACKLOG_CHARS = 16 << 20;
const READ_AT_ONCE = 25;

export const DEFAULT_TERMS = { cadenceSeconds: 1800, backlogCap: 200, maxWakes: 5 };

/** What callers have asked of a tune-out. */
const termsSchema = z.object({
  sinceMs: z.number(),
  untilMs: z.number().optional(),
  cadenceSeconds: z.number().positive(),
  backlogCap: z.int().min(0),
  maxWakes: z.int().min(0),
  /** The decision to return to; without one, the channel's default. */
  earlier: decisionSchema.optional(),
  ending: z.object({ reason: z.enum(["cancelled", "reader"]), note: z.string().optional() }).optional(),
});
export type TuneOutTerms = z.infer<typeof termsSchema>;

/** What has come in during a tune-out. */
const tallySchema = z.object({
  /** Each held message has a number, its seat. The backlog has those from `first` up to `next`, less any withdrawn. */
  first: z.int(),
  next: z.int(),
  held: z.int(),
  wakes: z.int(),
  /** What the reader hasn't been woken for, and when it will be. */
  news: z.object({ count: z.int(), dueAtMs: z.number() }).optional(),
  toAcknowledge: z.array(z.string()),
  /** When the oldest of those came. */
  toAcknowledgeSinceMs: z.number().optional(),
});
export type Tally = z.infer<typeof tallySchema>;

const NOTHING_YET: Tally = { first: 0, next: 0, held: 0, wakes: 0, toAcknowledge: [] };

const HELD = "the messages held during tune-outs";
export const TERMS = {
  state: "tune-outs",
  name: "tune-outs",
  schema: termsSchema,
  loses: "when each ends, and what follows it",
};
export const TALLIES = {
  state: "tune-out-tallies",
  name: "tune-out tallies",
  schema: tallySchema,
  loses: HELD,
};
export const BACKLOGS = {
  state: "backlogs",
  name: "tune-out backlogs",
  schema: messageEvent,
  shelves: ["held"] as const,
  keepMs: A_CENTURY_MS,
  loses: HELD,
};

export function reasonToEnd(terms: TuneOutTerms, tally: Tally, nowMs: number): TuneOutEnd | undefined {
  if (terms.ending) return terms.ending.reason;
  if (tally.wakes > terms.maxWakes) return "addressed";
  return (terms.untilMs ?? Infinity) <= nowMs ? "expired" : undefined;
}

const seatKey = (channel: Channel, seat: number) => `${seat}:${channel.id}`;

/** One server's stored tune-outs. */
export class TuneOutRecords {
  constructor(
    readonly terms: Table<TuneOutTerms>,
    readonly tallies: Table<Tally>,
    private readonly backlogs: Archive<MessageEvent, "held">,
  ) {}

  /** A tuned-out channel has terms, even if an operator deleted ours. */
  termsOf(channel: Channel): TuneOutTerms {
    return this.terms.get(channel.id) ?? { sinceMs: channel.decision?.atMs ?? 0, ...DEFAULT_TERMS };
  }

  tallyOf(channel: Channel): Tally {
    return this.tallies.get(channel.id) ?? NOTHING_YET;
  }

  viewOf(channel: Channel): TuneOutView {
    const { sinceMs, untilMs, cadenceSeconds, backlogCap, maxWakes } = this.termsOf(channel);
    const { wakes, held } = this.tallyOf(channel);
    const until = untilMs === undefined ? undefined : isoTime(untilMs);
    return { since: isoTime(sinceMs), until, cadenceSeconds, backlogCap, maxWakes, wakes, held };
  }

  /** Puts a message in the next seat, drops what no longer fits, and gives the tally to store. */
  seat(change: Change, channel: Channel, message: MessageEvent): Tally {
    const tally = this.tallyOf(channel);
    const next = tally.next + 1;
    const first = Math.max(tally.first, next - this.termsOf(channel).backlogCap);
    this.backlogs.put(change, seatKey(channel, tally.next), message, "held");
    this.unseat(change, channel, tally.first, first);
    return { ...tally, first, next, held: tally.held + 1 };
  }

  /** Gives the newest seat back, so that replacing one message again and again pushes no others out. */
  withdraw(change: Change, channel: Channel, seat: number): void {
    const tally = this.tallyOf(channel);
    const next = seat === tally.next - 1 && seat >= tally.first ? seat : tally.next;
    const news = tally.news && { ...tally.news, count: Math.max(0, tally.news.count - 1) };
    this.unseat(change, channel, seat, seat + 1);
    this.tallies.set(change, channel.id, { ...tally, next, news, held: tally.held - 1 });
  }

  unseat(change: Change, channel: Channel, first: number, end: number): void {
    for (let seat = first; seat < end; seat++) this.backlogs.delete(change, seatKey(channel, seat), "held");
  }

  /** The newest messages that fit one event, oldest first. Throws StoreUnavailable or UnreadableState. */
  async backlog(channel: Channel): Promise<MessageEvent[]> {
    const tally = this.tallyOf(channel);
    const first = Math.max(tally.first, tally.next - this.termsOf(channel).backlogCap);
    const messages: MessageEvent[] = [];
    let chars = 0;
    for (let end = tally.next; end > first && chars < MOST_BACKLOG_CHARS; end -= READ_AT_ONCE) {
      const reads = Array.from({ length: Math.min(READ_AT_ONCE, end - first) }, (_, back) =>
        this.backlogs.get(seatKey(channel, end - 1 - back)),
      );
      for (const message of await Promise.all(reads)) {
        if (!message || chars >= MOST_BACKLOG_CHARS) continue;
        chars += JSON.stringify(message).length;
        messages.push(message);
      }
    }
    return messages.reverse();
  }
}
