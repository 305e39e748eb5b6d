import type { AgentContext } from "../../queue/agent-context.js";
import { compare, earlier, type EventLog, type Milestone, type Position } from "../../queue/event-log.js";
import type { Feed } from "./feed.js";

// Redis serves nobody else during a trim.
const TRIMMED_AT_ONCE = 20_000;

const endOf = (ms: number): Position => ({ ms, n: Number.MAX_SAFE_INTEGER });

/** The end of a first part of the entries after `from`, through `last`. */
async function firstPart(log: EventLog, from: Milestone, last: Milestone): Promise<Milestone> {
  let end = last;
  for (let lowMs = from.ms; end.count - from.count > TRIMMED_AT_ONCE && lowMs < end.ms;) {
    const middleMs = Math.floor((lowMs + end.ms) / 2);
    const found = await log.lastThrough(endOf(middleMs));
    if (found) end = found.at;
    else lowMs = middleMs + 1;
  }
  return end;
}

/**
 * Drops what is old, and more while room is needed. In the agent's feed that is only what was
 * acknowledged. The reader's holds copies and may have no reader, so there it is anything.
 */
export async function trim({ store, clock, trace }: AgentContext, feed: Feed, keepMs: number): Promise<void> {
  const { audience, log } = feed;
  const furthest = audience === "agent" ? feed.acknowledged : feed.end;
  let ms = Math.max(clock.agoMs(keepMs), store.needsRoom ? feed.acknowledged.ms : 0);
  while (compare(feed.trimmed, furthest) < 0) {
    const last = (await log.lastThrough(earlier(endOf(ms), furthest)))?.at;
    if (last) {
      const through = await firstPart(log, feed.trimmed, last);
      trace({ type: "inbox:trimmed", audience, count: through.count - feed.trimmed.count });
      const { status } = await store.change("retry", (change) => feed.trimThrough(change, through));
      if (status !== "stored") return;
      if (through !== last) continue;
    }
    if (feed.shareUsed(feed.trimmed) <= 1 || ms >= furthest.ms) return;
    ms = Math.ceil((ms + furthest.ms) / 2);
  }
}

/** No event that the feed keeps, and no recent backscroll, has a blob that was last used before this time. */
export async function blobsNeededFromMs(
  { clock }: AgentContext,
  feed: Feed,
  keepMs: number,
): Promise<number> {
  const { trimmed } = feed;
  const oldest = await feed.log.firstAfter(trimmed);
  const agedMs = clock.agoMs(keepMs);
  // A blob is put a moment before its event is appended.
  return Math.max(trimmed.ms, Math.min(agedMs, oldest?.at.ms ?? agedMs)) - 60_000;
}
