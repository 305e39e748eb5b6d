import { randomUUID } from "node:crypto";
import {
  GatewayDispatchEvents as Event,
  type APIMessage,
  type GatewayDispatchPayload,
  type GatewayMessageReactionRemoveDispatchData,
} from "discord-api-types/v10";
import type { ChatEvent, Listener } from "../core/platform.js";
import type { Directory } from "./directory.js";
import { emojiOf, type Reader } from "./messages.js";

/** A pin or a link preview updates a message too, and it still bears the time of its last edit, however old. */
const OLDEST_NEW_EDIT_MS = 3_600_000;

/** Says what each of Discord's events means to the core. */
export class Events {
  #session = "";

  constructor(
    private readonly directory: Directory,
    private readonly reader: Reader,
    private readonly listener: Listener,
  ) {}

  async read({ t: event, d: data, s: sequence }: GatewayDispatchPayload): Promise<ChatEvent[]> {
    switch (event) {
      case Event.Ready:
        this.#session = randomUUID();
        return [];
      case Event.MessageCreate:
        return this.#message(data);
      case Event.MessageUpdate:
        return this.#edit(data);
      case Event.MessageDelete:
        return this.#deletions(data.channel_id, [data.id]);
      case Event.MessageDeleteBulk:
        return this.#deletions(data.channel_id, data.ids);
      case Event.MessageReactionAdd:
      case Event.MessageReactionRemove:
        // A reaction has no id or time of its own. A replayed event keeps its place in the session.
        return this.#reaction(data, event === Event.MessageReactionRemove, `${this.#session}:${sequence}`);
      default:
        return [];
    }
  }

  async #message(raw: APIMessage) {
    const place = await this.directory.place(raw.channel_id);
    const message = place && this.reader.message(place, raw);
    return message ? [message] : [];
  }

  async #edit(raw: APIMessage): Promise<ChatEvent[]> {
    const [message] = raw.edited_timestamp ? await this.#message(raw) : [];
    if (!message?.lastEdit || message.lastEdit.atMs <= Date.now() - OLDEST_NEW_EDIT_MS) return [];
    return [{ ...message, kind: "edit", ...message.lastEdit }];
  }

  /** Discord doesn't say who wrote a deleted message. */
  async #deletions(channelId: string, ids: string[]): Promise<ChatEvent[]> {
    const place = await this.directory.place(channelId);
    if (!place) return [];
    return ids.map((id) => ({ kind: "deletion", ...place, id, changeId: "deleted", atMs: Date.now() }));
  }

  async #reaction(
    { user_id, channel_id, message_id, emoji }: GatewayMessageReactionRemoveDispatchData,
    removed: boolean,
    changeId: string,
  ): Promise<ChatEvent[]> {
    const place = this.listener.allows(user_id) && (await this.directory.place(channel_id));
    if (!place) return [];
    const author = await this.directory.person(user_id);
    return [
      {
        kind: "reaction",
        ...place,
        id: message_id,
        author,
        emoji: emojiOf(emoji),
        removed,
        changeId,
        atMs: Date.now(),
      },
    ];
  }
}
