import { messageOf, type JsonObject } from "../../contract/json.js";
import type { Outcome } from "../../contract/outcome.js";
import { outcomeOf, type Finding } from "../../contract/wording.js";
import { withoutQuoted } from "../../contract/wording/phrases.js";
import { StoreUnavailable } from "../../queue/agent-store.js";
import type { Agent } from "../agent.js";
import { readInput, withoutNulls } from "../arguments.js";
import { ownTool, type PreparedTool } from "./table.js";
import type { Call } from "./tool.js";

// Any name can be called while its server is away.
const LONGEST_TRACED_NAME = 100;

export class UnknownTool extends Error {}

/** The one place where a tool's end is worded and traced. */
export async function answerWith(agent: Agent, tool: string, work: () => Promise<Finding>): Promise<Outcome> {
  const { clock, trace } = agent.context;
  const startedMs = clock.monotonicMs();
  const tookMs = () => Math.round((clock.monotonicMs() - startedMs) * 100) / 100;
  let outcome: Outcome;
  try {
    outcome = outcomeOf(await work());
  } catch (error) {
    if (!(error instanceof StoreUnavailable)) {
      if (!(error instanceof UnknownTool))
        trace({ type: "tool:failed", tool, error: messageOf(error), tookMs: tookMs() });
      throw error;
    }
    outcome = outcomeOf({ kind: "not-read" });
  }
  const { ok, code, effect } = outcome;
  const text = ok ? undefined : withoutQuoted(outcome.text);
  trace({ type: "tool:completed", tool, code, effect, isError: !ok, tookMs: tookMs(), text });
  return outcome;
}

/** Runs one of our tools or a server's, for REST and MCP alike. Throws UnknownTool. */
export function runTool(agent: Agent, name: string, args: JsonObject, call: Call): Promise<Outcome> {
  return answerWith(agent, name.slice(0, LONGEST_TRACED_NAME), async () => {
    const own = ownTool(name, call.audience);
    if (own) return runOwn(agent, own, args, call);
    const finding = call.audience === "agent" ? await agent.relay.callTool(name, args, call) : undefined;
    if (!finding) throw new UnknownTool();
    return finding;
  });
}

function runOwn(agent: Agent, { tool }: PreparedTool, args: JsonObject, call: Call) {
  const input = readInput(tool.input, withoutNulls(args), true);
  if (input.problem === undefined) return tool.run(agent, input.data, call);
  return { kind: "invalid-arguments", problem: input.problem } as const;
}
