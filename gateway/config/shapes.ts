import { z } from "zod";
import { LONGEST_TIMER_MS } from "../../util/clock.js";
import { isObject, messageOf } from "../../util/json.js";
import { resolveSocketUrl } from "../../reach/mcpl-uri.js";
import { likelyFix } from "./problems.js";

export const milliseconds = z.int().min(1).max(LONGEST_TIMER_MS);
export const globs = z.array(z.string().min(1));

/** One string or several, so that an old and a new secret can overlap. */
export const oneOrMore = (text: z.ZodType<string, string>) =>
  z.preprocess(
    (value: unknown) => (typeof value === "string" ? [value] : value),
    z.array(text, "must be a string, or a list of them.").min(1, "must not be empty."),
  );

/** An object whose unknown keys are each refused with a likely fix. `ignored` keys pass and are dropped. */
export function section<Shape extends z.ZodRawShape>(shape: Shape, ignored: readonly string[] = []) {
  const known = Object.keys(shape);
  return z.preprocess((value: unknown, context) => {
    for (const key of isObject(value) ? Object.keys(value) : []) {
      if (known.includes(key) || ignored.includes(key)) continue;
      context.addIssue({ code: "custom", path: [key], message: `unknown key. ${likelyFix(key, known)}` });
    }
    return value;
  }, z.object(shape));
}

/** An object with keys of the operator's choosing, as a Map: `z.record` would drop `__proto__`. */
export function mapOf<Value extends z.ZodType>(value: Value, key = z.string()) {
  return z.preprocess(
    (found: unknown) => (isObject(found) ? new Map(Object.entries(found)) : found),
    z.map(key.min(1, "the name must not be empty."), value),
  );
}

/** A string that `problemOf` finds nothing wrong with. */
export function checkedString(problemOf: (text: string) => string | undefined) {
  return z.string().superRefine((text, context) => {
    const message = problemOf(text);
    if (message !== undefined) context.addIssue({ code: "custom", message });
  });
}

/** A string that `use` takes without throwing. Its error isn't shown, since it may quote a secret. */
export function usableString(use: (text: string) => unknown, message: string) {
  return checkedString((text) => {
    try {
      use(text);
      return undefined;
    } catch {
      return message;
    }
  });
}

export function httpUrlProblem(text: string): string | undefined {
  if (!/^https?:\/\//i.test(text) || !URL.canParse(text)) return "must be an http:// or https:// URL.";
  const { username, password } = new URL(text);
  return username || password ? "must not hold a user name or password." : undefined;
}

export const isHttp = (url: string) => /^https?:/i.test(url);

function serverUrlProblem(url: string): string | undefined {
  if (isHttp(url)) return httpUrlProblem(url);
  if (!/^(wss?|mcpl):/i.test(url)) return "must start with ws://, wss://, mcpl://, http:// or https://.";
  try {
    resolveSocketUrl(url);
    return undefined;
  } catch (error) {
    return `${messageOf(error)}.`;
  }
}

export const serverUrl = z.string().trim().pipe(checkedString(serverUrlProblem));
