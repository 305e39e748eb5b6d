import type { Outcome } from "../contract/outcome.js";

/** One key for all attempts, so that one which died after replying isn't followed by a second reply. */
export const replyKey = (workId: string) => `reply:${workId}`;

export type ReplyVerdict =
  | { kind: "taken" }
  /** The same call can work later. */
  | { kind: "repeat"; afterMs: number }
  /** The gateway has the words and didn't post them, or can't tell. The turn is complete all the same. */
  | { kind: "draft"; outcome: Outcome }
  /** Nothing of it is kept, so the turn has failed. */
  | { kind: "refused"; outcome: Outcome };

/** What the outcome of speaking a turn's reply means for the turn. */
export function verdictOn(outcome: Outcome): ReplyVerdict {
  const { original, parts } = outcome.data as { original?: Outcome; parts?: Outcome[] };
  if (original) return original.ok ? { kind: "taken" } : { kind: "draft", outcome: original };
  const passing = (parts ?? [outcome]).find(({ next }) => next === "retry-soon" || next === "retry-later");
  if (passing) return { kind: "repeat", afterMs: 1000 * Number(passing.data.retryAfterSeconds) };
  return outcome.ok ? { kind: "taken" } : { kind: parts ? "draft" : "refused", outcome };
}
