// What the core needs from a platform. Each `connectors/<name>/index.ts` exports one `platform`.
// Ids here are the platform's own; the core puts the connector's name in front of a chat's.
import type { Document } from "./markdown/document.js";

export interface Platform<Settings, Text = unknown> {
  /**
   * Resolves once the credentials, scopes and intents are known to be right and events are flowing.
   * Events may be reported before that; the core holds them. Rejects with `Misconfigured` where there is a fix.
   */
  connect(settings: Settings, listener: Listener): Promise<Adapter<Text>>;
  /** For `init`: checks the credentials as `connect` does, and takes no event off the platform. */
  check(settings: Settings): Promise<Checked>;
}

export interface Checked {
  /** The bot, as people on the platform see it. */
  account: string;
  /** What the operator does next, such as opening an invite link. One sentence each. */
  nextSteps: string[];
  /** People who are likely to be the operator, offered for `authors.allow`. */
  likelyAuthors?: Author[];
}

export interface Warning {
  /** `fail` if messages are being lost or stopped; it degrades the gateway's health. */
  level: "warn" | "fail";
  text: string;
  fix: string;
}

export interface Listener {
  /**
   * Resolves once the host has stored the event, or it needs no storing. Acknowledge to the platform only then.
   * It never rejects. Events of one chat reach the host in the order of the calls. Repeats are harmless.
   */
  event(event: ChatEvent): Promise<void>;
  /** The bot joined a chat, or the chat's name changed. */
  chatChanged(chat: Chat): void;
  /** The bot left a chat, or the chat was deleted. */
  chatRemoved(chatId: string): void;
  /** The socket dropped, and the adapter is reconnecting. The process ends unless `resumed` follows in 5 s. */
  interrupted(reason: string): void;
  /** With `missed`, the platform won't replay what was said meanwhile. Call it before any later `event`. */
  resumed(missed: boolean): void;
  /** Ends the process with this error's message. The host starts another, which fills the gap. */
  failed(error: unknown): void;
  /** Shows something lasting in `doctor`, while the connector goes on. `undefined` takes that `key` back. */
  warn(key: string, warning: Warning | undefined): void;
  /** Whether this author may reach the agent. The core enforces it; an adapter asks only to save work. */
  allows(authorId: string): boolean;
  /** The entries of `authors.allow` that name one author, for a platform that can't list its DMs. */
  readonly namedAuthors: string[];
}

/**
 * A method that acts makes one attempt, with the library's retries off. It throws `RateLimited`, `Refused` or
 * `Misconfigured` when nothing took effect. Any other error means that something may have.
 * A connection that was never made needs no translating: rethrow its error, with its `cause`.
 * Methods that read throw the same errors; the core waits out a `RateLimited` and calls again.
 */
export interface Adapter<Text = unknown> {
  /** The bot's own author id. */
  readonly selfId: string;
  readonly format: Format<Text>;
  /** The platform numbers messages afresh for each bot, so another bot would reuse these ids. */
  readonly idsAreOwn?: true;
  /** The chats that the bot is in, as far as the platform can list them. The core remembers those it can't. */
  chats(): Promise<Chat[]>;
  /** Posts one message, and gives its id. Throws `Refused` rather than post outside the thread named. */
  postText(target: Target, text: Text): Promise<string>;
  /** Posts one image or file, and gives its message's id if the platform tells it. */
  postFile(target: Target, file: OutgoingFile): Promise<string | undefined>;
  /** The core calls these two only for messages that it posted. */
  edit(message: MessageRef, text: Text): Promise<void>;
  delete(message: MessageRef): Promise<void>;
  /** `emoji` is what the agent wrote: a Unicode emoji, or a name with or without colons. */
  react(message: MessageRef, emoji: string, remove: boolean): Promise<void>;
  typing?(place: Place, active: boolean): Promise<void>;
  /** Up to `limit` messages, the newest ones before `before`, oldest first, the bot's own included. */
  history?(chat: Chat, limit: number, before: MessageRef | undefined): Promise<Message[]>;
  /**
   * All messages (and changes, if it keeps them) from `sinceMs` on, those in threads too, oldest first, fetched page by page. Leave it out where
   * the platform keeps events until they are acknowledged. A `Refused` skips the chat, with a warning.
   */
  missed?(chat: Chat, sinceMs: number): AsyncIterable<ChatEvent>;
  /**
   * Those of these messages that still exist, as they now read. For a platform whose `missed` has no changes.
   * It throws rather than leave out one that it can't tell about.
   */
  findAgain?(place: Place, ids: string[]): Promise<Message[]>;
  /** Names someone whose reaction was found after a gap. It goes with `findAgain`. */
  person?(id: string): Promise<Author>;
  /** Chats that `chats` doesn't list, in which something was said from `sinceMs` on. */
  chatsActiveSince?(sinceMs: number): Promise<Chat[]>;
  close(): Promise<void>;
}

/** How Markdown becomes one message. The core cuts a document until each part fits. */
export interface Format<Text> {
  /** Pure. `@everyone` and its like must come out as text that notifies nobody. */
  render(document: Document): Text;
  fits(text: Text): boolean;
}

/** Plain JSON, since the core stores it with the host. */
export interface Chat {
  id: string;
  /** `dm` is the bot and one person. */
  kind: "dm" | "group";
  /** Such as `#ops (Acme)` or `@noor`. */
  label: string;
  /** Whether a post can name a thread here. */
  threads: boolean;
  /**
   * Who could have put this chat in front of the bot: a DM's other person, a guild's owner. Unless `authors.allow`
   * has them, the chat stays unlisted until an allowed author speaks in it. `true` where only the operator could.
   */
  broughtBy?: string | true;
}

export interface Author {
  id: string;
  name: string;
  bot?: boolean;
}

export interface Place {
  chat: Chat;
  /** Absent at the chat's root. */
  threadId?: string;
}

export interface MessageRef extends Place {
  /** Unique in its chat, and the same in events, history and receipts. */
  id: string;
}

export interface Target extends Place {
  /** Up to 25 characters, unique to this message and the same on each attempt at it. */
  nonce: string;
}

export interface Message extends MessageRef {
  kind: "message";
  author: Author;
  /** By the platform's clock. */
  sentAtMs: number;
  /** Markdown or plain text, the same live and in history. Never the words of a message that it quotes. */
  text: string;
  attachments: Attachment[];
  mentionsBot: boolean;
  /** `@everyone` and its like. */
  mentionsAll?: boolean;
  /** For `findAgain`. Its `changeId` is that of the edit's own event. */
  lastEdit?: { changeId: string; atMs: number };
  /** For `findAgain`. */
  reactions?: Tally[];
  /** The message that it answers. */
  replyTo?: { id: string; byBot: boolean };
}

/** Those who have reacted to a message with one emoji. */
export interface Tally {
  /** As a reaction's event has it. */
  emoji: string;
  count: number;
  /** Fewer than `count` where the platform names only the first. */
  authorIds(): Promise<string[]>;
}

export interface Attachment {
  name: string;
  mimeType: string;
  sizeBytes?: number;
  /** Starts the download. The core calls it only for allowed authors, bounds it, and quotes no error but a refusal. */
  fetch(signal: AbortSignal): Promise<Response>;
}

export interface OutgoingFile {
  name: string;
  mimeType: string;
  data: Buffer;
}

interface Change extends MessageRef {
  /** Tells it from other changes to the same message, and is the same if the platform sends it again. */
  changeId: string;
  atMs: number;
}

/** The whole message as it now reads. Not for a link preview that the platform added. */
export type Edit = Omit<Message, "kind"> & Change & { kind: "edit" };
/** `author` wrote the message. Without it the core goes by the messages it has seen. */
export type Deletion = Change & { kind: "deletion"; author?: Author };
/** `author` reacted. The core sets `found` on one that it found by a look-up at `atMs`. */
export type Reaction = Change & {
  kind: "reaction";
  author: Author;
  emoji: string;
  removed: boolean;
  found?: true;
};

/** The core drops the bot's own. */
export type ChatEvent = Message | Edit | Deletion | Reaction;
