// Reads a Slack message. Events and history give the same fields, so both come through here.
import { hash } from "node:crypto";
import type { ConversationsHistoryResponse } from "@slack/web-api";
import { unicodeOf } from "../core/emoji.js";
import type { Attachment, Chat, Listener, Message } from "../core/platform.js";
import { unlessRefused, type Api } from "./api.js";
import { onlyRepeats, wordsOfBlocks } from "./blocks.js";
import type { Directory } from "./directory.js";
import type { Identity } from "./identity.js";

export type SlackMessage = NonNullable<ConversationsHistoryResponse["messages"]>[number];
type SlackFile = NonNullable<SlackMessage["files"]>[number];
type Card = NonNullable<SlackMessage["attachments"]>[number] & { is_share?: boolean };

/** The other subtypes are Slack's own notes, such as who joined. */
const SPOKEN = new Set([undefined, "bot_message", "file_share", "me_message", "thread_broadcast"]);

/** `<@U1>`, `<#C1|ops>`, `<!here>` or `<https://…|label>`. A `<` that someone typed arrives as `&lt;`. */
const REFERENCE = /<([^<>|]+)(?:\|([^<>]*))?>/g;
const BROADCASTS = ["!here", "!channel", "!everyone"];

const targetsIn = (mrkdwn: string) => [...mrkdwn.matchAll(REFERENCE)].map(([, target = ""]) => target);

/** A `ts` is a message's id, and its time in seconds. */
export const msOf = (ts: string) => Math.floor(Number(ts) * 1000);

/** A thread's first message names itself as the thread, and stands at the channel's root. */
export const threadOf = ({ ts, thread_ts }: SlackMessage) => (thread_ts === ts ? undefined : thread_ts);

/** A reaction's name as the emoji, without its skin tone. A workspace's own keeps its name. */
export function emojiOf(reaction: string): string {
  const [name = ""] = reaction.split("::skin-tone");
  return unicodeOf(name) ?? `:${name}:`;
}

export class Reader {
  constructor(
    private readonly api: Api,
    private readonly self: Identity,
    private readonly directory: Directory,
    private readonly listener: Listener,
  ) {}

  /** Undefined for what nobody said. */
  async message(chat: Chat, raw: SlackMessage): Promise<Message | undefined> {
    const author = await this.author(raw);
    if (!author || !raw.ts || !SPOKEN.has(raw.subtype)) return undefined;
    const threadId = threadOf(raw);
    const written = this.mrkdwnOf(raw);
    const editedAt = raw.edited?.ts;
    // A mention in a forwarded message notifies nobody.
    const attachments = raw.attachments?.filter((card: Card) => !card.is_share);
    const targets = targetsIn(this.mrkdwnOf({ ...raw, attachments }));
    // A reply that was also sent to the channel has a `root` in place of `parent_user_id`.
    const starterId = raw.parent_user_id ?? (raw.root as SlackMessage | undefined)?.user;
    // The core turns a stranger's message away unread, so it isn't worth any look-up.
    const isAllowed = this.listener.allows(author.id);
    return {
      kind: "message",
      chat,
      threadId,
      id: raw.ts,
      author,
      sentAtMs: msOf(raw.ts),
      text: isAllowed ? await this.#readable(written) : written,
      attachments: isAllowed ? await this.#attachments(raw.files ?? []) : [],
      mentionsBot: targets.includes(`@${this.self.userId}`),
      mentionsAll: targets.some((target) => BROADCASTS.includes(target)),
      // An edit's time is in whole seconds, so it needs the words to tell it from another.
      lastEdit: editedAt
        ? { changeId: `${editedAt}:${hash("sha256", written).slice(0, 8)}`, atMs: msOf(editedAt) }
        : undefined,
      reactions: raw.reactions?.map(({ name = "", users = [], count = users.length }) => ({
        emoji: emojiOf(name),
        count,
        authorIds: async () => users,
      })),
      replyTo: threadId ? { id: threadId, byBot: starterId === this.self.userId } : undefined,
    };
  }

  async author({ user, bot_id, bot_profile, username }: SlackMessage) {
    if (user) return this.directory.person(user);
    if (bot_id === this.self.botId) return this.directory.person(this.self.userId);
    return bot_id ? { id: bot_id, name: username ?? bot_profile?.name ?? bot_id, bot: true } : undefined;
  }

  /** All of a message's words. Link previews are left out: Slack adds them later, and they are others' words. */
  mrkdwnOf({ text = "", bot_id, blocks = [], attachments = [], files = [] }: SlackMessage): string {
    const remote = files.filter((file) => file.is_external).map((file) => `[a remote file: ${file.title}]`);
    const cards = attachments.flatMap((card) => this.#wordsOfCard(card));
    // Only another app's rich text can say more than the `text` beside it.
    const isFromApp = bot_id !== undefined && bot_id !== this.self.botId;
    const further = blocks.filter((block) =>
      isFromApp ? !onlyRepeats(block, text) : (block.type as string) !== "rich_text",
    );
    const parts = [text, ...wordsOfBlocks(further), ...cards, ...remote];
    return [...new Set(parts.filter(Boolean))].join("\n");
  }

  #wordsOfCard(card: Card): (string | undefined)[] {
    if (card.is_share) {
      const isAllowed = this.listener.allows(card.author_id ?? "*");
      return [
        isAllowed ? `[forwarded from ${card.author_name}]\n${card.text ?? ""}` : "[a forwarded message]",
      ];
    }
    if (card.from_url || card.original_url || card.is_msg_unfurl || card.is_app_unfurl) return [];
    const fields = (card.fields ?? []).map(({ title, value }) => [title, value].filter(Boolean).join(": "));
    const words = [card.pretext, card.title, card.text, ...fields, ...wordsOfBlocks(card.blocks ?? [])];
    return words.some(Boolean) ? words : [card.fallback];
  }

  async #readable(written: string): Promise<string> {
    const names = new Map<string, string>();
    for (const target of targetsIn(written)) {
      if (target.startsWith("@")) names.set(target, (await this.directory.person(target.slice(1))).name);
    }
    const text = written.replace(REFERENCE, (_all, target: string, label?: string) => {
      if (target.startsWith("@")) return `@${names.get(target)}`;
      if (target.startsWith("#")) return `#${label || this.directory.channelName(target.slice(1))}`;
      if (BROADCASTS.includes(target)) return `@${target.slice(1)}`;
      if (target.startsWith("!")) return label ?? target;
      return label && label !== target ? `[${label}](${target})` : target;
    });
    // Slack escapes these three characters and no others.
    return text.replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&");
  }

  async #attachments(files: SlackFile[]): Promise<Attachment[]> {
    const attachments: Attachment[] = [];
    for (const listed of files) {
      const file = listed.file_access === "check_file_info" ? await this.#lookUp(listed) : listed;
      if (file.is_external || file.mode === "tombstone") continue;
      attachments.push({
        name: file.name ?? file.title ?? "file",
        mimeType: file.mimetype ?? "application/octet-stream",
        sizeBytes: file.size,
        fetch: (signal) => this.#download(file, signal),
      });
    }
    return attachments;
  }

  /** In a channel shared with another organisation, a message holds only a file's id. */
  async #lookUp(file: SlackFile): Promise<SlackFile> {
    const info = await this.api
      .read((slack) => slack.files.info({ file: file.id ?? "" }))
      .catch(unlessRefused);
    return (info?.file as SlackFile | undefined) ?? file;
  }

  async #download({ url_private, mimetype }: SlackFile, signal: AbortSignal): Promise<Response> {
    if (!url_private) throw new Error("Slack gives no address for the file");
    const response = await this.api.download(url_private, signal);
    // Where the token isn't enough, Slack answers 200 with its sign-in page.
    if (response.headers.get("content-type")?.startsWith("text/html") && mimetype !== "text/html") {
      await response.body?.cancel();
      throw new Error("Slack withheld the file");
    }
    return response;
  }
}
