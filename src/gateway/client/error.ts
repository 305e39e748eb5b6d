import type { Effect } from "../../contract/outcome.js";

export interface Failure {
  /** The problem's code; or `unreachable`, `no-answer` or `unexpected-answer` when the gateway gave none. */
  code: string;
  /** Whether the call, in any of its attempts, may have taken effect. */
  effect: Effect;
  detail: string;
  status?: number;
  /** Of a post or speech. Repeating the call with it is safe. */
  requestId?: string;
  cause?: unknown;
}

/** A call that got no Outcome or other answer. A refusal is an Outcome, and is not thrown. */
export class GatewayError extends Error {
  override readonly name = "GatewayError";
  readonly code: string;
  readonly effect: Effect;
  readonly status: number | undefined;
  readonly requestId: string | undefined;

  constructor({ code, effect, detail, status, requestId, cause }: Failure) {
    super(detail, cause === undefined ? undefined : { cause });
    this.code = code;
    this.effect = effect;
    this.status = status;
    this.requestId = requestId;
  }
}
