import type { Cancellation } from "../../util/cancellation.js";
import { sleep, type Clock } from "../../util/clock.js";
import { isObject, type JsonObject } from "../../util/json.js";
import type { Finding } from "../../contract/wording.js";
import type { CallObstacle } from "../../contract/wording/relay.js";
import type { AgentContext } from "../../queue/agent-context.js";
import type { Answer, Link, Progress, RequestOptions, Reply } from "../../reach/link.js";
import { obstacleTo } from "../../reach/obstacles.js";
import { toolResult, type Spill } from "../content.js";
import { obstacleOf, UNREADABLE } from "../replies.js";
import type { ServerState } from "../state/server-state.js";
import type { Entry, ToolCatalogue } from "./catalogue.js";

/** For a call that goes in rounds; both as in the official client. */
const MOST_ROUNDS = 10;
const ROUND_GAP_MS = 250;

export interface Caller {
  cancellation: Cancellation;
  traceparent?: string;
  onProgress?: (progress: Progress) => void;
}

function stateIn(result: unknown): JsonObject | undefined {
  const state = isObject(result) ? result.state : undefined;
  return isObject(state) && "checkpoint" in state ? state : undefined;
}

/** Calls one server's tools. A call without state touches nothing but the link. */
export class ToolCaller {
  constructor(
    private readonly context: AgentContext,
    private readonly link: Link,
    private readonly catalogue: ToolCatalogue,
    private readonly state: ServerState,
    private readonly spill: Spill,
  ) {}

  /** Undefined when the server has no such tool. */
  call(name: string, args: JsonObject, caller: Caller): Promise<Finding | undefined> {
    return this.#whenSaved(name, () => this.#callInTurn(name, args, caller));
  }

  /** A call carries the latest checkpoint, which is committed before it may leave. */
  #whenSaved(name: string, work: () => Promise<Finding | undefined>): Promise<Finding | undefined> {
    const { state } = this;
    const { saving } = state.checkpoints;
    if (!saving) return work();
    const refused = this.#hindered(name, { code: "store-refused" });
    if (!this.context.store.mayAct) return Promise.resolve(refused);
    return state.savedSoon(saving).then((saved) => (saved ? work() : refused));
  }

  #callInTurn(name: string, args: JsonObject, caller: Caller): Promise<Finding | undefined> {
    const tool = this.catalogue.get(name);
    if (!tool) return this.#callUnlisted(name, args, caller);
    const featureSet = tool.featureSet ?? this.state.usualFeatureSet;
    if (!this.state.isHostManaged(featureSet)) return this.#send(name, tool, featureSet, args, caller);

    const { clock } = this.context;
    const deadlineMs = clock.monotonicMs() + this.link.settings.requestTimeoutMs;
    return this.state.inTurn(featureSet, () =>
      this.#whenSaved(name, async () => {
        if (clock.monotonicMs() >= deadlineMs) return this.#hindered(name, { code: "busy" });
        const now = this.catalogue.get(name);
        return now && this.#send(name, now, featureSet, args, caller);
      }),
    );
  }

  async #callUnlisted(name: string, args: JsonObject, caller: Caller): Promise<Finding | undefined> {
    await this.catalogue.settled();
    if (this.catalogue.get(name)) return this.call(name, args, caller);
    if (this.catalogue.current) return undefined;
    return this.#hindered(name, obstacleTo(this.context, this.link, "tools") ?? { code: "tools-unlisted" });
  }

  async #send(
    name: string,
    tool: Entry,
    featureSet: string,
    args: JsonObject,
    caller: Caller,
  ): Promise<Finding> {
    const { context, link, state } = this;
    const obstacle: CallObstacle | undefined = tool.allowed
      ? obstacleTo(context, link, "tools")
      : { code: "not-permitted" };
    if (obstacle) return this.#hindered(name, obstacle);

    const params = state.addTo(
      { name: tool.definition.name, arguments: tool.offered.argumentsForServer(args) },
      featureSet,
    );
    const from = state.checkpoints.originOf(featureSet);
    const onLate = (late: Answer) => {
      const returned = late.kind === "result" && stateIn(late.result);
      if (returned) void state.keep(featureSet, returned, from);
    };
    const connection = link.connection!;
    const options: RequestOptions = {
      cancellation: caller.cancellation,
      traceparent: caller.traceparent,
      exactIntegers: true,
      inputSchema: tool.definition.inputSchema,
      onLate,
      onProgress: (progress) => caller.onProgress?.(progress),
    };
    const first = await connection.request("tools/call", params, options);
    if (first.kind !== "not-sent") context.usage.countToolCall(link.id);
    const reply =
      first.kind === "result" && isObject(first.result) && isUnfinished(first.result)
        ? await finishRounds(
            first.result,
            async (requestState) =>
              obstacleTo(context, link, "tools")
                ? { kind: "not-sent", why: "may-not-act" }
                : connection.request("tools/call", { ...params, requestState }, options),
            context.clock,
          )
        : first;
    if (reply.kind === "unfinished") return this.#hindered(name, reply.obstacle);
    if (reply.kind !== "result") return this.#hindered(name, obstacleOf(reply, link, context.clock.nowMs()));
    if (!isObject(reply.result)) return this.#hindered(name, UNREADABLE);

    const { result } = reply;
    const returned = stateIn(result);
    const fault = returned && (await state.keep(featureSet, returned));
    const shown = await toolResult(result, this.spill);
    if (fault) return { kind: "tool-ran-without-state", serverId: link.id, tool: name, result: shown, fault };
    return { kind: "tool-ran", serverId: link.id, result: shown };
  }

  #hindered(tool: string, obstacle: CallObstacle): Finding {
    return { kind: "tool-hindered", serverId: this.link.id, tool, obstacle };
  }
}

/** In MCP 2026-07-28 a result can say that the call isn't over. */
const isUnfinished = ({ resultType }: JsonObject) => (resultType ?? "complete") !== "complete";

/**
 * Calls again for as long as the server only asks to be given its `requestState` back. The tool has begun by then, so
 * no obstacle here says that nothing happened. Gives the call's last reply, or why there was none.
 */
async function finishRounds(
  first: JsonObject,
  callAgain: (requestState: string) => Promise<Reply>,
  clock: Clock,
): Promise<Reply | { kind: "unfinished"; obstacle: CallObstacle }> {
  const unfinished = (obstacle: CallObstacle) => ({ kind: "unfinished", obstacle }) as const;
  let result = first;
  for (let round = 0; round < MOST_ROUNDS; round++) {
    const { resultType, inputRequests, requestState } = result;
    if (resultType !== "input_required") return unfinished(UNREADABLE);
    if (isObject(inputRequests) && Object.keys(inputRequests).length > 0)
      return unfinished({ code: "unfinished", why: "needs-input" });
    if (typeof requestState !== "string") return unfinished(UNREADABLE);
    await sleep(clock, ROUND_GAP_MS);
    const reply = await callAgain(requestState);
    if (reply.kind === "not-sent" && reply.why === "cancelled")
      return { kind: "no-answer", why: "cancelled" };
    if (reply.kind === "not-sent" || (reply.kind === "error" && reply.turnedAway)) break;
    if (reply.kind !== "result" || !isObject(reply.result) || !isUnfinished(reply.result)) return reply;
    result = reply.result;
  }
  return unfinished({ code: "unfinished", why: "cut-short" });
}
