import type { z } from "zod";
import { Cancellation } from "../../util/cancellation.js";
import type { Audience } from "../../contract/events.js";
import type { ToolClass } from "../../contract/tool-classes.js";
import { TOOL_INPUTS, type ToolName, type ToolInput } from "../../contract/tool-inputs.js";
import { TURN_HEADER } from "../../contract/turns.js";
import type { Finding } from "../../contract/wording.js";
import type { CallingTurn } from "../../turns/turns.js";
import type { Progress } from "../../reach/link.js";
import type { Agent } from "../agent.js";
import type { RouteCall } from "../routes/route.js";
import { traceparentOf } from "../tracing/traceparent.js";

/** One call of a tool. A shutdown waits for it to end; only its caller cancels it. */
export class Call {
  /** The handed-out turn that it belongs to, once it runs. */
  turn?: CallingTurn;
  /** Set by a caller that wants to hear how a server's tool is getting on. */
  onProgress?: (progress: Progress) => void;
  #cancellation?: Cancellation;

  constructor(private readonly http: RouteCall<{ audience: Audience }, unknown>) {}

  get audience(): Audience {
    return this.http.query.audience;
  }

  get idempotencyKey(): string | undefined {
    return this.http.request.headers["idempotency-key"] as string | undefined;
  }

  get traceparent(): string | undefined {
    return traceparentOf(this.http.request);
  }

  get turnId(): string | undefined {
    return (this.http.request.headers[TURN_HEADER.toLowerCase()] as string | undefined) || undefined;
  }

  /** For a tool that waits: it aborts when waiting must end. */
  get signal(): AbortSignal {
    return this.http.signal;
  }

  /** Cancelled when the caller has gone, or says so. */
  get cancellation(): Cancellation {
    if (this.#cancellation) return this.#cancellation;
    const { response } = this.http;
    const cancellation = new Cancellation();
    if (response.closed) cancellation.cancel();
    else response.on("close", () => cancellation.cancel());
    return (this.#cancellation = cancellation);
  }
}

/** One row of the table that feeds REST, MCP and OpenAPI. */
export interface Tool<Name extends ToolName = ToolName> {
  name: Name;
  description: string;
  input: z.ZodObject;
  annotations: {
    readOnlyHint?: boolean;
    destructiveHint?: boolean;
    idempotentHint?: boolean;
    openWorldHint?: boolean;
  };
  /** Servers that observe tool calls never see the arguments of a `comms` tool. */
  classes: [ToolClass, ...ToolClass[]];
  audiences: Audience[];
  /** May throw StoreUnavailable, but only while nothing has taken effect. */
  run(agent: Agent, input: ToolInput<Name>, call: Call): Finding | Promise<Finding>;
}

/** Its input is its entry in `TOOL_INPUTS`. By default, only the agent may call it. */
export function defineTool<Name extends ToolName>(
  tool: Omit<Tool<Name>, "input" | "audiences"> & { audiences?: Audience[] },
): Tool {
  return { audiences: ["agent"], ...tool, input: TOOL_INPUTS[tool.name] };
}
