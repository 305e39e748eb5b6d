// What the shared suite needs from a platform's stand-in: a mock on loopback, or a real local server.
// Each `test/connectors/<name>/stage.ts` exports `startStage(): Promise<Stage>`, and `<name>.test.ts` beside it
// calls `connectorSuite`. Ids are the platform's own.
import type { ConnectorName, SettingValues } from "../../connectors/settings.js";

/** `authors.allow` has `friend`, and not `stranger`. Both are in the group, and each can DM the bot. */
export type Person = "friend" | "stranger";

export interface Said {
  chatId: string;
  id: string;
}

export interface Saying {
  /** `friend` unless given. */
  from?: Person;
  /** The shared group, or this person's DM with the bot. */
  in: "group" | "dm";
  text: string;
  /** Puts the platform's mention of the bot in front of the text. */
  mention?: boolean;
  threadId?: string;
  /** A message's id. Where replies quote, quote it as the platform's clients do. */
  replyTo?: string;
  file?: { name: string; mimeType: string; data: Buffer };
}

/** One of the bot's messages, as it now stands. */
export interface BotPost extends Said {
  threadId?: string;
  /** As it was sent, in the platform's markup; empty for a file. */
  text: string;
  /** The passages that the platform would show in bold, and as code blocks. */
  bold: string[];
  codeBlocks: string[];
  /** Whether the platform would notify everyone in the chat. */
  notifiesAll: boolean;
  file?: { name: string; data: Buffer };
}

/** What meets one post. After `reset` and `500` the post is stored all the same; after the others it isn't. */
export type PostFault = "429" | "reset" | "500" | "refuse";

export interface Stage {
  readonly name: ConnectorName;
  /** The config entry's keys that point the connector at this stage, `apiUrl` among them. */
  readonly settings: SettingValues;
  readonly authorIds: Record<Person, string>;
  readonly groupId: string;
  /** The longest text that one message takes. The stage refuses a longer one, as the platform does. */
  readonly longestText: number;
  /** Ways to address everyone, as an agent might write them. */
  readonly broadcasts: string[];
  readonly has: { history: boolean; typing: boolean; replies: boolean };

  /** Works while the connector is away too: the platform then does what it really does with the message. */
  say(saying: Saying): Promise<Said>;
  /** A new thread in the group, by its id. */
  startThread(): Promise<string>;
  /** These three are done by `friend`. `delete` is absent where the platform doesn't tell bots. */
  edit(message: Said, text: string): Promise<void>;
  delete?(message: Said): Promise<void>;
  react(message: Said, emoji: "👍", isAdded?: boolean): Promise<void>;

  /** Oldest first, without those that were deleted. */
  posts(): BotPost[];
  /** The bot's reactions on a message, as Unicode emoji. */
  reactionsOn(message: Said): string[];
  /** How often the bot has shown that it is typing, and has fetched a file. */
  typingCount(): number;
  downloadCount(): number;
  /** Whether the connector has acknowledged this message. Absent where the platform takes no acknowledgement. */
  acknowledged?(message: Said): boolean;

  /** The bot's next posts meet these in turn; `undefined` lets one through. A `429` asks for at most 1 s. */
  failPosts(...faults: (PostFault | undefined)[]): void;
  /** The faults that this platform can have. */
  readonly postFaults: PostFault[];
  /** Destroys the connector's event socket or long poll, with whatever was in flight on it. */
  dropSocket(): void;
  /** While false, the event socket is dropped and can't be made again. */
  setReachable(reachable: boolean): void;
  /** While true, the credentials are refused, and a live connection meets what it would on the platform. */
  setRevoked(revoked: boolean): Promise<void>;
  close(): Promise<void>;
}
