import { hash } from "node:crypto";
import { LRUCache } from "lru-cache";
import { z } from "zod";
import type { InferenceReply } from "../contract/shapes.js";
import type { NewEvent } from "../contract/events.js";
import type { JsonObject } from "../util/json.js";
import { invalid, type Finding } from "../contract/wording.js";
import type { InferenceEnd } from "../contract/wording/relay.js";
import type { AgentContext } from "../queue/agent-context.js";
import type { Change } from "../queue/change.js";
import { obstacleTo } from "../reach/obstacles.js";
import type { Inbound, Link } from "../reach/link.js";
import { invalidParams, RPC, RpcError, unavailable } from "../reach/rpc-error.js";

const SILENCE_MS = 10 * 60_000;
const MOST_WAITING_PER_SERVER = 100;
/** `max` would allocate room for all of them up front, for every agent. */
const ENDS_REMEMBERED = { maxSize: 10_000, sizeCalculation: () => 1 };
const STREAMING = "inferenceRequest.streaming";

export interface InboxPort {
  /** Gives the event's id. */
  append(change: Change, event: NewEvent<"inference-request" | "notice">): string;
  isFull(): boolean;
}

/** The params of a server's `inference/request`. */
const inferenceParams = z.object({
  messages: z.array(z.looseObject({ role: z.string() })).min(1),
  featureSet: z.string().nullish(),
  conversationId: z.string().nullish(),
  stream: z.boolean().nullish(),
  preferences: z.record(z.string(), z.unknown()).nullish(),
});

interface Waiting {
  eventId: string;
  link: Link;
  from: Inbound;
  stream: boolean;
  chunks: number;
  cancelTimer(): void;
  settle(answer: JsonObject | RpcError): void;
}

const denied = (capability: string) =>
  new RpcError(RPC.capabilityDenied, "Capability denied", { capability });

const digestOf = ({ content, error }: InferenceReply) => hash("sha256", JSON.stringify([content, error]));

/**
 * Servers' requests for inference, between their inbox event and the runtime's answer. They live in
 * memory alone: a request can't outlast its connection, nor a connection this process.
 */
export class InferenceRequests {
  readonly #waiting = new Map<string, Waiting>();
  readonly #ended = new LRUCache<string, { serverId: string; end: InferenceEnd; digest?: string }>(
    ENDS_REMEMBERED,
  );

  constructor(
    private readonly context: AgentContext,
    private readonly inbox: InboxPort,
  ) {}

  attach(link: Link): void {
    link.handle("inference/request", {
      capability: "inferenceRequest",
      namesFeatureSet: true,
      awaitsAgent: true,
      handle: (params, from) => this.#ask(link, params, from),
    });
    link.handle("notifications/cancelled", {
      exactIntegers: true,
      handle: ({ requestId }) => {
        const request = this.#waitingOn(link).find(({ from }) => from.requestId === requestId);
        if (request) this.#end(request, "cancelled", new RpcError(RPC.internal, "The request was cancelled"));
      },
    });
    link.on("drop", () => {
      for (const request of this.#waitingOn(link)) this.#end(request, "link-lost", unavailable("Link lost"));
    });
    link.on("grant", ({ grant }) => {
      if (grant.has("inferenceRequest")) return;
      for (const request of this.#waitingOn(link))
        this.#end(request, "not-permitted", denied("inferenceRequest"));
    });
  }

  /** Undefined for an event that this process knows nothing of. */
  answer(eventId: string, reply: InferenceReply): Finding | undefined {
    const request = this.#waiting.get(eventId);
    if (!request) return this.#tooLate(eventId, reply);
    const serverId = request.link.id;
    const obstacle = obstacleTo(this.context, request.link, "inferenceRequest");
    if (obstacle) return { kind: "inference-hindered", serverId, obstacle };
    if (reply.delta !== undefined) return this.#sendChunk(request, reply.delta, reply.index);

    const { content, error, model = "unknown", finishReason = "end_turn" } = reply;
    const { usage = { inputTokens: 0, outputTokens: 0 } } = reply;
    this.context.usage.add(serverId, "inputTokens", usage.inputTokens);
    this.context.usage.add(serverId, "outputTokens", usage.outputTokens);
    const answer =
      error === undefined ? { content, model, finishReason, usage } : new RpcError(RPC.internal, error);
    this.#end(request, "answered", answer, digestOf(reply));
    return { kind: "inference-sent", serverId, what: error === undefined ? "answer" : "error" };
  }

  #ask(link: Link, params: JsonObject, from: Inbound): Promise<JsonObject> {
    const parsed = inferenceParams.safeParse(params);
    if (!parsed.success || from.requestId === undefined) {
      throw invalidParams("inference/request must be a request with messages, each with a role");
    }
    const { messages, featureSet, conversationId, preferences, stream: wanted } = parsed.data;
    const stream = wanted === true && from.connection.grant.has(STREAMING);
    if (wanted && !stream && link.settings.strict) throw denied(STREAMING);
    if (!this.context.store.mayAct) throw unavailable("The host can't store the request right now");
    if (this.inbox.isFull()) throw unavailable("The agent's inbox is full");
    if (this.#waitingOn(link).length >= MOST_WAITING_PER_SERVER) {
      throw unavailable(`${MOST_WAITING_PER_SERVER} of this server's requests are already waiting`);
    }

    const event = {
      type: "inference-request" as const,
      wake: true,
      serverId: link.id,
      featureSet: featureSet ?? undefined,
      conversationId: conversationId ?? undefined,
      preferences: preferences ?? undefined,
      messages,
      stream,
    };
    return new Promise((resolve, reject) => {
      const settle: Waiting["settle"] = (answer) =>
        answer instanceof RpcError ? reject(answer) : resolve(answer);
      void this.context.store.change("retry", (change) => {
        const eventId = this.inbox.append(change, event);
        const request = { eventId, link, from, stream, chunks: 0, cancelTimer() {}, settle };
        this.#waiting.set(eventId, request);
        this.#restartTimer(request);
        this.context.trace({ type: "inference:requested", serverId: link.id, eventId });
      });
    });
  }

  #sendChunk(request: Waiting, delta: string, index = request.chunks): Finding {
    const { connection, requestId } = request.from;
    const serverId = request.link.id;
    if (!request.stream || !connection.grant.has(STREAMING))
      return { kind: "inference-not-streamed", serverId };
    if (index < request.chunks) return { kind: "inference-repeated", serverId, what: "chunk" };
    if (index > request.chunks) {
      return invalid(`the next chunk's index is ${request.chunks}`);
    }
    if (!connection.notify("inference/chunk", { requestId, index, delta })) {
      return { kind: "inference-hindered", serverId, obstacle: { code: "busy" } };
    }
    request.chunks++;
    this.#restartTimer(request);
    return { kind: "inference-sent", serverId, what: "chunk" };
  }

  #tooLate(eventId: string, reply: InferenceReply): Finding | undefined {
    const ended = this.#ended.get(eventId);
    if (!ended) return undefined;
    const { serverId, end, digest } = ended;
    if (digest === digestOf(reply)) return { kind: "inference-repeated", serverId, what: "answer" };
    return { kind: "inference-over", serverId, end };
  }

  #restartTimer(request: Waiting): void {
    request.cancelTimer();
    request.cancelTimer = this.context.clock.after(SILENCE_MS, () =>
      this.#end(request, "timed-out", unavailable("The runtime didn't answer in time")),
    );
  }

  #end(request: Waiting, end: InferenceEnd, answer: JsonObject | RpcError, digest?: string): void {
    const { eventId } = request;
    const serverId = request.link.id;
    request.cancelTimer();
    request.settle(answer);
    this.#waiting.delete(eventId);
    this.#ended.set(eventId, { serverId, end, digest });
    this.context.trace({ type: "inference:ended", serverId, eventId, how: end });
  }

  #waitingOn(link: Link): Waiting[] {
    return [...this.#waiting.values()].filter((request) => request.link === link);
  }
}
