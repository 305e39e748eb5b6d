// The routes of Discord's HTTP API that the connector calls, with their permissions, paging, limits and errors.
import {
  ChannelType,
  PermissionFlagsBits as Permission,
  RESTJSONErrorCodes as Code,
  type APIAttachment,
  type APIMessage,
  type APIUser,
  type RESTPostAPIChannelMessageJSONBody as NewMessage,
} from "discord-api-types/v10";
import { BOT, isThread, mentionsIn, PEOPLE, SHIPIT, type Channel, type World } from "./world.js";

export const LONGEST_TEXT = 2000;
export const LARGEST_FILE = 20 * 1024 * 1024;

export class Failure extends Error {
  constructor(
    readonly status: number,
    readonly code: number,
    message: string,
  ) {
    super(message);
  }
}

export function fail(status: number, code: number, message: string): never {
  throw new Failure(status, code, message);
}

const invalid = () => fail(400, Code.InvalidFormBodyOrContentType, "Invalid Form Body");

export interface Call {
  /** The parts of the path that stand for each `*` of the route. */
  ids: string[];
  query: URLSearchParams;
  body: NewMessage & { recipient_id?: string };
  files: { name: string; type: string; data: Buffer }[];
}

/** Without a result, the answer is 204. */
export type Route = (call: Call) => object | void;

export class Rest {
  typingCount = 0;
  readonly files = new Map<string, Buffer>();
  readonly #byNonce = new Map<unknown, APIMessage>();

  constructor(
    private readonly world: World,
    private readonly origin: () => string,
  ) {}

  attach(filename: string, content_type: string, data: Buffer): APIAttachment {
    const id = this.world.nextId();
    this.files.set(id, data);
    const url = `${this.origin()}/attachments/${id}?ex=ffffffff&hm=signed`;
    return { id, filename, content_type, size: data.length, url, proxy_url: url };
  }

  readonly routes: Record<string, Route> = {
    "GET /users/*": ({ ids: [id] }) => (id === "@me" ? BOT : userWith(id)),

    "POST /users/@me/channels": ({ body }) => this.world.dmWith(userWith(body.recipient_id)),

    "GET /channels/*": ({ ids }) => this.#channel(ids),

    "GET /guilds/*/threads/active": () => ({ threads: this.world.activeThreads(), members: [] }),

    "GET /channels/*/threads/archived/public": (call) =>
      this.#archived(call, ChannelType.PublicThread, (thread) => thread.thread_metadata!.archive_timestamp!),

    "GET /channels/*/users/@me/threads/archived/private": (call) =>
      this.#archived(call, ChannelType.PrivateThread, (thread) => thread.id),

    "GET /channels/*/messages": ({ ids, query }): APIMessage[] => {
      const channel = this.#withMessages(ids);
      if (channel.type === ChannelType.GuildVoice) this.#needAccess(channel, Permission.Connect);
      const [before, after, limit] = [query.get("before"), query.get("after"), limitOf(query)];
      if ((before && after) || !/^\d*$/.test(before ?? after ?? "")) invalid();
      if (!this.world.may(channel, Permission.ReadMessageHistory)) return [];
      const all = this.world.messagesIn(channel.id);
      const page = after
        ? all.filter(({ id }) => BigInt(id) > BigInt(after)).slice(0, limit)
        : all.filter(({ id }) => !before || BigInt(id) < BigInt(before)).slice(-limit);
      return page.reverse();
    },

    "GET /channels/*/messages/*": ({ ids }) => {
      this.#needAccess(this.#channel(ids), Permission.ReadMessageHistory);
      return this.#message(ids);
    },

    "POST /channels/*/messages": ({ ids, body, files }): APIMessage => {
      const channel = this.#withMessages(ids);
      this.#need(channel, isThread(channel) ? Permission.SendMessagesInThreads : Permission.SendMessages);
      if (files.length > 0) this.#need(channel, Permission.AttachFiles);
      if (files.some(({ data }) => data.length > LARGEST_FILE)) {
        fail(413, Code.RequestEntityTooLarge, "Request entity too large");
      }
      const { content = "", nonce, enforce_nonce } = body;
      if (content.length > LONGEST_TEXT || String(nonce).length > 25) invalid();
      if (!content.trim() && files.length === 0)
        fail(400, Code.CannotSendAnEmptyMessage, "Cannot send an empty message");
      const earlier = enforce_nonce && nonce !== undefined && this.#byNonce.get(nonce);
      if (earlier) return earlier;
      const attachments = files.map(({ name, type, data }) => this.attach(name, type, data));
      const message = this.world.post(channel.id, BOT, content, { attachments, ...notifiedBy(body) });
      this.#byNonce.set(nonce, message);
      return message;
    },

    "PATCH /channels/*/messages/*": ({ ids, body }): APIMessage => {
      const message = this.#message(ids);
      if (message.author !== BOT) {
        fail(
          403,
          Code.CannotEditMessageAuthoredByAnotherUser,
          "Cannot edit a message authored by another user",
        );
      }
      if ((body.content ?? "").length > LONGEST_TEXT) invalid();
      this.world.edit(message, body.content ?? "", notifiedBy(body));
      return message;
    },

    "DELETE /channels/*/messages/*": ({ ids }) => {
      const message = this.#message(ids);
      if (message.author !== BOT) this.#need(this.#channel(ids), Permission.ManageMessages);
      this.world.delete(message);
    },

    "GET /channels/*/messages/*/reactions/*": ({ ids, query }): APIUser[] =>
      [...(this.world.reactors.get(`${this.#message(ids).id} ${ids[2]}`) ?? [])].slice(0, limitOf(query)),
    "PUT /channels/*/messages/*/reactions/*/@me": ({ ids }) => this.#react(ids, true),
    "DELETE /channels/*/messages/*/reactions/*/@me": ({ ids }) => this.#react(ids, false),

    "POST /channels/*/typing": ({ ids }) => {
      this.#withMessages(ids);
      this.typingCount++;
    },
  };

  #channel([id = ""]: string[]): Channel {
    const channel = this.world.channels.get(id) ?? fail(404, Code.UnknownChannel, "Unknown Channel");
    this.#needAccess(channel, Permission.ViewChannel);
    return channel;
  }

  #withMessages(ids: string[]): Channel {
    const channel = this.#channel(ids);
    if (channel.type !== ChannelType.GuildForum && channel.type !== ChannelType.GuildCategory) return channel;
    return fail(400, Code.CannotSendMessagesInNonTextChannel, "Cannot send messages in a non-text channel");
  }

  #message(ids: string[]): APIMessage {
    return (
      this.world.find(this.#channel(ids).id, ids[1]) ?? fail(404, Code.UnknownMessage, "Unknown Message")
    );
  }

  #needAccess(channel: Channel, permission: bigint) {
    if (!this.world.may(channel, permission)) fail(403, Code.MissingAccess, "Missing Access");
  }

  #need(channel: Channel, permission: bigint) {
    if (!this.world.may(channel, permission)) fail(403, Code.MissingPermissions, "Missing Permissions");
  }

  #react(ids: string[], isAdded: boolean): undefined {
    const message = this.#message(ids);
    this.#need(this.#channel(ids), Permission.AddReactions | Permission.ReadMessageHistory);
    const name = ids[2]!;
    const isCustom = name === `${SHIPIT.name}:${SHIPIT.id}`;
    if (!isCustom && !/^\p{Extended_Pictographic}/u.test(name)) fail(400, Code.UnknownEmoji, "Unknown Emoji");
    const own = this.world.ownReactions.get(message.id) ?? new Set();
    own[isAdded ? "add" : "delete"](name);
    this.world.ownReactions.set(message.id, own);
    this.world.react(message, BOT, isCustom ? SHIPIT : { id: null, name }, isAdded);
  }

  /** In descending order of `keyOf`, which is also what `before` takes. */
  #archived({ ids, query }: Call, type: ChannelType, keyOf: (thread: Channel) => string) {
    const parent = this.#channel(ids);
    this.#needAccess(parent, Permission.ReadMessageHistory);
    const [before, limit] = [query.get("before"), limitOf(query)];
    const all = [...this.world.channels.values()]
      .filter(
        (thread) =>
          thread.parent_id === parent.id && thread.type === type && thread.thread_metadata?.archived,
      )
      .filter((thread) => !before || keyOf(thread) < before)
      .sort((a, b) => keyOf(b).localeCompare(keyOf(a)));
    return { threads: all.slice(0, limit), members: [], has_more: all.length > limit };
  }
}

function limitOf(query: URLSearchParams): number {
  const limit = Number(query.get("limit") ?? 50);
  return limit >= 1 && limit <= 100 ? limit : invalid();
}

function userWith(id: string | undefined): APIUser {
  const found = [BOT, ...Object.values(PEOPLE)].find((user) => user.id === id);
  return found ?? fail(404, Code.UnknownUser, "Unknown User");
}

/** Without `allowed_mentions`, every mention in the text notifies. */
function notifiedBy({ content = "", allowed_mentions }: NewMessage) {
  return mentionsIn(content, allowed_mentions && (allowed_mentions.parse ?? []));
}
