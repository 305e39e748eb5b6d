import type { ToolClass } from "../contract/tool-classes.js";

/** Where a server is. Paths are absolute and variables are already filled in. */
export type Endpoint =
  | { kind: "stdio"; command: string; args: string[]; env: Record<string, string>; cwd: string }
  /** `ws://`, `wss://` or `mcpl://`, as configured. */
  | { kind: "websocket"; url: string; token?: string; headers: Record<string, string> }
  /** A plain MCP server over Streamable HTTP; with `sse`, over the older HTTP+SSE. */
  | { kind: "http"; url: string; token?: string; headers: Record<string, string>; sse?: true };

/** The tool calls that fit every member that it states. `tools` are globs over the names that the agent sees. */
export interface Narrowing {
  tools?: string[];
  classes?: ToolClass[];
  conversations?: string[];
}

export interface ServerSettings {
  id: string;
  /** Its earlier id, whose stored state it takes over. */
  renamedFrom?: string;
  endpoint: Endpoint;
  /** Values that the config gave it from variables or an env file, wherever they were put. */
  filledValues?: string[];
  /** Capability patterns; undefined is the default grant. */
  grant?: string[];
  assume: string[];
  /** Posts to the channels that `approve` names wait for a person. */
  channels: { allow: string[]; open: string[]; approve?: string[] };
  /** Globs over the ids of those whose messages reach the agent. Undefined allows everyone. */
  authors?: { allow: string[] };
  /** One of our own connectors, whose tools keep to `channels.allow` and `authors.allow` by themselves. */
  builtIn?: boolean;
  /** `named` is whether the config states `allow` itself. `classes` are the operator's, by glob. */
  tools: { allow: string[]; deny: string[]; named?: boolean; classes?: Record<string, ToolClass[]> };
  /** Which calls it hears of, and whose arguments it sees, if it has those grants. */
  toolLifecycle?: { observe?: Narrowing; inputs?: Narrowing };
  /** Globs over feature sets' names; `deny` wins. Undefined allows all. */
  featureSets?: { allow: string[]; deny: string[] };
  reconnect: boolean;
  /** The wait before a reconnect, which doubles from `first` to `longest`. */
  reconnectDelayMs?: { first?: number; longest?: number };
  strict: boolean;
  streaming: boolean;
  requestTimeoutMs: number;
  /** The limit on the first `initialize`. Undefined is the default. */
  initializeTimeoutMs?: number;
  policyTimeoutMs: number;
  pingIntervalMs: number;
  catchUp: number;
  /** At most `posts` posts to one channel in any `seconds`. */
  postRate?: { posts: number; seconds: number };
}

/**
 * The setting, if any, by which the operator keeps some of a server's channels or authors from the agent,
 * or has its posts wait for a person.
 * The server's own tools and context hooks know nothing of it, and would get round it.
 */
export function restrictedBy({
  builtIn,
  channels,
  authors,
}: ServerSettings): "channels.allow" | "authors.allow" | "channels.approve" | undefined {
  // Even our own connectors' tools can edit a post after it was approved.
  if (channels.approve?.length) return "channels.approve";
  if (builtIn) return undefined;
  if (!channels.allow.includes("*")) return "channels.allow";
  return authors && !authors.allow.includes("*") ? "authors.allow" : undefined;
}
