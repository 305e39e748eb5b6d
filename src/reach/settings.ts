/** Where a server is. Paths are absolute and variables are already filled in. */
export type Endpoint =
  | { kind: "stdio"; command: string; args: string[]; env: Record<string, string>; cwd: string }
  /** `ws://`, `wss://` or `mcpl://`, as configured. */
  | { kind: "websocket"; url: string; token?: string; headers: Record<string, string> }
  /** A plain MCP server over Streamable HTTP; with `sse`, over the older HTTP+SSE. */
  | { kind: "http"; url: string; token?: string; headers: Record<string, string>; sse?: true };

export interface ServerSettings {
  id: string;
  endpoint: Endpoint;
  /** Capability patterns; undefined is the default grant. */
  grant?: string[];
  assume: string[];
  channels: { allow: string[]; open: string[] };
  tools: { allow: string[]; deny: string[] };
  reconnect: boolean;
  strict: boolean;
  streaming: boolean;
  requestTimeoutMs: number;
  policyTimeoutMs: number;
  pingIntervalMs: number;
  catchUp: number;
  /** At most `posts` posts to one channel in any `seconds`. */
  postRate?: { posts: number; seconds: number };
}
