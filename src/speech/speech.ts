import type { PostState, PostView } from "../contract/posts.js";
import type { Inbox } from "../inbox/inbox.js";
import type { Channels } from "../lifecycle/channels.js";
import type { AgentContext } from "../queue/agent-context.js";
import type { Link } from "../reach/link.js";

/** One agent's words going out. */
export class Speech {
  /** Writes nothing. */
  static async restore(_context: AgentContext, _channels: Channels, _inbox: Inbox): Promise<Speech> {
    return new Speech();
  }

  /** Writes nothing. */
  attach(_link: Link): void {}

  /** The server is no longer this agent's. */
  detach(_serverId: string): void {}

  /** Every state is restored; servers connect and calls are served next. */
  start(): void {}

  /** Lets posts in flight end and starts no more. The caller bounds it. */
  async stop(): Promise<void> {}

  async listPosts(_state: PostState | undefined, _limit: number): Promise<PostView[]> {
    return [];
  }

  /** Undefined for an unknown key. */
  async cancelPost(_requestId: string): Promise<PostView | undefined> {
    return undefined;
  }

  /** Posts that wait for their server. */
  get outboxDepth(): number {
    return 0;
  }
}
