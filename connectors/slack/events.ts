import type { AppMentionEvent, MessageChangedEvent, MessageEvent, SlackEvent } from "@slack/types";
import { Misconfigured } from "../core/errors.js";
import type { Chat, ChatEvent, Listener } from "../core/platform.js";
import { FIXES } from "./api.js";
import type { Directory } from "./directory.js";
import type { History } from "./history.js";
import type { Identity } from "./identity.js";
import { emojiOf, msOf, threadOf, type Reader, type SlackMessage } from "./messages.js";

type ReactionEvent = Extract<SlackEvent, { type: "reaction_added" | "reaction_removed" }>;

/** Says what each of Slack's events means to the core, and keeps the directory up to date. */
export class Events {
  /** When the bot was invited to each channel that it has joined in this run. */
  readonly #joinedAt = new Map<string, number>();

  constructor(
    private readonly self: Identity,
    private readonly directory: Directory,
    private readonly reader: Reader,
    private readonly history: History,
    private readonly listener: Listener,
  ) {}

  async read(event: SlackEvent): Promise<ChatEvent[]> {
    switch (event.type) {
      case "message":
        return this.#message(event);
      case "app_mention":
        return this.#invitingMention(event);
      case "reaction_added":
      case "reaction_removed":
        return this.#reaction(event);
      default:
        await this.#follow(event);
        return [];
    }
  }

  async #follow(event: SlackEvent) {
    switch (event.type) {
      case "member_joined_channel":
        if (event.user !== this.self.userId) return;
        this.#joinedAt.set(event.channel, Number(event.event_ts) || Date.now() / 1000);
        return this.directory.refresh(event.channel);
      case "channel_rename":
      case "group_rename":
        return this.directory.refresh(event.channel.id);
      case "channel_unarchive":
      case "group_unarchive":
        return this.directory.refresh(event.channel);
      case "channel_id_changed":
        this.directory.remove(event.old_channel_id);
        return this.directory.refresh(event.new_channel_id);
      case "channel_left":
      case "group_left":
      case "channel_archive":
      case "group_archive":
      case "channel_deleted":
      case "group_deleted":
        return this.directory.remove(event.channel);
      case "app_rate_limited":
        // Past 30,000 events in an hour, Slack drops them, and says so once for each minute that it does.
        setTimeout(() => this.listener.resumed(true), 60_000).unref();
        return this.listener.resumed(true);
      case "tokens_revoked":
        if (!event.tokens.bot?.includes(this.self.userId)) return;
        throw new Misconfigured(`Slack has revoked \`token\`: ${FIXES.token}`);
      case "app_uninstalled":
        throw new Misconfigured(`The Slack app was uninstalled, which revoked \`token\`: ${FIXES.token}`);
    }
  }

  async #message(event: MessageEvent): Promise<ChatEvent[]> {
    // These notes can arrive after the bot has left, and would bring the chat back.
    if (event.subtype?.startsWith("channel_") || event.subtype?.startsWith("group_")) return [];
    const chat = await this.directory.chat(event.channel);
    if (!chat) return [];
    if (event.subtype === "message_changed") return this.#change(chat, event);
    if (event.subtype === "message_deleted") {
      return this.#deletion(
        chat,
        { ...(event.previous_message as SlackMessage), ts: event.deleted_ts },
        event.ts,
      );
    }
    const message = await this.reader.message(chat, event as SlackMessage);
    return message ? [message] : [];
  }

  /**
   * Whoever mentions the bot in a channel that it isn't in is offered to invite it. Slack then tells of that message
   * only by this event. Any other mention comes as a message too, and is heard as one.
   */
  async #invitingMention(event: AppMentionEvent): Promise<ChatEvent[]> {
    const { channel, ts } = event;
    if (this.directory.has(channel) && Number(ts) >= (this.#joinedAt.get(channel) ?? 0)) return [];
    const chat = await this.directory.chat(channel);
    if (!chat) return [];
    // The event lacks some of a message's fields, such as who began its thread.
    const whole = await this.history.find(chat, ts).catch(() => undefined);
    const message = await this.reader.message(chat, whole ?? (event as SlackMessage));
    return message ? [message] : [];
  }

  async #change(chat: Chat, event: MessageChangedEvent): Promise<ChatEvent[]> {
    const now = event.message as SlackMessage;
    const before = (event.previous_message ?? {}) as SlackMessage;
    // Slack leaves a tombstone where a thread's first message was deleted.
    if (now.subtype === "tombstone") return this.#deletion(chat, { ...before, ts: now.ts }, event.ts);
    // A link preview or a new reply changes a message too.
    if (this.reader.mrkdwnOf(now) === this.reader.mrkdwnOf(before)) return [];
    const message = await this.reader.message(chat, now);
    // An app's update doesn't always count as an edit.
    const changeId = message?.lastEdit?.changeId ?? event.ts;
    return message ? [{ ...message, kind: "edit", changeId, atMs: msOf(event.ts) }] : [];
  }

  async #deletion(chat: Chat, deleted: SlackMessage, at: string): Promise<ChatEvent[]> {
    if (!deleted.ts || deleted.subtype === "tombstone") return [];
    const author = await this.reader.author(deleted);
    const message = { chat, threadId: threadOf(deleted), id: deleted.ts };
    return [{ kind: "deletion", ...message, author, changeId: "deleted", atMs: msOf(at) }];
  }

  async #reaction({ type, user, item, reaction, event_ts }: ReactionEvent): Promise<ChatEvent[]> {
    if (item.type !== "message" || user === this.self.userId || !this.listener.allows(user)) return [];
    const chat = await this.directory.chat(item.channel);
    if (!chat) return [];
    // The event doesn't name the thread. Later messages wait behind this look-up, so it gets one try.
    const target = await this.history.find(chat, item.ts).catch(() => undefined);
    return [
      {
        kind: "reaction",
        chat,
        threadId: target && threadOf(target),
        id: item.ts,
        author: await this.directory.person(user),
        emoji: emojiOf(reaction),
        removed: type === "reaction_removed",
        changeId: `${event_ts}:${user}`,
        atMs: msOf(event_ts),
      },
    ];
  }
}
