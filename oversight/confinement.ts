// Whoever wakes the agent writes its prompt, and could ask it for what others told it. So a turn reads one channel.
import type { Where } from "../contract/channel-state.js";
import type { InboxEvent } from "../contract/events.js";
import { DM, PRIVATE } from "../inbox/tags.js";
import type { Channels } from "../lifecycle/channels.js";

/** Where a turn is, and the event that it answers. */
export interface Confinement extends Where {
  replyTo?: string;
}

/** Words somewhere, with the id and the tags of the event that they are or that they are about. */
interface Words extends Where {
  id?: string;
  tags?: string[];
}

/** The channel that this thread is listed as, if it is. */
export function threadAt(channels: Channels, { serverId = "", channelId, threadId }: Where) {
  if (channelId === undefined || threadId === undefined) return undefined;
  return channels.server(serverId)?.catalogue.thread(channelId, threadId);
}

/** Whether a turn may read these words: they are in its channel, and not kept from the others there. */
export function isWithin(channels: Channels, turn: Confinement, words: Words): boolean {
  const { id, serverId, channelId, threadId, tags = [] } = words;
  if (id !== undefined && id === turn.replyTo) return true;
  if (serverId !== turn.serverId) return false;
  if (channelId === undefined) return turn.channelId === undefined;
  if (channelId !== turn.channelId) return channelId === threadAt(channels, turn)?.id;
  const isPublic = !channels.server(serverId ?? "")?.catalogue.known(channelId)?.privacy;
  if (isPublic && tags.includes(DM)) return false;
  if (threadId === turn.threadId) return true;
  return !threadAt(channels, words)?.privacy && !(isPublic && tags.includes(PRIVATE));
}

/** A notice has its thread and its privacy in `data`, and a backlog is as private as any of its messages. */
export function isEventWithin(channels: Channels, turn: Confinement, event: InboxEvent): boolean {
  if (event.type === "backlog" && event.id !== turn.replyTo)
    return [event, ...event.messages].every((each) => isWithin(channels, turn, each));
  if (event.type !== "notice") return isWithin(channels, turn, event);
  const { threadId, privateTags } = (event.data ?? {}) as { threadId?: string; privateTags?: string[] };
  return isWithin(channels, turn, { ...event, threadId, tags: privateTags });
}
