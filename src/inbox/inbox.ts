import type { ContentBlock, EventDraft, InboxEvent } from "../contract/events.js";
import type { SettingsPatch } from "../contract/settings.js";
import type { Channel } from "../lifecycle/channel.js";
import type { Channels } from "../lifecycle/channels.js";
import type { AgentContext } from "../queue/agent-context.js";
import type { Batch } from "../queue/batch.js";
import type { Link } from "../reach/link.js";

/** A post on its way, whose echo must not wake the agent. */
export interface ExpectedEcho {
  /** Call once, with the `persist` batch that records the post's end. */
  settle(batch: Batch, messageId: string | undefined): void;
}

/** What comes in for one agent. */
export class Inbox {
  /** Writes nothing. */
  static async restore(
    _context: AgentContext,
    _channels: Channels,
    _defaults: SettingsPatch,
  ): Promise<Inbox> {
    return new Inbox();
  }

  /** Restores the server's state and takes its traffic. Writes nothing. */
  async attach(_link: Link): Promise<void> {}

  detach(_serverId: string): void {}

  /** Every state is restored; servers connect next. */
  start(): void {}

  /** Stores what is held, or hands it over if deposed, and ends. Waits for the store: the caller bounds it. */
  async stop(): Promise<void> {}

  setDefaults(_defaults: SettingsPatch): void {}

  get nearlyFull(): boolean {
    return false;
  }

  /** Unacknowledged events. */
  get lag(): number {
    return 0;
  }

  missedIn(_channel: Channel): number {
    return 0;
  }

  /** A server's backscroll, as it may be shown to a model. */
  async presentHistory(_channel: Channel, messages: unknown[]): Promise<unknown[]> {
    return messages;
  }

  /** Adds an event of the gateway's own to a `persist` batch. Gives its id. */
  append(_batch: Batch, _event: EventDraft<"notice" | "inference-request">): string {
    throw new Error("not built");
  }

  /** Undefined for an id that is unknown, malformed or trimmed. Throws StoreUnavailable. */
  async event(_id: string): Promise<InboxEvent | undefined> {
    throw new Error("not built");
  }

  /** Lets `work` add the acknowledgment of `id` to its own `attempt`. Undefined for an id that isn't one of ours. */
  async withAck<T>(
    _id: string,
    _work: (addAck: (batch: Batch) => void) => Promise<T>,
  ): Promise<T | undefined> {
    throw new Error("not built");
  }

  /** Call just before a post leaves. */
  expectEcho(_channel: Channel, _text: string): ExpectedEcho {
    return { settle() {} };
  }

  /** A tool result's content, with text over `inlineMaxChars` and large media moved to blobs. Sync when nothing moves. */
  spill(content: ContentBlock[]): ContentBlock[] | Promise<ContentBlock[]> {
    return content;
  }
}
