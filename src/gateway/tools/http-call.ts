import { Cancellation } from "../../contract/cancellation.js";
import type { Audience } from "../../contract/events.js";
import type { Exchange } from "../routes/route.js";
import type { Call } from "./tool.js";

/** A tool call that came over HTTP. A shutdown drains it; only its caller cancels it. */
export class HttpCall implements Call {
  #cancellation?: Cancellation;

  constructor(readonly exchange: Exchange<{ audience: Audience }, unknown>) {}

  get audience(): Audience {
    return this.exchange.query.audience;
  }

  get idempotencyKey(): string | undefined {
    return this.exchange.request.headers["idempotency-key"] as string | undefined;
  }

  get cancellation(): Cancellation {
    if (this.#cancellation) return this.#cancellation;
    const { response } = this.exchange;
    const cancellation = new Cancellation();
    if (response.closed) cancellation.cancel();
    else response.on("close", () => cancellation.cancel());
    return (this.#cancellation = cancellation);
  }
}
