import { Cancellation } from "../../contract/cancellation.js";
import type { Audience } from "../../contract/events.js";
import type { Exchange } from "../routes/route.js";
import type { Call } from "./tool.js";

/** A tool call that came over HTTP. A shutdown drains it; only its caller cancels it. */
export function httpCall(exchange: Exchange<{ audience: Audience }, unknown>): Call {
  const { query, request, response } = exchange;
  const cancellation = new Cancellation();
  if (response.closed) cancellation.cancel();
  else response.on("close", () => cancellation.cancel());
  const idempotencyKey = request.headers["idempotency-key"] as string | undefined;
  return { audience: query.audience, idempotencyKey, cancellation, exchange };
}
