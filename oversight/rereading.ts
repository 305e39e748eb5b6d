// What the agent reads again obeys all that has happened since: deletions, edits and the operator's rules.
import type { Audience, InboxEvent } from "../contract/events.js";
import type { BackscrolledNote } from "../inbox/chronicle/notes.js";
import { ChronicleReader, type Item } from "../inbox/chronicle/reader.js";
import { hasRole, msOf, TOPICS, type Ref } from "../inbox/chronicle/refs.js";
import { blobIdsIn } from "../inbox/content.js";
import type { Inbox } from "../inbox/inbox.js";
import type { Channels } from "../lifecycle/channels.js";
import { asTheyReadNow, isSaid, type Said } from "./versions.js";

/** The newest usually settles it. */
const ENTRIES_AT_ONCE = 20;
/** Keeps the place of a backlog's message, so that pointers to the others stay right. */
const LEFT_OUT = { type: "message", leftOut: true, content: [] } as const;

interface Sources {
  channels: Channels;
  inbox: Inbox;
}

/** By the operator's rules as they are now. */
export function isAllowed({ channels, inbox }: Sources, item: Item): boolean {
  if (item.serverId === undefined) return true;
  const server = channels.server(item.serverId);
  if (!server) return false;
  if ((item.type === "message" || item.type === "event") && !inbox.allowsAuthorOf(item)) return false;
  return !("channelId" in item) || item.channelId === undefined || server.allows(item.channelId);
}

/** Each with its latest words. Undefined for one that was deleted, or is too old for that to be known. */
async function updated({ chronicle }: Inbox, events: InboxEvent[]): Promise<(InboxEvent | undefined)[]> {
  const said = events.flatMap((event): [Ref, Said][] => {
    const ref = chronicle.refOf(event);
    return ref !== undefined && hasRole(ref, "said") && isSaid(event) ? [[ref, event]] : [];
  });
  const now = await asTheyReadNow(new ChronicleReader(chronicle), said, "each");
  const latest = new Map<Item, unknown>(
    said.map(([ref, event], index) => [event, msOf(ref) < chronicle.keptFromMs ? undefined : now[index]]),
  );
  return events.map((event) => (latest.has(event) ? (latest.get(event) as InboxEvent | undefined) : event));
}

/**
 * An event as `audience` may read it now, if at all. Until they have acknowledged it, deletions and edits don't
 * apply: their inbox still gives it, perhaps cut short with a pointer to the rest. Throws StoreUnavailable.
 */
export async function reread(
  sources: Sources,
  event: InboxEvent,
  audience: Audience,
): Promise<InboxEvent | undefined> {
  if (!isAllowed(sources, event)) return undefined;
  const { inbox } = sources;
  const feed = inbox.chronicle.feeds[audience];
  const at = feed.positionOf(event.id);
  const isUnhandled =
    at !== undefined && (!feed.isAcknowledged(at) || !!(await inbox.setAside.get(event.id)));
  if (event.type !== "backlog") return isUnhandled ? event : (await updated(inbox, [event]))[0];
  const messages = isUnhandled ? event.messages : await updated(inbox, event.messages);
  const shown = messages.map((message) => (message && isAllowed(sources, message) ? message : LEFT_OUT));
  return { ...event, messages: shown as typeof event.messages };
}

/** Whether its message has been deleted since. */
async function isDeleted(reader: ChronicleReader, ref: Ref, note: BackscrolledNote): Promise<boolean> {
  const [last] = await reader.latest([TOPICS.versions(note.messageId, reader.chronicle.keyOf(note))], 1);
  return last !== undefined && last > ref && hasRole(last, "gone");
}

/**
 * The blob that a caller names, unless it is media and no message that had it is still shown. Media is stored by
 * digest, so many may have had it. Without `audience`, the caller can read both feeds. Throws StoreUnavailable.
 */
export async function rereadBlob(sources: Sources, blobId: string, audience?: Audience) {
  const { inbox } = sources;
  const { chronicle, backfill } = inbox;
  const reader = new ChronicleReader(chronicle);
  let below: Ref | undefined;
  let wasBackscrolled = false;
  for (let refs; (refs = await reader.latest([TOPICS.blob(blobId)], ENTRIES_AT_ONCE, below)).length > 0;) {
    for await (const [ref, item] of reader.load(refs)) {
      if (item.type === "backscrolled") {
        if (isAllowed(sources, item) && !(await isDeleted(reader, ref, item))) return inbox.blob(blobId);
        wasBackscrolled = true;
      } else {
        const stored = item as InboxEvent;
        const event = await reread(sources, stored, audience ?? stored.audience ?? "agent");
        if (event && blobIdsIn(event).includes(blobId)) return inbox.blob(blobId);
      }
    }
    below = refs.at(-1);
  }
  // Backscroll keeps its media among the answers, where it would otherwise be found.
  if (wasBackscrolled) return undefined;
  // The index has no event that is past retention, but the inbox gives one until it is acknowledged.
  const { lag, acknowledged } = chronicle.feeds.agent;
  const mayBeUnindexed = !backfill.isDone || (lag > 0 && acknowledged.ms < chronicle.keptFromMs);
  return inbox.blob(blobId, below === undefined && mayBeUnindexed);
}
