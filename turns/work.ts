import { z } from "zod";
import { conversation, TURN_LIMITS, turnPhase } from "../contract/turns.js";

const FIRST_BACKOFF_MS = 1000;

const lastEnd = z.enum([...turnPhase.options, "silent"]);
export type LastEnd = z.infer<typeof lastEnd>;

const common = z.object({
  conversation,
  /** Oldest first. The last one wakes. They never change. */
  eventIds: z.array(z.string().regex(/^\d+-\d+$/)).min(1),
  omitted: z.int(),
  replyTo: z.string().optional(),
  /** How many turns it has had. */
  attempt: z.int(),
  /** How many of them came before the operator last had it retried. */
  forgiven: z.int().optional(),
  /** The tool-result guard has given it its one retry. */
  guarded: z.literal(true).optional(),
  lastEnd: lastEnd.optional(),
  /** Its events were acknowledged while it was parked, and the inbox keeps copies. */
  setAside: z.literal(true).optional(),
});

const turn = z.object({
  turnId: z.string(),
  silenceMs: z.number(),
  takenAtMs: z.number().optional(),
  /** The key of the call that took it. */
  requestId: z.string().optional(),
  /** It waits in the gateway for a runtime that is away, so no worker has it. */
  undelivered: z.literal(true).optional(),
});

export const workRecord = z.discriminatedUnion("state", [
  common.extend({ state: z.literal("waiting"), retryAtMs: z.number() }),
  common.extend({ state: z.literal("running"), turn }),
  common.extend({ state: z.literal("parked") }),
]);

/** A conversation's unacknowledged events up to a waking one. */
export type Work = z.infer<typeof workRecord>;
export type Running = Extract<Work, { state: "running" }>;

export type WorkInput =
  | { kind: "taken"; turn: Running["turn"] }
  /** Its turn never reached a worker, so it doesn't count. */
  | { kind: "given-back"; turnId: string }
  /** `mayWithhold`: the guard is on, and there are tool results for it to withhold. */
  | { kind: "ended"; turnId: string; end: LastEnd; retryInMs?: number; mayWithhold?: boolean }
  | { kind: "retried" }
  /** By the operator, or because its waking event was acknowledged some other way. */
  | { kind: "dropped" };

/** What becomes of a piece of work. `done` acknowledges its events. Undefined: the input doesn't apply to it now. */
export function step(
  work: Work,
  input: WorkInput,
  nowMs: number,
  mayPark: boolean,
): Work | "done" | undefined {
  switch (input.kind) {
    case "taken":
      if (work.state !== "waiting" || work.retryAtMs > nowMs) return undefined;
      return { ...commonOf(work), state: "running", turn: input.turn, attempt: work.attempt + 1 };
    case "given-back":
      if (!runs(work, input.turnId)) return undefined;
      return { ...commonOf(work), state: "waiting", retryAtMs: nowMs, attempt: work.attempt - 1 };
    case "ended":
      return runs(work, input.turnId) ? afterEnd(work, input, nowMs, mayPark) : undefined;
    case "retried":
      if (work.state === "running") return undefined;
      return { ...commonOf(work), state: "waiting", retryAtMs: nowMs, forgiven: work.attempt };
    case "dropped":
      return "done";
  }
}

function afterEnd(
  work: Work,
  input: Extract<WorkInput, { kind: "ended" }>,
  nowMs: number,
  mayPark: boolean,
): Work | "done" {
  if (input.end === "completed") return "done";
  const ended = { ...commonOf(work), lastEnd: input.end };
  const givenUp: Work = mayPark
    ? { ...ended, state: "parked" }
    : { ...ended, state: "waiting", retryAtMs: nowMs + 1000 * TURN_LIMITS.unparkedRetrySeconds };
  if (input.end === "refused") {
    // The same input would be refused again.
    if (!input.mayWithhold || work.guarded) return givenUp;
    return { ...ended, state: "waiting", retryAtMs: nowMs, guarded: true };
  }
  const failures = work.attempt - (work.forgiven ?? 0);
  if (failures >= TURN_LIMITS.attempts) return givenUp;
  const waitMs = input.retryInMs ?? FIRST_BACKOFF_MS * 2 ** (failures - 1);
  return { ...ended, state: "waiting", retryAtMs: nowMs + Math.ceil(waitMs) };
}

export const runs = (work: Work | undefined, turnId: string): work is Running =>
  work?.state === "running" && work.turn.turnId === turnId;

function commonOf(work: Work): z.infer<typeof common> {
  const { conversation, eventIds, omitted, replyTo, attempt, forgiven, guarded, lastEnd, setAside } = work;
  return { conversation, eventIds, omitted, replyTo, attempt, forgiven, guarded, lastEnd, setAside };
}

export const wakingIdOf = ({ eventIds }: Pick<Work, "eventIds">): string => eventIds.at(-1) ?? "";

/** Events are numbered in their order, so this says which work is older. */
export const wakingNumberOf = (work: Work): number => Number(wakingIdOf(work).split("-")[1]);

/** It is known before the work is recorded, so the operator can name work that has had no turn yet. */
export const workIdOf = (work: Pick<Work, "conversation" | "eventIds">): string =>
  `${work.conversation.id}-${wakingIdOf(work)}`;

export const conversationIdIn = (workId: string): string => workId.split("-", 1)[0] ?? "";

/** How a turn ended, for calls that come after. */
export const turnEndRecord = z.object({ end: lastEnd });
