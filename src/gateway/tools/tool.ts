import { z } from "zod";
import type { Cancellation } from "../../contract/cancellation.js";
import type { Audience } from "../../contract/events.js";
import type { Finding } from "../../contract/wording.js";
import type { Agent } from "../agent.js";

export interface Call {
  audience: Audience;
  /** The `Idempotency-Key` header. */
  idempotencyKey?: string;
  /** Cancelled when the caller has gone, or says so. */
  cancellation: Cancellation;
  /** For a tool that waits: its signal aborts when waiting must end. */
  exchange: { readonly signal: AbortSignal };
}

/** One row of the table that feeds REST, MCP, OpenAPI and the client. */
export interface Tool<Name extends string = string, Input extends z.ZodObject = z.ZodObject> {
  name: Name;
  description: string;
  /** A strict object. Before it is applied, nulls are dropped and numbers may come as strings. */
  input: Input;
  annotations: {
    readOnlyHint?: boolean;
    destructiveHint?: boolean;
    idempotentHint?: boolean;
    openWorldHint?: boolean;
  };
  /** The agent alone by default. */
  audiences?: Audience[];
  /** May throw StoreUnavailable, but only while nothing has taken effect. */
  run(agent: Agent, input: z.output<Input>, call: Call): Finding | Promise<Finding>;
}

export const defineTool = <const Name extends string, Input extends z.ZodObject>(tool: Tool<Name, Input>) =>
  tool;

export const serverId = z.string().min(1).optional().describe("Needed only when two servers share the name.");
export const channelId = z.string().min(1).describe("The channel's id or label.");
