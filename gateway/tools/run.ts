import { withDigitStrings } from "../../util/exact-json.js";
import { withoutNulls, type JsonObject } from "../../util/json.js";
import type { Outcome } from "../../contract/outcome.js";
import { invalid, type Finding } from "../../contract/wording.js";
import { cut } from "../../contract/wording/phrases.js";
import { StoreUnavailable } from "../../queue/agent-store.js";
import type { Agent } from "../agent.js";
import { readInput } from "../arguments.js";
import { answerWith, UnknownTool } from "./answer.js";
import { isConfined, mayReadAnyChannel } from "./confinement.js";
import { ownTool } from "./table.js";
import type { Call, Tool } from "./tool.js";

// Any name can be called while its server is away.
const LONGEST_TRACED_NAME = 100;

const POSTING_TOOLS = new Set(["channel_publish", "speak_in_channel"]);

/** Runs one of our tools or a server's, for REST and MCP alike. Throws UnknownTool or TurnNotOpen. */
export function runTool(agent: Agent, name: string, args: JsonObject, call: Call): Promise<Outcome> {
  const { turnId } = call;
  if (turnId === undefined) return runAndAnswer(agent, name, args, call);
  const tool = cut(name, LONGEST_TRACED_NAME);
  const made = { tool, args, actsAtOnce: !ownTool(name, call.audience) };
  return agent.turns
    .during(turnId, made, (turn) => runAndAnswer(agent, name, args, Object.assign(call, { turn })))
    .catch((error: unknown) => {
      if (!(error instanceof StoreUnavailable)) throw error;
      return answerWith(agent, tool, () => ({ kind: "not-read" }));
    });
}

function runAndAnswer(agent: Agent, name: string, args: JsonObject, call: Call): Promise<Outcome> {
  return answerWith(
    agent,
    cut(name, LONGEST_TRACED_NAME),
    () => {
      if (agent.denies(name)) return { kind: "tool-denied", tool: name };
      const own = ownTool(name, call.audience);
      return own ? runOwn(agent, own, args, call) : runServers(agent, name, args, call);
    },
    POSTING_TOOLS.has(name) && (args.requestId ?? call.idempotencyKey),
    reportStart(agent, name, args, call),
  );
}

async function runServers(agent: Agent, name: string, args: JsonObject, call: Call): Promise<Finding> {
  const { relay } = agent;
  if (call.turnId !== undefined) {
    // The check needs the tool's class, and its server may only just have connected.
    if (!relay.toolNamed(name)) await relay.listTools();
    if (mayReadAnyChannel(agent, name) && (await isConfined(agent, call)))
      return { kind: "tool-unconfined", tool: name };
  }
  const finding = call.audience === "agent" ? await relay.callTool(name, args, call) : undefined;
  if (!finding) throw new UnknownTool();
  return finding;
}

function runOwn(agent: Agent, tool: Tool, args: JsonObject, call: Call) {
  const input = readInput(tool.input, withoutNulls(withDigitStrings(args)), true);
  if (input.problem === undefined) return tool.run(agent, input.data, call);
  return invalid(input.problem);
}

/** Tells the servers that observe this agent's tool calls of one more. Undefined when there is nothing to tell. */
function reportStart(agent: Agent, name: string, args: JsonObject, call: Call) {
  const { relay, context } = agent;
  if (!relay.observers.any) return undefined;
  const own = ownTool(name, call.audience);
  const relayed = !own && call.audience === "agent" ? relay.toolNamed(name) : undefined;
  const classes = (own ?? relayed)?.classes;
  if (!classes) return undefined;
  const toolCallId = context.random.uuid();
  const conversationId = call.turn?.conversation.id ?? context.agentId;
  const ids = { toolCallId, inferenceId: call.turnId ?? toolCallId, conversationId };
  return relay.observers.started(
    { ...ids, tool: name, class: classes, ...relayed?.provider },
    relayed?.offered.argumentsForServer(args) ?? args,
  );
}
