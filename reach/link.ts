import type { Cancellation } from "../util/cancellation.js";
import type { Clock } from "../util/clock.js";
import type { RefusalReason } from "../contract/events.js";
import type { JsonObject } from "../util/json.js";
import type { Random } from "../util/random.js";
import type { Impact } from "../contract/manifest-change.js";
import type { Reach } from "../contract/reach.js";
import type { Trace } from "../contract/traces.js";
import type { Capability, Grant } from "./capabilities.js";
import type { FeatureSet } from "./manifest.js";
import type { Answer, Reply } from "./reply.js";
import type { ServerSettings } from "./settings.js";
import type { OpenTransport } from "./transport/transport.js";

export type { Answer, Reply };

export interface Progress {
  progress: number;
  total?: number;
  message?: string;
}

export interface RequestOptions {
  /** The server's `requestTimeoutMs` by default. */
  timeoutMs?: number;
  /** Ends the wait and sends `notifications/cancelled`. */
  cancellation?: Cancellation;
  /** The answer is passed on, so its big integers stay marked for `exactJson`. Otherwise they are strings of digits. */
  exactIntegers?: boolean;
  /** Gets an answer that came after the timeout, in wire order with the answers that callers await. */
  onLate?: (answer: Answer) => void;
  /** The called tool's schema, which can ask for arguments to be repeated in HTTP headers. */
  inputSchema?: JsonObject;
  /** In W3C Trace Context. It goes in `_meta`. */
  traceparent?: string;
  /** Asks for progress. Each step forward starts the timeout again, until `LIMITS.toolCallMs` have passed. */
  onProgress?: (progress: Progress) => void;
}

/** One transport whose policy is settled. A reconnect makes a new one. */
export interface Connection {
  /** Empty once the connection has dropped. */
  readonly grant: Grant;
  /** What its manifest offers, with the server's `assume`. */
  readonly advertised: Grant;
  /** As the grant in force leaves them. Empty once the connection has dropped. */
  readonly featureSets: ReadonlyMap<string, FeatureSet>;
  /** What the server says about using its tools. */
  readonly instructions: string | undefined;
  /** Never rejects. */
  request(method: string, params: JsonObject, options?: RequestOptions): Promise<Reply>;
  /** False when it certainly wasn't sent. */
  notify(method: string, params: JsonObject): boolean;
}

export interface Inbound {
  connection: Connection;
  /** The frame's size. */
  bytes: number;
  /** Undefined when it came as a notification. */
  requestId?: string | number;
}

/** A method that servers call, as a request or as a notification. Handlers start in wire order. */
export interface InboundMethod {
  /** Checked against the live grant before `handle` runs. */
  capability?: Capability;
  /** Also check `params.featureSet` against the manifest (MCPL §6). */
  namesFeatureSet?: boolean;
  /** As in `RequestOptions`, for its params. */
  exactIntegers?: boolean;
  /** `params: null` is invalid. For other methods it is read as no params. */
  refusesNull?: boolean;
  /** Its promise waits for the agent. Any other handler's promise counts as a backlog, which pauses reading. */
  awaitsAgent?: boolean;
  /** Returns the result or a promise of it, or throws an RpcError. */
  handle(params: JsonObject, from: Inbound): unknown;
  /** Answers at once before the policy's receipt; `handle` still runs when the grant is live. */
  answerEarly?(params: JsonObject): unknown;
  /** A call was refused without reaching `handle`. `params` is absent if they couldn't be read. */
  refused?(reason: RefusalReason, params?: JsonObject): void;
}

export interface LinkStatus {
  reach: Reach;
  sinceMs: number;
  nextAttemptAtMs?: number;
  /** Gone because the operator asked. */
  disconnected: boolean;
  /** Free of secrets. */
  lastError?: string;
}

/** Listeners run at once, before the next frame is handled. */
export interface LinkEvents {
  /** The policy is settled. Calls that came early are handled right after. */
  up: [connection: Connection];
  /** The grant or manifest of a live connection changed. */
  grant: [connection: Connection];
  /** The server changed its manifest, and the policy that came of it is settled. */
  manifest: [impacts: Impact[]];
  /** A connection that was up has ended. */
  drop: [connection: Connection];
  reach: [status: LinkStatus];
  /** New settings hold, without a new transport. */
  settings: [settings: ServerSettings];
}

export interface LinkPorts {
  clock: Clock;
  random: Random;
  trace: Trace;
  /** Asked before each request and notification of a Connection: is the lease still ours? */
  mayAct(): boolean;
  /** Undefined while the store's backlog is small. Otherwise reading pauses until this resolves. */
  whenRoom?(): Promise<void> | undefined;
  /** The real transports by default. */
  openTransport?: OpenTransport;
}

/** One configured server, through all its connections: what the rest of the gateway sees of it. */
export interface Link {
  readonly id: string;
  readonly settings: ServerSettings;
  readonly status: LinkStatus;
  /** Set exactly while the reach is `up`. */
  readonly connection: Connection | undefined;
  on<E extends keyof LinkEvents>(event: E, listener: (...args: LinkEvents[E]) => void): void;
  /** Unknown methods are answered -32601. */
  handle(method: string, inbound: InboundMethod): void;
}
