import type { InboxEvent, InboxPage } from "../contract/events.js";
import type { Outcome } from "../contract/outcome.js";
import type { PostState, PostView } from "../contract/posts.js";
import type { TurnPhase } from "../contract/turns.js";
import type { SettingsPatch } from "../contract/settings.js";
import { Connection, path, type Call, type ClientOptions } from "./connection.js";
import { streamEvents, type EventOptions } from "./events.js";
import { Run, type RunOptions, type TurnHandler } from "./run.js";
import type * as Shape from "./shapes.js";
import type { AudienceOptions, CallOptions } from "./shapes.js";
import {
  isKeyed,
  toolCall,
  type OutcomeWith,
  type SpeechData,
  type ToolArguments,
  type ToolName,
  type ToolOutcome,
} from "./tools.js";

type Repeating = Pick<Call, "repeatable" | "requestId">;

/** One agent's view of a gateway. A refusal is an Outcome; a call that got no answer throws a GatewayError. */
export class GatewayClient {
  readonly #connection: Connection;
  readonly #consumer = crypto.randomUUID();

  constructor(options: ClientOptions) {
    this.#connection = new Connection({ ...options });
  }

  /**
   * Calls `handler` for each turn, and speaks what it returns. Resolves once `signal` has stopped it. Rejects only
   * for what waiting can't mend, such as a wrong token or address.
   */
  run(handler: TurnHandler, options: RunOptions = {}): Promise<void> {
    return new Run(this.#connection, handler, options).untilStopped();
  }

  /** Inbox events, in order, across restarts. Ends when `signal` aborts or another consumer takes over. */
  events(options: EventOptions = {}): AsyncGenerator<InboxEvent, void> {
    return streamEvents(this.#connection, { ...options, consumer: options.consumer ?? this.#consumer });
  }

  /** One page. Reading acknowledges nothing. */
  inbox(query: Shape.InboxQuery = {}, options?: CallOptions): Promise<InboxPage> {
    return this.#get("/v1/inbox", options, query);
  }

  /** Marks an event, and all before it, as handled. */
  async ack(id: string, options?: AudienceOptions): Promise<void> {
    await this.#post("/v1/inbox/ack", { id, audience: options?.audience }, { repeatable: true }, options);
  }

  /** The gateway's tools and the servers' own, to offer to a model. */
  tools(options?: AudienceOptions): Promise<Shape.ToolList> {
    return this.#get("/v1/tools", options, { audience: options?.audience });
  }

  /** One of the gateway's own tools, with typed arguments. */
  call<Name extends ToolName>(name: Name, args: ToolArguments[Name], options?: AudienceOptions) {
    return this.callTool(name, args, options) as Promise<ToolOutcome<Name>>;
  }

  /** Any tool, with whatever arguments a model gave. */
  async callTool(name: string, args: object = {}, options?: AudienceOptions): Promise<Outcome> {
    const body: Record<string, unknown> = { ...args };
    const key = isKeyed(name) ? (body.requestId ??= crypto.randomUUID()) : undefined;
    const requestId = typeof key === "string" ? key : undefined;
    const { audience, signal } = options ?? {};
    return this.#connection.json({ ...toolCall(name, body), query: { audience }, requestId, signal });
  }

  /** Sends what a model said: to the event that it answers, and wherever its `>>` lines say. */
  speak(speech: Shape.Speech, options?: CallOptions): Promise<OutcomeWith<SpeechData>> {
    const requestId = speech.requestId ?? crypto.randomUUID();
    return this.#post("/v1/speech", { ...speech, requestId }, { repeatable: true, requestId }, options);
  }

  async post(requestId: string, options?: CallOptions): Promise<PostView> {
    return this.#get(path`/v1/posts/${requestId}`, options);
  }

  async posts(query: { state?: PostState; limit?: number } = {}, options?: CallOptions): Promise<PostView[]> {
    return (await this.#get<{ posts: PostView[] }>("/v1/posts", options, query)).posts;
  }

  /** The answer's state says whether the cancel came in time. */
  async cancelPost(requestId: string, options?: CallOptions): Promise<PostView> {
    const call = { path: path`/v1/posts/${requestId}`, repeatable: true, signal: options?.signal };
    return this.#connection.json({ method: "DELETE", ...call });
  }

  /** Starts typing, and runs the servers' context hooks. */
  startTurn(start: Shape.TurnStart = {}, options?: CallOptions): Promise<Shape.Turn> {
    return this.#post("/v1/turns", start, { repeatable: false }, options);
  }

  async sendChunk(turnId: string, delta: string, options?: CallOptions): Promise<void> {
    await this.#post(path`/v1/turns/${turnId}/chunks`, { delta }, { repeatable: false }, options);
  }

  /** The answer gives the phase that stands, which is the first. */
  async endTurn(turnId: string, end: Shape.TurnEnd, options?: CallOptions): Promise<{ phase: TurnPhase }> {
    return this.#post(path`/v1/turns/${turnId}/end`, end, { repeatable: true }, options);
  }

  /** Answers an `inference-request` event, or sends a chunk of the answer. */
  async answerInference(
    eventId: string,
    reply: Shape.InferenceReply,
    options?: CallOptions,
  ): Promise<Outcome> {
    const repeatable = "index" in reply && reply.index !== undefined;
    return this.#post(path`/v1/inference/${eventId}`, reply, { repeatable }, options);
  }

  settings(options?: CallOptions): Promise<Shape.SettingsView> {
    return this.#get("/v1/settings", options);
  }

  /** Changes the settings that are given, and keeps the others. */
  changeSettings(patch: SettingsPatch, options?: CallOptions): Promise<Shape.SettingsView> {
    const call = { path: "/v1/settings", body: patch, repeatable: true, signal: options?.signal };
    return this.#connection.json({ method: "PATCH", ...call });
  }

  async servers(options?: CallOptions): Promise<Shape.Server[]> {
    return (await this.#get<{ servers: Shape.Server[] }>("/v1/servers", options)).servers;
  }

  usage(options?: CallOptions): Promise<Shape.Usage> {
    return this.#get("/v1/usage", options);
  }

  /** Large media, or a long tool result. */
  async blob(id: string, options?: CallOptions): Promise<Blob> {
    const call = { path: path`/v1/blobs/${id}`, repeatable: true, signal: options?.signal };
    return this.#connection.send({ method: "GET", ...call }, (received) => received.blob());
  }

  #get<Answer>(path: string, options?: CallOptions, query?: object): Promise<Answer> {
    return this.#connection.json({ method: "GET", path, query, repeatable: true, signal: options?.signal });
  }

  #post<Answer>(path: string, body: object, how: Repeating, options?: CallOptions): Promise<Answer> {
    return this.#connection.json({ method: "POST", path, body, ...how, signal: options?.signal });
  }
}
