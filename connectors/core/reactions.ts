// Slack and Discord say only who has reacted by now. What changed in a gap is that, less what the host was told.
import type { Memory } from "./memory.js";
import type { Parts } from "./parts.js";
import type { Message, MessageRef, Reaction } from "./platform.js";
import { keyOf } from "./recent.js";

/** The record is saved with the host, so a message with more than this is no longer searched. */
const MOST_OF_A_MESSAGE = 20;

const reactionKey = (messageId: string, authorId: string, emoji: string) =>
  `${messageId} ${authorId} ${emoji}`;

function recordOf({ heard, posts }: Memory, { chat, id }: MessageRef) {
  return (
    heard.get(keyOf(chat.id, id)) ??
    posts
      .values()
      .find(
        ({ chatId, textIds, fileIds }) =>
          chatId === chat.id && (textIds.includes(id) || fileIds.includes(id)),
      )
  );
}

const keyFor = ({ id, author, emoji }: Reaction) => reactionKey(id, author.id, emoji);

/** An event and a look-up can tell of one change, in either order. */
export function isKnown(memory: Memory, reaction: Reaction): boolean {
  const told = recordOf(memory, reaction)?.reactions?.[keyFor(reaction)];
  if (!told) return false;
  const isSame = told.on !== reaction.removed;
  return reaction.found ? isSame || told.atMs >= reaction.atMs : isSame && told.found === true;
}

/**
 * Gives a change the same id whether an event or a look-up tells of it. So the host knows it for a repeat even when
 * a restart has cost us the last second of the record.
 */
export function numbered(memory: Memory, reaction: Reaction): Reaction {
  const told = recordOf(memory, reaction)?.reactions;
  if (!told) return reaction;
  const { author, emoji, removed } = reaction;
  const changes = told[keyFor(reaction)]?.changes ?? 0;
  return { ...reaction, changeId: `${author.id}:${emoji}:${removed ? "off" : "on"}:${changes}` };
}

/** Call it once the host has the reaction. */
export function noteTold(memory: Memory, reaction: Reaction): void {
  const record = recordOf(memory, reaction);
  if (!record?.reactions) return;
  const changes = (record.reactions[keyFor(reaction)]?.changes ?? 0) + 1;
  record.reactions[keyFor(reaction)] = {
    on: !reaction.removed,
    atMs: Date.now(),
    changes,
    found: reaction.found,
  };
  if (Object.keys(record.reactions).length > MOST_OF_A_MESSAGE) record.reactions = undefined;
}

/** The reactions added to a message, or taken back, of which the host doesn't know. It was looked up at `atMs`. */
export async function missedReactions(parts: Parts, message: Message, atMs: number): Promise<Reaction[]> {
  const { adapter, authors, memory, selfId } = parts;
  const { chat, threadId, id, reactions: tallies = [] } = message;
  const told = recordOf(memory, message)?.reactions;
  if (!told) return [];
  const [standing, cutShort] = [new Set<string>(), new Set<string>()];
  for (const tally of tallies) {
    const authorIds = await tally.authorIds();
    for (const authorId of authorIds) standing.add(reactionKey(id, authorId, tally.emoji));
    if (authorIds.length < tally.count) cutShort.add(tally.emoji);
  }
  const missed: Reaction[] = [];
  for (const key of standing.union(new Set(Object.keys(told)))) {
    const [messageId, authorId = "", emoji = ""] = key.split(" ");
    const removed = !standing.has(key);
    const isChanged = removed ? told[key]?.on && !cutShort.has(emoji) : !told[key]?.on;
    if (!isChanged || messageId !== id || authorId === selfId || !authors.allows(authorId)) continue;
    const author = (await adapter.person?.(authorId)) ?? { id: authorId, name: authorId };
    const changeId = `${authorId}:${emoji}:${atMs}`;
    missed.push({
      kind: "reaction",
      chat,
      threadId,
      id,
      author,
      emoji,
      removed,
      changeId,
      atMs,
      found: true,
    });
  }
  return missed;
}
