import type { Inbound } from "./inbound.js";
import type { Parts } from "./parts.js";
import type { Deletion, Edit, Message, Place } from "./platform.js";
import { missedReactions } from "./reactions.js";
import { keyOf } from "./recent.js";

/** Each costs a request, from a rate limit that posts share. */
const MOST_PLACES = 20;
/** A platform may hide old messages, which isn't deleting them. */
const OLDEST_MS = 30 * 86_400_000;

const MOST_POSTS = 100;

/** The chats and threads in which the host last heard and last posted, the latest first, with the messages' ids. */
function placesToSearch({ memory, directory }: Parts): [Place, string[]][] {
  const chats = new Map(directory.chats.map((chat) => [chat.id, chat]));
  const heard = [...memory.heard].flatMap(([key, { threadId, sentAtMs }]) => {
    const [chatId = "", id = ""] = key.split(" ");
    return sentAtMs > Date.now() - OLDEST_MS ? { chatId, threadId, ids: [id] } : [];
  });
  const posted = [...memory.posts.values()]
    .slice(-MOST_POSTS)
    .map(({ chatId, threadId, textIds, fileIds }) => ({ chatId, threadId, ids: [...fileIds, ...textIds] }));
  const places = new Map<string, [Place, string[]]>();
  for (const messages of [heard, posted]) {
    const most = places.size + MOST_PLACES;
    for (const { chatId, threadId, ids } of messages.reverse()) {
      const [chat, key] = [chats.get(chatId), keyOf(chatId, threadId ?? "")];
      if (chat && (places.has(key) || places.size < most))
        places.getOrInsert(key, [{ chat, threadId }, []])[1].push(...ids);
    }
  }
  return [...places.values()];
}

/**
 * Finds the edits, deletions and reactions that no socket told of, by looking the latest messages up again. It keeps
 * no progress, so what fails or is cut short is found after the next gap.
 */
export async function takeMissedChanges(parts: Parts, inbound: Inbound): Promise<void> {
  const { adapter, attempts, memory } = parts;
  if (!adapter.findAgain) return;
  const standing: [Message, atMs: number][] = [];
  for (const [place, ids] of placesToSearch(parts)) {
    const atMs = Date.now();
    const found = await attempts.run(async () => adapter.findAgain?.(place, ids)).catch(() => undefined);
    if (!found) continue;
    for (const id of ids.reverse()) {
      const heard = memory.heard.get(keyOf(place.chat.id, id));
      const message = found.find((each) => each.id === id);
      const change: Edit | Deletion | undefined = message
        ? message.lastEdit && { ...message, kind: "edit", ...message.lastEdit }
        : { kind: "deletion", ...place, id, changeId: "deleted", atMs: Date.now() };
      if (heard && change && change.atMs > (heard.editedAtMs ?? 0)) await inbound.take(change);
      if (message) standing.push([message, atMs]);
    }
  }
  // These come last, since they matter least and may cost a request for each emoji.
  for (const [message, atMs] of standing) {
    const missed = await attempts.run(() => missedReactions(parts, message, atMs)).catch(() => []);
    for (const reaction of missed) await inbound.take(reaction);
  }
}
