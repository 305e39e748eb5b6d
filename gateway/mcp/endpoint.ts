import { z } from "zod";
import type { Cancellation } from "../../util/cancellation.js";
import { exactJson } from "../../util/exact-json.js";
import { isObject } from "../../util/json.js";
import { MultiMap } from "../../util/multi-map.js";
import { HANDSHAKE_VERSIONS, STATELESS_VERSION } from "../../contract/mcp-versions.js";
import { named } from "../../contract/wording/phrases.js";
import { StoreUnavailable } from "../../queue/agent-store.js";
import { RPC, RpcError } from "../../reach/rpc-error.js";
import type { Agent } from "../agent.js";
import { Problem, badRequest } from "../http/problem.js";
import { sendJsonText } from "../http/respond.js";
import { Exchange, type McpCall } from "./exchange.js";
import { SESSION_HEADER, versionIn } from "./headers.js";
import { HANDSHAKE_METHODS, type Method } from "./methods.js";

const MOST_IN_A_BATCH = 100;

const envelope = z.compile(
  z.object({
    jsonrpc: z.literal("2.0"),
    id: z.union([z.number(), z.string()]).optional(),
    method: z.string().optional(),
    params: z.unknown().optional(),
  }),
);
type Message = z.infer<typeof envelope>;

let revision2026: typeof import("./revision-2026.js") | undefined;

const callsInFlight = new MultiMap<Cancellation>();
const callKey = ({ context }: Agent, { request }: McpCall, id: unknown) =>
  `${JSON.stringify(id)} ${String(request.headers[SESSION_HEADER])} ${context.agentId}`;

function readMessage(value: unknown): Message {
  const parsed = envelope.safeParse(value);
  if (parsed.success && (parsed.data.method ?? parsed.data.id) !== undefined) return parsed.data;
  throw badRequest("The body isn't a JSON-RPC 2.0 message.");
}

/** Two clients that send no session id may use one request id at once. Then neither call is cancelled. */
function cancel(agent: Agent, http: McpCall, params: unknown): void {
  const calls = callsInFlight.get(callKey(agent, http, isObject(params) ? params.requestId : undefined));
  if (calls.length === 1) calls[0]?.withdraw();
}

function rpcErrorOf(error: unknown): object {
  if (error instanceof RpcError) return { code: error.code, message: error.message, data: error.data };
  const message =
    error instanceof StoreUnavailable
      ? "The gateway can't reach its store right now. Try again later."
      : "The gateway failed, and the call may have taken effect.";
  return { code: RPC.internal, message };
}

/** Undefined for a message that gets no answer, or got it on a stream. */
async function answer(
  agent: Agent,
  { id, method: name, params }: Message,
  http: McpCall,
  methods: ReadonlyMap<string, Method>,
): Promise<object | undefined> {
  if (name === "notifications/cancelled") cancel(agent, http, params);
  if (id === undefined || name === undefined) return undefined;
  const key = callKey(agent, http, id);
  const exchange = new Exchange(agent, http, id, params);
  const { cancellation } = exchange.call;
  callsInFlight.add(key, cancellation);
  try {
    const method = methods.get(name);
    if (!method) throw new RpcError(RPC.methodNotFound, `There is no method ${named(name)}.`);
    return exchange.end({ jsonrpc: "2.0", id, result: await method(exchange) });
  } catch (error) {
    return exchange.end({ jsonrpc: "2.0", id, error: rpcErrorOf(error) });
  } finally {
    callsInFlight.delete(key, cancellation);
  }
}

/** MCP 2025-03-26 allows batches. */
async function answerBatch(agent: Agent, batch: unknown[], http: McpCall): Promise<object[] | undefined> {
  if (batch.length === 0 || batch.length > MOST_IN_A_BATCH) {
    throw badRequest(`A batch holds 1 to ${MOST_IN_A_BATCH} messages.`);
  }
  const answers = await Promise.all(
    batch.map(readMessage).map((message) => answer(agent, message, http, HANDSHAKE_METHODS)),
  );
  const given = answers.filter((one) => one !== undefined);
  return given.length > 0 ? given : undefined;
}

async function answerAs2026(agent: Agent, http: McpCall): Promise<object | undefined> {
  const message = readMessage(http.body);
  const { refusalOf, METHODS } = (revision2026 ??= await import("./revision-2026.js"));
  const refusal = refusalOf(http);
  if (!refusal) return answer(agent, message, http, METHODS);
  const error = rpcErrorOf(refusal.error);
  sendJsonText(http.response, refusal.status, exactJson({ jsonrpc: "2.0", id: message.id ?? null, error }));
  return undefined;
}

function answerAnyRevision(agent: Agent, http: McpCall): Promise<object | undefined> {
  const { body, request } = http;
  const version = request.headers["mcp-protocol-version"] as string | undefined;
  const hasHandshake = version === undefined || HANDSHAKE_VERSIONS.includes(version);
  if (versionIn(body) !== undefined || (!hasHandshake && version >= "2026")) return answerAs2026(agent, http);
  if (!hasHandshake) {
    const supported = [STATELESS_VERSION, ...HANDSHAKE_VERSIONS].join(", ");
    throw new Problem(
      400,
      "unsupported-protocol-version",
      `MCP-Protocol-Version must be one of ${supported}.`,
    );
  }
  return Array.isArray(body)
    ? answerBatch(agent, body, http)
    : answer(agent, readMessage(body), http, HANDSHAKE_METHODS);
}

/** MCP Streamable HTTP, with no session to lose. */
export async function serveMcp(agent: Agent, http: McpCall): Promise<unknown> {
  const answered = await answerAnyRevision(agent, http);
  if (!answered && !http.response.headersSent) http.response.writeHead(202).end();
  return answered;
}
