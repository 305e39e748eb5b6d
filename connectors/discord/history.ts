import {
  ChannelType,
  ReactionType,
  Routes,
  type APIMessage,
  type APIThreadChannel,
  type APIUser,
  type RESTGetAPIChannelThreadsArchivedPublicResult as ArchivedThreads,
  type RESTGetAPIGuildThreadsResult as ActiveThreads,
} from "discord-api-types/v10";
import { Refused } from "../core/errors.js";
import type { Chat, Message, MessageRef, Place, Tally } from "../core/platform.js";
import { DiscordRefusal, isSnowflake, unlessRefused, type Api } from "./api.js";
import { FORUMS, type Channel, type Directory } from "./directory.js";
import { emojiOf, type Reader } from "./messages.js";

/** The largest page that Discord gives. */
const PAGE = 100;

/** An id begins with its time, counted from 2015. This is the lowest that a moment can have. */
const firstIdAt = (ms: number) => String(BigInt(Math.max(Math.floor(ms) - Date.UTC(2015, 0), 1)) << 22n);

const byId = (a: { id: string }, b: { id: string }) => Number(BigInt(a.id) - BigInt(b.id));

export class History {
  constructor(
    private readonly api: Api,
    private readonly directory: Directory,
    private readonly reader: Reader,
  ) {}

  /** What came before a message in a thread is that thread. Otherwise it is the channel's root. */
  async before(chat: Chat, limit: number, before?: MessageRef): Promise<Message[]> {
    if (before && !isSnowflake(before.id)) throw new Refused("that isn't a Discord message's id");
    const place = { chat, threadId: before?.threadId };
    const channel = await this.directory.channelAt(place);
    if (FORUMS.includes(channel.type)) return [];
    const messages: Message[] = [];
    for (let beforeId = before?.id; messages.length < limit;) {
      const page = await this.#page(channel, { before: beforeId });
      messages.unshift(...this.#read(place, page));
      if (page.length === 0 && beforeId === undefined) await this.#requireHistory(channel);
      if (page.length < PAGE) break;
      beforeId = page[0]?.id;
    }
    return messages.slice(-limit);
  }

  /** Merges the channel and its threads, holding one page of each. */
  async *since(chat: Chat, sinceMs: number): AsyncIterable<Message> {
    if (await this.directory.isGone(chat)) return;
    const firstId = firstIdAt(sinceMs);
    const channel = await this.directory.channelAt({ chat });
    const threads = chat.threads ? await this.#threads(chat, channel, sinceMs) : [];
    const walks = [
      ...(FORUMS.includes(channel.type) ? [] : [this.#walk({ chat }, channel, firstId)]),
      ...threads.map((thread) => this.#walk({ chat, threadId: thread.id }, thread, firstId)),
    ];
    const heads: { id: string; message: Message; walk: AsyncGenerator<Message, void> }[] = [];
    const advance = async (walk: AsyncGenerator<Message, void>) => {
      const { done, value: message } = await walk.next();
      if (!done) heads.push({ id: message.id, message, walk });
    };
    for (const walk of walks) await advance(walk);
    for (let oldest; (oldest = heads.sort(byId).shift());) {
      yield oldest.message;
      await advance(oldest.walk);
    }
  }

  /** Each page starts at the oldest message that no earlier page has covered. */
  async findAgain(place: Place, ids: string[]): Promise<Message[]> {
    const channel = await this.directory.channelAt(place);
    const found: Message[] = [];
    for (let left = ids.map(BigInt).sort((a, b) => Number(a - b)); left[0] !== undefined;) {
      const page = await this.#page(channel, { after: String(left[0] - 1n) });
      if (page.length === 0) await this.#requireHistory(channel, String(left[0]));
      for (const raw of page) {
        const message = this.reader.message(place, raw);
        if (message) found.push({ ...message, reactions: this.#tallies(raw) });
      }
      const lastId = page[PAGE - 1]?.id;
      left = lastId ? left.filter((id) => id > BigInt(lastId)) : [];
    }
    return found;
  }

  /** A message has only counts. Super reactions are listed apart, and the bot's own needs no request. */
  #tallies({ channel_id, id, reactions = [] }: APIMessage): Tally[] {
    return reactions.flatMap(({ emoji, count_details: { normal, burst }, me }) => {
      const name = emoji.id ? `${emoji.name}:${emoji.id}` : (emoji.name ?? "");
      const route = Routes.channelMessageReaction(channel_id, id, name);
      const tally = (type: ReactionType, count: number): Tally => ({
        emoji: emojiOf(emoji),
        count,
        authorIds: async () =>
          (await this.api.get<APIUser[]>(route, { type, limit: PAGE })).map(({ id }) => id),
      });
      const hasOthers = normal > Number(me);
      return [
        hasOthers ? tally(ReactionType.Normal, normal) : [],
        burst ? tally(ReactionType.Burst, burst) : [],
      ].flat();
    });
  }

  async *#walk(place: Place, channel: Channel, firstId: string): AsyncGenerator<Message, void> {
    if (this.directory.isQuietSince(channel.id, firstId)) return;
    const start = String(BigInt(firstId) - 1n);
    for (let after: string | undefined = start; after !== undefined;) {
      // One thread that was deleted or closed to the bot meanwhile mustn't cost the rest.
      const page: APIMessage[] = await this.#page(channel, { after }).catch((error: unknown) => {
        if (place.threadId) return unlessRefused(error) ?? [];
        throw error;
      });
      yield* this.#read(place, page);
      const isDue = BigInt(channel.last_message_id ?? 0) >= BigInt(firstId);
      if (page.length === 0 && after === start && isDue) await this.#requireHistory(channel);
      after = page.length === PAGE ? page.at(-1)?.id : undefined;
    }
  }

  /** Oldest first. */
  async #page({ id }: Channel, range: { before?: string; after?: string }): Promise<APIMessage[]> {
    return (await this.api.get<APIMessage[]>(Routes.channelMessages(id), { ...range, limit: PAGE })).sort(
      byId,
    );
  }

  #read(place: Place, page: APIMessage[]): Message[] {
    return page.flatMap((raw) => this.reader.message(place, raw) ?? []);
  }

  /** Without Read Message History, Discord answers as if the channel were empty. Asked for one message, it owns up. */
  async #requireHistory({ id, last_message_id }: Channel, messageId = last_message_id) {
    if (!messageId) return;
    await this.api.get(Routes.channelMessage(id, messageId)).catch((error: unknown) => {
      if (!(error instanceof DiscordRefusal && error.status === 404)) throw error;
    });
  }

  /** The threads that may have had a message since then: the active ones, and those archived since. */
  async #threads(chat: Chat, channel: Channel, sinceMs: number): Promise<Channel[]> {
    const threads = [
      ...(await this.#active(chat, channel)),
      ...(await this.#archivedPublic(channel, sinceMs)),
    ];
    if (channel.type === ChannelType.GuildText) threads.push(...(await this.#archivedPrivate(channel)));
    const firstId = BigInt(firstIdAt(sinceMs));
    const due = threads.filter(({ last_message_id: lastId }) => !lastId || BigInt(lastId) >= firstId);
    for (const thread of due) this.directory.remember(thread);
    return [...new Map(due.map((thread) => [thread.id, thread])).values()];
  }

  async #active(chat: Chat, { guild_id = "" }: Channel): Promise<Channel[]> {
    const known = this.directory.activeThreads(chat);
    if (known) return known;
    const { threads } = await this.api.get<ActiveThreads>(Routes.guildActiveThreads(guild_id));
    return threads.filter((thread: Channel) => thread.parent_id === chat.id);
  }

  /** Discord lists these by when they were archived, the latest first. */
  #archivedPublic({ id }: Channel, sinceMs: number): Promise<Channel[]> {
    return this.#archived(Routes.channelThreads(id, "public"), ({ thread_metadata }) => {
      const archivedAt = thread_metadata?.archive_timestamp ?? "";
      return Date.parse(archivedAt) >= sinceMs ? archivedAt : undefined;
    });
  }

  /** Discord lists these by id, so any page can hold one that was archived just now. */
  #archivedPrivate({ id }: Channel): Promise<Channel[]> {
    return this.#archived(Routes.channelJoinedArchivedThreads(id), (thread) => thread.id);
  }

  async #archived(route: `/${string}`, cursorAfter: (last: APIThreadChannel) => string | undefined) {
    const threads: Channel[] = [];
    let before: string | undefined;
    do {
      // It is refused without Read Message History, which `#requireHistory` reports if anything was missed.
      const page = await this.api.get<ArchivedThreads>(route, { before, limit: PAGE }).catch(unlessRefused);
      threads.push(...(page?.threads ?? []));
      const last = page?.has_more ? page.threads.at(-1) : undefined;
      before = last && cursorAfter(last as APIThreadChannel);
    } while (before);
    return threads;
  }
}
