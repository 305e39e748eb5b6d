// Reads a Discord message. Events and history give the same fields, so both come through here.
import {
  ComponentType,
  EmbedType,
  MessageType,
  type APIEmbed,
  type APIMessage,
  type APIPartialEmoji,
} from "discord-api-types/v10";
import type { Attachment, Listener, Message, Place } from "../core/platform.js";
import { authorOf, FORUMS, type Directory } from "./directory.js";

/** The other types are Discord's own notes, such as who joined or what was pinned. */
const SPOKEN = [
  MessageType.Default,
  MessageType.Reply,
  MessageType.ChatInputCommand,
  MessageType.ContextMenuCommand,
];

/** A person, a role, a channel or a server's own emoji. */
const REFERENCE = /<(@!?|@&|#|a?(:\w+:))(\d+)>/g;

/** A server's own emoji has an id, and loses its name when it is deleted. */
export const emojiOf = ({ id, name }: APIPartialEmoji) => (id ? `:${name ?? "unknown"}:` : (name ?? ""));

export class Reader {
  constructor(
    private readonly selfId: string,
    private readonly directory: Directory,
    private readonly listener: Listener,
  ) {}

  /** Undefined for what nobody said. */
  message(place: Place, raw: APIMessage): Message | undefined {
    if (!SPOKEN.includes(raw.type)) return undefined;
    const answeredId = raw.type === MessageType.Reply ? raw.message_reference?.message_id : undefined;
    // A forwarded message doesn't say who wrote it, so it is shown only where anyone may talk.
    const forwarded = (raw.message_snapshots ?? []).map(({ message }) =>
      this.listener.allows("*") ? message : undefined,
    );
    const lines = [
      this.#titleOf(place, raw),
      raw.content,
      ...wordsBesideContent(raw),
      ...forwarded.map((message) => (message ? `[forwarded]\n${message.content}` : "[a forwarded message]")),
    ];
    const editedAtMs = Date.parse(raw.edited_timestamp ?? "");
    return {
      kind: "message",
      ...place,
      id: raw.id,
      author: authorOf(raw.author),
      sentAtMs: Date.parse(raw.timestamp),
      text: this.#readable(lines.filter(Boolean).join("\n"), place, raw),
      attachments: [raw, ...forwarded].flatMap((message) => message?.attachments ?? []).map(attachmentOf),
      mentionsBot: this.#mentionsBot(place, raw),
      mentionsAll: raw.mention_everyone,
      lastEdit: editedAtMs ? { changeId: String(editedAtMs), atMs: editedAtMs } : undefined,
      replyTo: answeredId
        ? { id: answeredId, byBot: raw.referenced_message?.author.id === this.selfId }
        : undefined,
    };
  }

  /** A forum post is a thread whose first message has the thread's id, and whose title is the thread's name. */
  #titleOf({ chat, threadId }: Place, { id }: APIMessage): string | undefined {
    const type = this.directory.known(chat.id)?.type;
    const title =
      id === threadId && type !== undefined && FORUMS.includes(type) && this.directory.known(id)?.name;
    return title ? `# ${title}` : undefined;
  }

  #mentionsBot({ chat }: Place, { content, mentions, mention_roles }: APIMessage): boolean {
    // A reply lists whom it answers among its mentions, whether or not it names them.
    const isNamed = new RegExp(`<@!?${this.selfId}>`).test(content);
    if (isNamed && mentions.some(({ id }) => id === this.selfId)) return true;
    // The bot's own role has the bot's name, and people often pick it in the bot's place.
    const role = this.directory.guildOf(chat)?.roles.find(({ tags }) => tags?.bot_id === this.selfId);
    return role !== undefined && (mention_roles.includes(role.id) || content.includes(`<@&${role.id}>`));
  }

  #readable(text: string, { chat }: Place, { mentions }: APIMessage): string {
    return text.replace(REFERENCE, (written, kind: string, emoji: string | undefined, id: string) => {
      if (emoji) return emoji;
      const hasId = (thing: { id: string }) => thing.id === id;
      const person = mentions.find(hasId);
      const role = kind === "@&" ? this.directory.guildOf(chat)?.roles.find(hasId) : undefined;
      const name =
        kind === "#" ? this.directory.known(id)?.name : (role ?? (person && authorOf(person)))?.name;
      return name ? `${kind[0]}${name}` : written;
    });
  }
}

function wordsBesideContent({ author, content, embeds, components, sticker_items, poll }: APIMessage) {
  // Link previews are left out: Discord adds them later, and they are others' words.
  const isWritten = ({ type = EmbedType.Rich, url }: APIEmbed) =>
    author.bot === true && type === EmbedType.Rich && !(url && content.includes(url));
  const answers = poll?.answers.map(({ poll_media }) => poll_media.text).join(" | ");
  return [
    ...embeds.filter(isWritten).flatMap(wordsOfEmbed),
    ...wordsOfComponents(components),
    ...(sticker_items ?? []).map(({ name }) => `[a sticker: ${name}]`),
    poll && `[a poll: ${poll.question.text} ${answers}]`,
  ];
}

function wordsOfEmbed({ title, description, fields = [] }: APIEmbed) {
  return [title, description, ...fields.map(({ name, value }) => `${name}: ${value}`)];
}

interface Component {
  type: ComponentType;
  content?: string;
  components?: Component[];
}

function wordsOfComponents(components: Component[] = []): (string | undefined)[] {
  return components.flatMap((component) =>
    component.type === ComponentType.TextDisplay
      ? [component.content]
      : wordsOfComponents(component.components),
  );
}

/** The address is signed, so the token isn't sent. */
function attachmentOf({ filename, content_type, size, url }: APIMessage["attachments"][number]): Attachment {
  const mimeType = content_type?.split(";")[0] ?? "application/octet-stream";
  return { name: filename, mimeType, sizeBytes: size, fetch: (signal) => fetch(url, { signal }) };
}
