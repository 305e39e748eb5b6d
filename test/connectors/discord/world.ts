// Discord's state, with one server in it, and the events that its changes send to the bot.
import {
  ChannelFlags,
  ChannelType,
  GatewayDispatchEvents as Event,
  GatewayIntentBits as Intent,
  MessageType,
  PermissionFlagsBits as Permission,
  type APIMessage,
  type APIRole,
  type APIThreadMetadata,
  type APIUser,
  type GatewayDispatchPayload,
  type GatewayGuildCreateDispatchData,
} from "discord-api-types/v10";
import type { Channel as ChannelFields } from "../../../connectors/discord/directory.js";

export type Channel = ChannelFields & { thread_metadata?: APIThreadMetadata };
export type Dispatch = GatewayDispatchPayload extends infer P
  ? P extends GatewayDispatchPayload
    ? Pick<P, "t" | "d">
    : never
  : never;

const user = (id: string, username: string, global_name: string | null): APIUser => ({
  id,
  username,
  global_name,
  discriminator: "0",
  avatar: null,
});

export const BOT: APIUser = { ...user("900000000000000001", "agent", null), bot: true };
export const PEOPLE = {
  friend: user("900000000000000002", "noor.k", "Noor"),
  stranger: user("900000000000000003", "sam", null),
};
export const GUILD_ID = "900000000000000010";
export const ROLES = { bot: "900000000000000011", staff: "900000000000000012" };
export const SHIPIT = { id: "900000000000000020", name: "shipit" };

export const isThread = (channel: Channel) => channel.thread_metadata !== undefined;

export class World {
  ownerId = PEOPLE.friend.id;
  readonly channels = new Map<string, Channel>();
  /** What a channel takes away from the bot's permissions. Its threads inherit that. */
  readonly denied = new Map<string, bigint>();
  /** The emoji that the bot has put on each message. */
  /** By a message's id and an emoji as a path names it. */
  readonly reactors = new Map<string, Set<APIUser>>();
  readonly ownReactions = new Map<string, Set<string>>();
  readonly #messages = new Map<string, APIMessage[]>();
  #lastId = 0n;

  constructor(
    private readonly granted: bigint,
    /** A session gets the event only if it asked for that intent. */
    private readonly emit: (intent: Intent, dispatch: Dispatch) => void,
  ) {}

  nextId(): string {
    const now = BigInt(Date.now() - Date.UTC(2015, 0)) << 22n;
    this.#lastId = now > this.#lastId ? now : this.#lastId + 1n;
    return String(this.#lastId);
  }

  may(channel: Channel, permission: bigint): boolean {
    if (channel.type === ChannelType.DM) return true;
    const denied = this.denied.get(isThread(channel) ? channel.parent_id! : channel.id) ?? 0n;
    return (this.granted & ~denied & permission) === permission;
  }

  addChannel(name: string, type = ChannelType.GuildText, denied = 0n): string {
    const channel = { id: this.nextId(), type, name, guild_id: GUILD_ID, last_message_id: null };
    this.channels.set(channel.id, channel);
    this.denied.set(channel.id, denied);
    this.#sendChannel(Event.ChannelCreate, channel);
    return channel.id;
  }

  changeChannel(id: string, changes: Partial<Channel>, denied = 0n) {
    this.denied.set(id, denied);
    this.#sendChannel(Event.ChannelUpdate, Object.assign(this.channels.get(id)!, changes));
  }

  deleteChannel(id: string) {
    this.#sendChannel(Event.ChannelDelete, this.channels.get(id)!);
    this.channels.delete(id);
  }

  addThread(parent_id: string, name = "A thread", type = ChannelType.PublicThread): string {
    const thread = { id: this.nextId(), type, name, guild_id: GUILD_ID, parent_id, last_message_id: null };
    this.channels.set(thread.id, thread);
    this.setArchived(thread.id, false, Event.ThreadCreate);
    return thread.id;
  }

  setArchived(id: string, archived: boolean, event: Event = Event.ThreadUpdate) {
    const thread = this.channels.get(id)!;
    const archive_timestamp = new Date().toISOString();
    thread.thread_metadata = { archived, archive_timestamp, auto_archive_duration: 60, locked: false };
    if (this.may(thread, Permission.ViewChannel)) this.#sendChannel(event, thread);
  }

  dmWith(person: APIUser): Channel {
    const known = [...this.channels.values()].find(({ recipients }) => recipients?.[0] === person);
    const dm = known ?? {
      id: this.nextId(),
      type: ChannelType.DM,
      recipients: [person],
      last_message_id: null,
    };
    this.channels.set(dm.id, dm);
    return dm;
  }

  activeThreads(): Channel[] {
    return [...this.channels.values()].filter(
      (channel) => channel.thread_metadata?.archived === false && this.may(channel, Permission.ViewChannel),
    );
  }

  guildCreate(): Dispatch {
    const channels = [...this.channels.values()].filter((channel) => channel.guild_id && !isThread(channel));
    const roles = [
      { id: ROLES.bot, name: "agent", tags: { bot_id: BOT.id } },
      { id: ROLES.staff, name: "staff" },
    ] satisfies Partial<APIRole>[];
    const guild = {
      id: GUILD_ID,
      name: "Acme",
      owner_id: this.ownerId,
      roles,
      emojis: [SHIPIT],
      // Inside a guild, a channel doesn't name it.
      channels: channels.map((channel) => ({ ...this.#asSent(channel), guild_id: undefined })),
      threads: this.activeThreads(),
    };
    return { t: Event.GuildCreate, d: guild as unknown as GatewayGuildCreateDispatchData };
  }

  /** Oldest first. */
  messagesIn(channelId: string): APIMessage[] {
    if (!this.#messages.has(channelId)) this.#messages.set(channelId, []);
    return this.#messages.get(channelId)!;
  }

  find(channelId: string, id: string | undefined): APIMessage | undefined {
    return this.messagesIn(channelId).find((message) => message.id === id);
  }

  post(channelId: string, author: APIUser, content: string, more: Partial<APIMessage> = {}): APIMessage {
    const channel = this.channels.get(channelId)!;
    if (channel.thread_metadata?.archived) this.setArchived(channelId, false);
    const answered = this.find(channelId, more.message_reference?.message_id);
    const { mentions, ...notified } = mentionsIn(content);
    const message: APIMessage = {
      id: this.nextId(),
      channel_id: channelId,
      type: answered ? MessageType.Reply : MessageType.Default,
      author,
      content,
      timestamp: new Date().toISOString(),
      edited_timestamp: null,
      tts: false,
      pinned: false,
      attachments: [],
      embeds: [],
      mentions: answered ? [...mentions, answered.author] : mentions,
      referenced_message: answered,
      ...notified,
      ...more,
    };
    this.messagesIn(channelId).push(message);
    channel.last_message_id = message.id;
    this.#sendMessage(Event.MessageCreate, message);
    return message;
  }

  /** An edit, or a change that Discord makes itself, such as a link preview. */
  change(message: APIMessage, changes: Partial<APIMessage>) {
    this.#sendMessage(Event.MessageUpdate, Object.assign(message, changes));
  }

  edit(message: APIMessage, content: string, more: Partial<APIMessage> = {}) {
    this.change(message, {
      content,
      edited_timestamp: new Date().toISOString(),
      ...mentionsIn(content),
      ...more,
    });
  }

  delete(...messages: APIMessage[]) {
    const { channel_id, id } = messages[0]!;
    this.#messages.set(
      channel_id,
      this.messagesIn(channel_id).filter((message) => !messages.includes(message)),
    );
    const where = { channel_id, guild_id: this.channels.get(channel_id)!.guild_id };
    const dispatch: Dispatch =
      messages.length === 1
        ? { t: Event.MessageDelete, d: { ...where, id } }
        : { t: Event.MessageDeleteBulk, d: { ...where, ids: messages.map((message) => message.id) } };
    this.#sendIn(channel_id, Intent.GuildMessages, Intent.DirectMessages, dispatch);
  }

  react(message: APIMessage, person: APIUser, emoji: { id: string | null; name: string }, isAdded = true) {
    const { channel_id, id: message_id } = message;
    const { guild_id } = this.channels.get(channel_id)!;
    const key = `${message_id} ${emoji.id ? `${emoji.name}:${emoji.id}` : emoji.name}`;
    const people = this.reactors.getOrInsert(key, new Set());
    people[isAdded ? "add" : "delete"](person);
    const [count, me] = [people.size, people.has(BOT)];
    const tally = {
      emoji,
      count,
      count_details: { normal: count, burst: 0 },
      me,
      me_burst: false,
      burst_colors: [],
    };
    const others = (message.reactions ?? []).filter((each) => each.emoji.name !== emoji.name);
    message.reactions = count > 0 ? [...others, tally] : others;
    const d = { user_id: person.id, channel_id, message_id, guild_id, emoji, burst: false, type: 0 };
    const dispatch: Dispatch = isAdded
      ? { t: Event.MessageReactionAdd, d }
      : { t: Event.MessageReactionRemove, d };
    this.#sendIn(channel_id, Intent.GuildMessageReactions, Intent.DirectMessageReactions, dispatch);
  }

  /** Only an event has `guild_id` and the author's nickname. History has neither. */
  #sendMessage(t: Event.MessageCreate | Event.MessageUpdate, message: APIMessage) {
    const { guild_id } = this.channels.get(message.channel_id)!;
    const member = guild_id
      ? { nick: "A nickname", roles: [], joined_at: null, deaf: false, mute: false, flags: 1 }
      : undefined;
    const dispatch = { t, d: { ...message, guild_id, member } } as Dispatch;
    this.#sendIn(message.channel_id, Intent.GuildMessages, Intent.DirectMessages, dispatch);
  }

  #sendIn(channelId: string, inGuild: Intent, inDm: Intent, dispatch: Dispatch) {
    const channel = this.channels.get(channelId)!;
    if (this.may(channel, Permission.ViewChannel)) this.emit(channel.guild_id ? inGuild : inDm, dispatch);
  }

  #sendChannel(t: Event, channel: Channel) {
    this.emit(Intent.Guilds, { t, d: this.#asSent(channel) } as Dispatch);
  }

  #asSent(channel: Channel): Channel {
    if (this.may(channel, Permission.ViewChannel)) return channel;
    const { id, type, guild_id } = channel;
    return { id, type, guild_id, name: "___hidden___", flags: ChannelFlags.ChannelObfuscated };
  }
}

/** Whom a text notifies, by the kinds that its sender allows. A backslash before a mention turns it off. */
export function mentionsIn(content: string, parse: string[] = ["users", "roles", "everyone"]) {
  const names = (kind: string, written: string) =>
    parse.includes(kind) && new RegExp(String.raw`(?<!\\)(${written})`).test(content);
  return {
    mentions: [BOT, ...Object.values(PEOPLE)].filter(({ id }) => names("users", `<@!?${id}>`)),
    mention_roles: Object.values(ROLES).filter((id) => names("roles", `<@&${id}>`)),
    mention_everyone: names("everyone", "@everyone|@here"),
  };
}
