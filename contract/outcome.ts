import { z } from "zod";

const OK_CODES = ["done", "already", "queued", "held"] as const;

const CODES = [
  ...OK_CODES,
  "server-connecting",
  "server-down",
  "server-gone",
  "not-permitted",
  "server-refused",
  "unconfirmed",
  "superseded",
  "substituted",
  "channel-unlisted",
  "store-refused",
  "store-unconfirmed",
  "quiesced",
  "invalid-arguments",
  "unknown-channel",
  "ambiguous-channel",
  "inbound-only",
  "channel-open",
  "tuned-out",
  "no-destination",
  "kept-back",
  "too-large",
  "expired",
  "cancelled",
  "rejected",
  "key-reused",
  "rate-limited",
  "partial",
  "tool-error",
] as const;

export const effectSchema = z.enum(["done", "recorded", "none", "unknown"]);

export const outcomeSchema = z.object({
  ok: z.boolean(),
  code: z.enum(CODES),
  effect: effectSchema,
  next: z.enum(["none", "wait", "retry-soon", "retry-later", "ask-operator", "fix-call", "check-first"]),
  text: z.string().describe("For a model: what happened, whether anything took effect, and what works now."),
  data: z.record(z.string(), z.unknown()),
});

export type Outcome = z.infer<typeof outcomeSchema>;
export type Code = Outcome["code"];
export type Effect = Outcome["effect"];
export type Next = Outcome["next"];

const RETRY_AFTER_SECONDS: Partial<Record<Next, number>> = { "retry-soon": 1, "retry-later": 5 };

/** Derives `ok`, and gives both retry values their `retryAfterSeconds`. */
export function outcome(
  code: Code,
  effect: Effect,
  next: Next,
  text: string,
  data: Outcome["data"] = {},
): Outcome {
  const usualWait = RETRY_AFTER_SECONDS[next];
  return {
    ok: OK_CODES.some((ok) => ok === code),
    code,
    effect,
    next,
    text,
    data: usualWait ? { ...data, retryAfterSeconds: data.retryAfterSeconds ?? usualWait } : data,
  };
}

/** The call did all that it asked for. */
export const done = (text: string, data?: Outcome["data"]) => outcome("done", "done", "none", text, data);

/** The outcomes that share an effect and a next step. */
const meaning = (effect: Effect, next: Next) => (code: Code, text: string, data?: Outcome["data"]) =>
  outcome(code, effect, next, text, data);

/** Nothing took effect, and only a different call can work. */
export const wrongCall = meaning("none", "fix-call");
/** Nothing took effect, and the same call can work later. */
export const notNow = meaning("none", "retry-later");
/** Nothing took effect, and only the operator can change that. */
export const needsOperator = meaning("none", "ask-operator");
/** Nothing took effect, and there is nothing to retry. */
export const noEffect = meaning("none", "none");
/** Something may have taken effect, so a blind repeat could do it twice. */
export const inDoubt = meaning("unknown", "check-first");
