// The operator's view of a channel. Unlike the agent's history, it shows everything as it came.
import type { Where } from "../contract/channel-state.js";
import { textOf } from "../contract/events.js";
import type { ConversationList, Timeline, TimelineEntry } from "../contract/operator-views.js";
import { cut } from "../contract/wording/phrases.js";
import { turnText, wakeText } from "../contract/wording/why.js";
import { ChronicleReader, type Item } from "../inbox/chronicle/reader.js";
import { hasRole, msOf, TOPICS, type Ref } from "../inbox/chronicle/refs.js";
import { changeIn } from "../inbox/tags.js";
import type { Channels } from "../lifecycle/channels.js";
import type { Waiting } from "../speech/records.js";
import { isoTime } from "../util/clock.js";
import type { AgentParts } from "./parts.js";
import { isSaid, isTakenBack, versionsOf } from "./versions.js";

/** Each is one short read of the store. */
const MOST_CHANNEL_DAYS = 2000;
const MOST_LOADED_CHARS = 16 << 20;
const SHOWN_CHARS = 4000;

type Question = Where & { serverId: string; limit: number };

/** Adds the label that its channel has now, if that channel is known. */
export function withLabel<View extends { serverId?: string; channelId?: string }>(
  channels: Channels,
  view: View,
) {
  const { serverId = "", channelId = "" } = view;
  return { ...view, channelLabel: channels.server(serverId)?.catalogue.known(channelId)?.label };
}

/** The channels with anything on record, the latest first. Throws StoreUnavailable. */
export async function listConversations(
  { channels, inbox }: AgentParts,
  limit: number,
): Promise<ConversationList> {
  const reader = new ChronicleReader(inbox.chronicle);
  const lastRefs = new Map<string, Ref>();
  let reads = 0;
  for await (const [topic, ref] of reader.channels()) {
    lastRefs.getOrInsert(topic, ref);
    if (++reads === MOST_CHANNEL_DAYS) break;
  }
  const conversations: ConversationList["conversations"] = [];
  for await (const [ref, item] of reader.load([...lastRefs.values()].sort().reverse().slice(0, limit))) {
    const { serverId, channelId } = { channelId: undefined, ...item };
    if (serverId === undefined) continue;
    const label = withLabel(channels, { serverId, channelId }).channelLabel ?? channelId;
    conversations.push({ serverId, channelId, label, lastAt: isoTime(msOf(ref)) });
  }
  return { conversations, more: lastRefs.size > limit || reads === MOST_CHANNEL_DAYS };
}

/** One page of a channel's events, turns and posts. `below` is from `boundOf`. Throws StoreUnavailable. */
export async function readTimeline(
  { inbox, speech }: AgentParts,
  question: Question,
  below: string,
  isNewest: boolean,
): Promise<Timeline> {
  const { serverId, channelId, threadId, limit } = question;
  const reader = new ChronicleReader(inbox.chronicle);
  const channel = inbox.chronicle.keyOf(question);
  const topic = threadId === undefined ? TOPICS.channel(channel) : TOPICS.thread(channel, threadId);
  const refs = await reader.latest([topic], limit + 1, below);
  let before = refs.length > limit ? refs[limit - 1] : undefined;
  const loaded: [Ref, Item][] = [];
  for await (const entry of reader.load(refs.slice(0, limit))) {
    loaded.push(entry);
    if (reader.chars < MOST_LOADED_CHARS) continue;
    [before] = entry;
    break;
  }
  const said = loaded.flatMap(([ref, item]) =>
    isSaid(item) && hasRole(ref, "said") ? [[ref, item] as const] : [],
  );
  const versions = await versionsOf(reader, said);
  const deleted = new Set(
    said.filter(([ref, item], index) => isTakenBack(ref, item, versions[index] ?? [])).map(([ref]) => ref),
  );
  const entries = loaded.reverse().map(([ref, item]): TimelineEntry => {
    const { text, ...entry } = entryOf(item);
    const shown = deleted.has(ref)
      ? { text: "", hidden: true as const }
      : { text: cut(text, SHOWN_CHARS), truncated: text.length > SHOWN_CHARS || undefined };
    return { id: ref, at: isoTime(msOf(ref)), ...entry, ...shown };
  });
  const isHere = ({ route }: Waiting) =>
    route.place.serverId === serverId &&
    route.place.channelId === channelId &&
    (threadId ?? route.threadId) === route.threadId;
  return { entries, before, unfinished: isNewest ? speech.posts.unfinished(isHere) : [] };
}

function entryOf(item: Item): Omit<TimelineEntry, "id" | "at"> {
  switch (item.type) {
    case "message":
    case "event": {
      const { id: eventId, author, wake, wakeReason, wakeRule, tags, content } = item;
      const { messageId, threadId } = { messageId: undefined, threadId: undefined, ...item };
      const media = content.flatMap(({ type }) => (type === "text" ? [] : `[${type}]`));
      const woke = wake && !item.audience;
      const text = [textOf(content), ...media].filter(Boolean).join("\n");
      const detail = wakeText(woke, wakeReason, wakeRule);
      return {
        kind: "message",
        eventId,
        messageId,
        threadId,
        author,
        woke,
        change: changeIn(tags),
        text,
        detail,
      };
    }
    case "post": {
      const { requestId, state, messageId, threadId, replyTo, turnId, text, told } = item;
      return { kind: "post", requestId, state, messageId, threadId, replyTo, turnId, text, detail: told };
    }
    case "turn":
      return {
        kind: "turn",
        turnId: item.turnId,
        state: item.phase,
        threadId: item.threadId,
        text: turnText(item),
      };
    case "notice":
    case "backlog":
      return { kind: "notice", eventId: item.id, woke: item.wake, text: item.text };
    default:
      return { kind: "notice", text: "The server asked for an inference." };
  }
}
