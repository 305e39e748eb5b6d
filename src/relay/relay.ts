import type { ContentBlock, EventDraft } from "../contract/events.js";
import type { JsonObject } from "../contract/json.js";
import type { Finding } from "../contract/wording.js";
import type { AgentContext } from "../queue/agent-context.js";
import type { Batch } from "../queue/batch.js";
import type { Link } from "../reach/link.js";

export interface RelayPorts {
  /** Adds the event to the inbox in a `persist` batch, and gives its id. */
  append(batch: Batch, event: EventDraft<"inference-request">): string;
  spill(content: ContentBlock[]): ContentBlock[] | Promise<ContentBlock[]>;
}

export interface TurnStart {
  turnId: string;
  conversationId: string;
  turnIndex: number;
  userMessage?: string;
  model?: JsonObject;
}

/** The rest of a host, for one agent: servers' own tools, hooks, inference requests and checkpoints. */
export class Relay {
  /** Writes nothing. */
  static async restore(_context: AgentContext, _ports: RelayPorts): Promise<Relay> {
    return new Relay();
  }

  /** Restores the server's state. Writes nothing. */
  async attach(_link: Link): Promise<void> {}

  detach(_serverId: string): void {}

  stop(): void {}

  /** As MCP lists them, under their `<server>__<tool>` names. */
  async listTools(): Promise<({ name: string } & JsonObject)[]> {
    return [];
  }

  /**
   * Undefined when the name can be no server's tool. When the server gave a result, the outcome has
   * it in `data.result`.
   */
  async callTool(
    _name: string,
    _args: JsonObject,
    _call: { readonly signal: AbortSignal },
  ): Promise<Finding | undefined> {
    return undefined;
  }

  /** Runs the context hooks. */
  async gatherContext(_turn: TurnStart): Promise<{ serverId: string; position: string; content: unknown }[]> {
    return [];
  }
}
