import { Refused } from "../core/errors.js";
import type { Chat, ChatEvent, Listener, Message, MessageRef } from "../core/platform.js";
import { Recent } from "../core/recent.js";
import type { Archive, Archived, Scope } from "./archive.js";
import type { Element } from "./connection.js";
import type { Files } from "./files.js";
import type { Room } from "./room.js";
import { isChange, readStanza, type Identity, type Said } from "./stanzas.js";

const MOST_REMEMBERED = 20_000;
/** How far back an archive is searched for a message that something refers to. */
const SEARCHED_STANZAS = 500;
const MOST_HISTORY_STANZAS = 2000;
/** Bounds what strangers' messages can add to a start. */
const MOST_SCANNED_STANZAS = 10_000;
const MOST_REACTIONS = 20;

interface Parts {
  self: string;
  rooms: ReadonlyMap<string, Room>;
  archive: Archive;
  /** Whether the bot's own account has an archive. */
  keepsDms: boolean;
  files: Files;
  listener: Listener;
}

const keyOf = (...parts: (string | undefined)[]) => JSON.stringify(parts);

function namesNick(text: string, nick: string): boolean {
  const literal = nick.replaceAll(/[$()*+.?[\\\]^{|}/]/g, "\\$&");
  return new RegExp(`(?<![\\p{L}\\p{N}_])${literal}(?![\\p{L}\\p{N}_])`, "iu").test(text);
}

/** Turns stanzas into events, which takes knowing the earlier messages that they refer to. */
export class Conversations {
  readonly #known = new Recent<string, Identity>(MOST_REMEMBERED);
  readonly #reactions = new Recent<string, string[]>(MOST_REMEMBERED);

  constructor(private readonly parts: Parts) {}

  /** Call it as the stanza arrives: who holds a nickname can change with the next one. */
  read(from: Element | Archived): Said | undefined {
    const said = readStanza(from, this.parts.self, this.parts.rooms);
    if (said && !isChange(said)) this.remember(said.chat, said);
    return said;
  }

  remember(chat: Chat, { id, archiveId, senderId, author, threadId }: Identity): void {
    const identity = { id, archiveId, senderId, author, threadId };
    // Where a server doesn't number messages, a sender can name any id as the server's, such as another's.
    const holder = this.#known.get(keyOf(chat.id, id))?.author.id ?? author.id;
    if (holder === author.id || this.#scopeOf(chat)) this.#known.set(keyOf(chat.id, id), identity);
    // A sender's id counts only with its sender, or anyone could claim another's message.
    if (senderId !== undefined) this.#known.set(keyOf(chat.id, senderId, author.id), identity);
  }

  /** For the agent's own references. */
  async identify({ chat, id }: MessageRef): Promise<Identity> {
    const identity = await this.#find(chat, [keyOf(chat.id, id)]);
    if (!identity) throw new Refused(`that message isn't among the last ${SEARCHED_STANZAS} of the chat`);
    return identity;
  }

  /**
   * One author's reactions to a message, now or just `before` a stanza. Each stanza replaces them all, and what we
   * remember is lost in a restart and too new for one that is read again, so the archive is asked for the last one.
   */
  async reactionsOf(chat: Chat, messageId: string, authorId: string, before?: Said): Promise<string[]> {
    const known = this.#reactions.get(keyOf(chat.id, messageId, authorId));
    const scope = this.#scopeOf(chat);
    if (!scope || (before ? before.archiveId === undefined : known)) return known ?? [];
    const earlier: Said[] = [];
    let isWhole = false;
    for await (const archived of this.parts.archive.backwards(scope, before?.archiveId, SEARCHED_STANZAS)) {
      const said = this.read(archived);
      if (said?.chat.id !== chat.id) continue;
      if ((isWhole = said.id === messageId)) break;
      if (said.reacts && said.author.id === authorId) earlier.push(said);
    }
    const { archiveId, senderId } = this.#known.get(keyOf(chat.id, messageId)) ?? {};
    const last = earlier.find(({ reacts }) => {
      const to = reacts?.to ?? "";
      return [archiveId, senderId].includes(to) || this.#known.get(keyOf(chat.id, to))?.id === messageId;
    });
    return last?.reacts?.emoji.slice(0, MOST_REACTIONS) ?? ((!isWhole && known) || []);
  }

  setReactions(chat: Chat, messageId: string, authorId: string, emoji: string[]): void {
    this.#reactions.set(keyOf(chat.id, messageId, authorId), emoji);
  }

  async eventsOf(said: Said): Promise<ChatEvent[]> {
    const { chat, author, corrects, retracts, reacts } = said;
    // A stranger's stanza causes no search.
    if (author.id === this.parts.self || !this.parts.listener.allows(author.id))
      return isChange(said) ? [] : [this.#messageOf(said, undefined)];
    const original = await this.#referredTo(said, corrects ?? retracts ?? reacts?.to ?? said.answers);
    const own = original?.author.id === author.id;
    const change = original && {
      chat,
      id: original.id,
      threadId: original.threadId,
      changeId: said.id,
      atMs: said.atMs,
      author,
    };
    if (retracts) return change && own ? [{ ...change, kind: "deletion" }] : [];
    if (reacts) {
      if (!change) return [];
      const before = await this.reactionsOf(chat, change.id, author.id, said).catch((): string[] => []);
      const after = reacts.emoji.slice(0, MOST_REACTIONS);
      this.setReactions(chat, change.id, author.id, after);
      return [...new Set([...before, ...after])]
        .filter((emoji) => before.includes(emoji) !== after.includes(emoji))
        .map((emoji) => ({
          ...change,
          kind: "reaction",
          changeId: `${said.id} ${emoji}`,
          emoji,
          removed: before.includes(emoji),
        }));
    }
    if (corrects && change && own) {
      // What names the correction means the message that it corrected.
      this.#known.set(keyOf(chat.id, said.id), original);
      if (said.senderId !== undefined) this.#known.set(keyOf(chat.id, said.senderId, author.id), original);
      return [{ ...this.#messageOf(said, undefined), ...change, kind: "edit" }];
    }
    // A correction of a message that we never had is news.
    return [this.#messageOf(said, corrects ? undefined : original)];
  }

  async *missed(chat: Chat, sinceMs: number): AsyncGenerator<ChatEvent> {
    if (this.parts.rooms.get(chat.id)?.joined === false) throw new Error("the bot isn't in the room");
    const scope = this.#scopeOf(chat);
    for await (const archived of scope ? this.parts.archive.since(scope, sinceMs) : []) {
      const said = this.read(archived);
      if (said?.chat.id === chat.id) yield* await this.eventsOf(said);
    }
  }

  async dmsSince(sinceMs: number): Promise<Chat[]> {
    const chats = new Map<string, Chat>();
    let scanned = 0;
    for await (const archived of this.parts.keepsDms ? this.parts.archive.since({}, sinceMs) : []) {
      const chat = this.read(archived)?.chat;
      if (chat?.kind === "dm") chats.set(chat.id, chat);
      if (++scanned >= MOST_SCANNED_STANZAS) break;
    }
    return [...chats.values()];
  }

  /** Messages as they now read: corrected, and without those that were retracted. */
  async history(chat: Chat, limit: number, before: MessageRef | undefined): Promise<Message[]> {
    const scope = this.#scopeOf(chat);
    if (!scope) return [];
    const beforeId = before && (await this.#archiveIdOf(before));
    const [newestFirst, changes]: [Said[], Said[]] = [[], []];
    for await (const archived of this.parts.archive.backwards(scope, beforeId, MOST_HISTORY_STANZAS)) {
      const said = this.read(archived);
      if (said?.chat.id !== chat.id) continue;
      if (isChange(said)) {
        changes.push(said);
        continue;
      }
      const refers = (id: string | undefined) => id !== undefined && (id === said.id || id === said.senderId);
      const own = changes.filter(({ author }) => author.id === said.author.id);
      if (own.some(({ retracts }) => refers(retracts))) continue;
      const text = own.find(({ corrects }) => refers(corrects))?.text ?? said.text;
      if (newestFirst.push({ ...said, text }) >= limit) break;
    }
    const answered = (said: Said) => this.#recall(this.#keysFor(said, said.answers));
    return newestFirst.toReversed().map((said) => this.#messageOf(said, answered(said)));
  }

  async #archiveIdOf(message: MessageRef): Promise<string | undefined> {
    const { chat, id } = message;
    if (chat.kind === "group") return id;
    // The archive's id of the bot's own DM is known only once it has been read back.
    if (this.#known.get(keyOf(chat.id, id))?.archiveId === undefined) this.#known.delete(keyOf(chat.id, id));
    return (await this.identify(message)).archiveId;
  }

  #scopeOf(chat: Chat): Scope | undefined {
    if (chat.kind === "dm") return this.parts.keepsDms ? { with: chat.id } : undefined;
    return this.parts.rooms.get(chat.id)?.hasArchive ? { room: chat.id } : undefined;
  }

  #keysFor({ chat, author }: Said, id: string | undefined): string[] {
    return id === undefined ? [] : [keyOf(chat.id, id), keyOf(chat.id, id, author.id)];
  }

  #referredTo(said: Said, id: string | undefined): Promise<Identity | undefined> | undefined {
    // What can't be looked up is left unconnected, which is better than losing the stanza.
    return id === undefined
      ? undefined
      : this.#find(said.chat, this.#keysFor(said, id)).catch(() => undefined);
  }

  #recall(keys: string[]): Identity | undefined {
    return keys.map((key) => this.#known.get(key)).find(Boolean);
  }

  async #find(chat: Chat, keys: string[]): Promise<Identity | undefined> {
    const scope = this.#scopeOf(chat);
    if (!scope || this.#recall(keys)) return this.#recall(keys);
    for await (const archived of this.parts.archive.backwards(scope, undefined, SEARCHED_STANZAS)) {
      this.read(archived);
      if (this.#recall(keys)) break;
    }
    return this.#recall(keys);
  }

  #messageOf(said: Said, answered: Identity | undefined): Message {
    const { chat, id, threadId, author, atMs, fileUrl } = said;
    const { self, rooms, files } = this.parts;
    const attachment = fileUrl === undefined ? undefined : files.attachmentAt(fileUrl);
    // The body repeats a file's address, for older clients.
    const words = fileUrl === undefined ? said.text : said.text.replace(fileUrl, "").trim();
    const nick = rooms.get(chat.id)?.nick;
    return {
      kind: "message",
      chat,
      id,
      threadId,
      author,
      sentAtMs: atMs,
      text: attachment || !fileUrl ? words : `${words}\n${fileUrl}`.trim(),
      attachments: attachment ? [attachment] : [],
      mentionsBot: nick !== undefined && namesNick(words, nick),
      replyTo: answered && { id: answered.id, byBot: answered.author.id === self },
    };
  }
}
