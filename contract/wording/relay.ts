import type { JsonObject } from "../../util/json.js";
import type { Obstacle } from "../obstacle.js";
import {
  done,
  outcome,
  noEffect,
  inDoubt,
  type Code,
  type Effect,
  type Next,
  type Outcome,
} from "../outcome.js";
import { ADVICE, causeOf, CONSEQUENCES, retryData } from "./obstacles.js";
import { named, quoted, sentences } from "./phrases.js";

/** What kept a request to a server from giving a result. */
export type CallObstacle =
  | Obstacle
  /** An error answer that may have come part of the way through. */
  | { code: "failed"; words: string; badArguments: boolean }
  /** The tool began, and wanted another round that it didn't get. */
  | { code: "unfinished"; why: "needs-input" | "cut-short" }
  | { code: "cancelled" }
  | { code: "busy" }
  | { code: "tools-unlisted" };

/** Why the state that came with a result isn't safely kept. `problem` is a clause. */
export type StateFault = { kind: "rejected"; problem: string } | { kind: "unsaved" };

export type InferenceEnd =
  "answered" | "timed-out" | "cancelled" | "link-lost" | "not-permitted" | "forgotten";

function explain(obstacle: CallObstacle, serverId: string, act: string): [Code, Effect, Next, string] {
  const server = `server ${named(serverId)}`;
  switch (obstacle.code) {
    case "failed": {
      const cause = `${server} answered with an error, saying ${quoted(obstacle.words)}`;
      return ["tool-error", "unknown", obstacle.badArguments ? "fix-call" : "check-first", cause];
    }
    case "unfinished": {
      const cause =
        obstacle.why === "needs-input"
          ? `${server} stopped to ask for input from a user or a model, which this host can't give`
          : `${server} hadn't finished when this host stopped asking it to go on`;
      return ["tool-error", "unknown", "check-first", cause];
    }
    case "cancelled":
      return ["cancelled", "none", "none", "the call was cancelled first"];
    case "busy":
      return ["rate-limited", "none", "retry-later", `${server} is still busy with earlier calls`];
    case "tools-unlisted":
      return ["server-connecting", "none", "retry-soon", `${server} has yet to list its tools`];
    default:
      return [obstacle.code, ...CONSEQUENCES[obstacle.code].post, causeOf(obstacle, serverId, act)];
  }
}

/** `lead` opens the sentence, for when nothing happened and for when something may have. */
function hindered(
  obstacle: CallObstacle,
  act: string,
  lead: { none: string; unknown: string },
  data: { serverId: string } & JsonObject,
): Outcome {
  const [code, effect, next, cause] = explain(obstacle, data.serverId, act);
  const text = sentences(`${effect === "none" ? lead.none : lead.unknown}: ${cause}.`, ADVICE[next]);
  const retry = obstacle.code === "server-down" && retryData(obstacle);
  return outcome(code, effect, next, text, { ...data, ...retry });
}

const stateFaultClause = (fault: StateFault) =>
  fault.kind === "rejected"
    ? `this host didn't keep the state that it returned (${fault.problem}), so the next call starts from the earlier state`
    : "this host hasn't been able to save the new state yet, and a restart before it does would lose that state";

const ENDED: Record<Exclude<InferenceEnd, "answered">, [Code, string]> = {
  "timed-out": ["expired", "was already told that no answer came in time"],
  cancelled: ["cancelled", "has withdrawn its request"],
  "link-lost": ["expired", "lost the connection on which it asked"],
  "not-permitted": ["not-permitted", "is no longer allowed to ask for inference"],
  forgotten: ["expired", "is no longer waiting, because its request was answered earlier or has lapsed"],
};

type ToolCall = {
  serverId: string;
  tool: string;
};

type Rollback = {
  serverId: string;
  checkpoint: string;
};

export const RELAY_WORDING = {
  "tool-ran": ({ serverId, result }: { serverId: string; result: JsonObject }) =>
    result.isError === true
      ? inDoubt(
          "tool-error",
          "The tool reported an error, and may have done part of its work. Read its result before you call it again.",
          { serverId, result },
        )
      : done("The tool ran, and its result follows.", { serverId, result }),

  /** MCP clients see only the result, so the warning goes there too. */
  "tool-ran-without-state": (found: ToolCall & { result: { content: unknown[] }; fault: StateFault }) => {
    const text = `Tool ${named(found.tool)} ran, but ${stateFaultClause(found.fault)}. ${ADVICE["check-first"]}`;
    const content = [...found.result.content, { type: "text", text }];
    const result = { ...found.result, content, isError: true };
    return inDoubt("partial", text, { serverId: found.serverId, result });
  },

  "tool-hindered": ({ serverId, tool, obstacle }: ToolCall & { obstacle: CallObstacle }) =>
    hindered(
      obstacle,
      "call it",
      { none: `Tool ${named(tool)} didn't run`, unknown: `Tool ${named(tool)} may have run` },
      { serverId },
    ),

  "rolled-back": ({ serverId, checkpoint, saved }: Rollback & { saved: boolean }) => {
    const happened = `Server ${named(serverId)} rolled back to checkpoint ${named(checkpoint)}`;
    const data = { serverId, checkpoint };
    return saved
      ? done(`${happened}.`, data)
      : inDoubt("partial", `${happened}, but ${stateFaultClause({ kind: "unsaved" })}.`, data);
  },

  "rollback-hindered": ({ serverId, checkpoint, obstacle }: Rollback & { obstacle: CallObstacle }) =>
    hindered(
      obstacle,
      "roll back",
      { none: "Nothing was rolled back", unknown: "The rollback may have happened, in whole or in part" },
      { serverId, checkpoint },
    ),

  "inference-sent": ({ serverId, what }: { serverId: string; what: "answer" | "chunk" | "error" }) =>
    done(`The ${what} was sent to server ${named(serverId)}.`, { serverId }),

  "inference-repeated": ({ serverId, what }: { serverId: string; what: "answer" | "chunk" }) =>
    outcome(
      "already",
      "done",
      "none",
      `Server ${named(serverId)} was already sent this ${what}, so it wasn't sent again.`,
      { serverId },
    ),

  "inference-not-streamed": ({ serverId }: { serverId: string }) =>
    noEffect(
      "not-permitted",
      `The chunk wasn't sent: this request of server ${named(serverId)} isn't streamed. It still awaits the whole answer.`,
      { serverId },
    ),

  "inference-hindered": ({ serverId, obstacle }: { serverId: string; obstacle: CallObstacle }) =>
    hindered(
      obstacle,
      "answer",
      { none: "Nothing was sent", unknown: "It may have been sent" },
      { serverId },
    ),

  "inference-over": ({ serverId, end }: { serverId: string; end: InferenceEnd }) => {
    const [code, why]: [Code, string] =
      end === "answered" ? ["key-reused", "was already sent a different answer"] : ENDED[end];
    const text = `This wasn't sent: server ${named(serverId)} ${why}. Sending it again won't help.`;
    return noEffect(code, text, { serverId });
  },
};
