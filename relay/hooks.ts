import { isObject, type JsonObject } from "../util/json.js";
import type { AgentContext } from "../queue/agent-context.js";
import type { Grant } from "../reach/capabilities.js";
import { obstacleTo } from "../reach/obstacles.js";
import type { Link } from "../reach/link.js";
import { blocksOf, type Spill } from "./content.js";
import { describeModel } from "./model.js";
import { restrictedBy } from "../reach/settings.js";
import { failureOf } from "./replies.js";

const HOOK_TIMEOUT_MS = 5000;
const POSITIONS = ["system", "beforeUser", "afterUser"] as const;
const OBSERVE = "contextHooks.beforeInference.observe";

type Position = (typeof POSITIONS)[number];
const injecting = (position: Position) => `contextHooks.beforeInference.inject.${position}` as const;
const HOOK_CAPABILITIES = [OBSERVE, ...POSITIONS.map(injecting)] as const;

export interface HookedTurn {
  turnId: string;
  conversationId: string;
  turnIndex: number;
  userMessage?: string;
  model?: JsonObject;
}

export interface Injection {
  serverId: string;
  position: Position;
  /** Text, or content blocks. */
  content: unknown;
  namespace?: string;
  metadata?: JsonObject;
}

/** What one server adds to a turn. A server that is away, slow or failing adds nothing. */
export async function runHook(
  context: AgentContext,
  link: Link,
  turn: HookedTurn,
  spill: Spill,
): Promise<Injection[]> {
  const { id: serverId, connection } = link;
  // Injections can quote any channel and any author, so beside a narrowed list the grant must ask for them.
  if (!link.settings.grant && restrictedBy(link.settings)) return [];
  if (!connection || HOOK_CAPABILITIES.every((path) => obstacleTo(context, link, path))) return [];
  const params = {
    inferenceId: turn.turnId,
    conversationId: turn.conversationId,
    turnIndex: turn.turnIndex,
    userMessage: connection.grant.has(OBSERVE) ? (turn.userMessage ?? null) : null,
    model: describeModel(turn.model),
  };
  const reply = await connection.request("context/beforeInference", params, { timeoutMs: HOOK_TIMEOUT_MS });
  if (reply.kind !== "result") {
    context.trace({ type: "hook:failed", serverId, reason: failureOf(reply) });
    return [];
  }
  const { contextInjections, featureSet }: JsonObject = isObject(reply.result) ? reply.result : {};
  const offered: unknown[] = Array.isArray(contextInjections) ? contextInjections : [];
  const off = typeof featureSet === "string" && connection.featureSets.get(featureSet)?.on === false;
  const injections = off
    ? []
    : offered.flatMap((injection) => admitted(serverId, injection, connection.grant) ?? []);
  const dropped = offered.length - injections.length;
  if (dropped > 0) context.trace({ type: "hook:injections-dropped", serverId, dropped });
  return Promise.all(injections.map((injection) => presented(injection, spill)));
}

async function presented(injection: Injection, spill: Spill): Promise<Injection> {
  const blocks = blocksOf(injection.content);
  const shown = await spill(blocks);
  const plainText = shown === blocks && typeof injection.content === "string";
  return plainText ? injection : { ...injection, content: shown };
}

function admitted(serverId: string, offered: unknown, grant: Grant): Injection | undefined {
  if (!isObject(offered)) return undefined;
  const { content, namespace, metadata } = offered;
  const position = POSITIONS.find((known) => known === offered.position);
  if (!position || !grant.has(injecting(position))) return undefined;
  if (typeof content !== "string" && !Array.isArray(content)) return undefined;
  return {
    serverId,
    position,
    content,
    namespace: typeof namespace === "string" ? namespace : undefined,
    metadata: isObject(metadata) ? metadata : undefined,
  };
}
