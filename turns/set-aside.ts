// One unacknowledged event keeps all later ones in the inbox, and parked work may wait for the operator for ever.
import type { ContentBlock, InboxEvent } from "../contract/events.js";
import type { Inbox } from "../inbox/inbox.js";
import type { AgentContext } from "../queue/agent-context.js";
import { compare, parsePosition, positionText, START, type Position } from "../queue/event-log.js";
import { withBlobsInlined } from "../speech/attachments.js";
import { positionsOf } from "./board.js";
import { CROWDED } from "./sorter.js";
import type { TurnStates } from "./states.js";
import { wakingIdOf } from "./work.js";

/** Blobs are dropped with the events around them, so a copy holds its media itself. */
async function withMediaInlined<Event extends InboxEvent>(event: Event, inbox: Inbox): Promise<Event> {
  if (event.type === "backlog") {
    const messages = await Array.fromAsync(event.messages, (message) => withMediaInlined(message, inbox));
    return { ...event, messages };
  }
  if (!("content" in event)) return event;
  const inlined = async (block: ContentBlock) => {
    const found =
      block.blobId === undefined ? undefined : await withBlobsInlined([block], (id) => inbox.blob(id));
    return Array.isArray(found) ? found : [block];
  };
  return { ...event, content: (await Array.fromAsync(event.content, inlined)).flat() };
}

/**
 * Copies parked work's events and acknowledges them, once they are past retention or the inbox is crowded. Each has
 * a change of its own, since media can be large. Throws StoreUnavailable or UnreadableState.
 */
export async function setParkedWorkAside(
  { store, clock }: AgentContext,
  { work: records }: TurnStates,
  inbox: Inbox,
): Promise<void> {
  const { feed } = inbox;
  const dueBeforeMs = feed.shareUsed() > CROWDED.share ? Infinity : clock.agoMs(inbox.settings.retentionMs);

  async function setAside(workId: string, at: Position): Promise<void> {
    const event = feed.isAcknowledged(at) ? undefined : await inbox.event(positionText(at));
    if (!event) return;
    const copy = await withMediaInlined(event, inbox);
    await store.change("retry", (change) => {
      const work = records.get(workId);
      if (work?.state !== "parked" || !feed.acknowledgeOnly(change, at)) return;
      inbox.setAside.put(change, event.id, copy, "kept");
      if (!work.setAside) records.set(change, workId, { ...work, setAside: true });
    });
  }

  const due = [...records.entries()].filter(([, work]) => {
    const [first = START, waking = START] = [work.eventIds[0] ?? "", wakingIdOf(work)].map(parsePosition);
    return work.state === "parked" && first.ms < dueBeforeMs && compare(waking, feed.acknowledged) > 0;
  });
  for (const [workId, work] of due) for (const at of positionsOf(work)) await setAside(workId, at);
}
