import { STATUS_CODES, type ServerResponse } from "node:http";
import { z } from "zod";
import { exactJson } from "../../util/exact-json.js";
import { effectSchema, type Effect } from "../../contract/outcome.js";
import { sendJsonText } from "./respond.js";

export const problemSchema = z.object({
  title: z.string(),
  status: z.int(),
  code: z.string().describe("Stable."),
  effect: effectSchema,
  detail: z.string(),
});

/** What the runtime got wrong, or what no tool could answer. Thrown by a route. */
export class Problem extends Error {
  constructor(
    readonly status: 400 | 401 | 403 | 404 | 405 | 409 | 413 | 500 | 503,
    readonly code: string,
    detail: string,
    readonly effect: Effect = "none",
  ) {
    super(detail);
  }

  toJSON(): z.infer<typeof problemSchema> {
    const { status, code, effect, message } = this;
    return { title: STATUS_CODES[status] ?? "", status, code, effect, detail: message };
  }
}

export const badRequest = (detail: string) => new Problem(400, "invalid-request", detail);

/** For a route's write that wasn't, or may not have been, stored. */
export function storeProblem(status: "refused" | "unconfirmed"): Problem {
  return status === "refused"
    ? new Problem(503, "store-refused", "The store is unavailable, so nothing was changed.")
    : new Problem(
        503,
        "store-unconfirmed",
        "The store's reply was lost. Repeating the call is safe.",
        "unknown",
      );
}

export function sendProblem(response: ServerResponse, problem: Problem): void {
  if (problem.status === 503) response.setHeader("Retry-After", "1");
  if (problem.status === 401) response.setHeader("WWW-Authenticate", "Bearer");
  sendJsonText(response, problem.status, exactJson(problem), "application/problem+json");
}
