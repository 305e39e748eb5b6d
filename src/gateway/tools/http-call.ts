import type { Audience } from "../../contract/events.js";
import type { Exchange } from "../routes/route.js";
import type { Call } from "./tool.js";

/** A tool call that came over HTTP. A shutdown drains it; only its caller cancels it. */
export class HttpCall implements Call {
  #controller?: AbortController;
  #cancelled = false;

  constructor(private readonly exchange: Exchange<{ audience: Audience }, unknown>) {}

  get audience(): Audience {
    return this.exchange.query.audience;
  }

  get idempotencyKey(): string | undefined {
    return this.exchange.request.get("idempotency-key");
  }

  get signal(): AbortSignal {
    if (!this.#controller) {
      const { response } = this.exchange;
      this.#controller = new AbortController();
      if (this.#cancelled || response.closed) this.cancel();
      else response.on("close", () => response.writableFinished || this.cancel());
    }
    return this.#controller.signal;
  }

  cancel(): void {
    this.#cancelled = true;
    this.#controller?.abort();
  }
}
