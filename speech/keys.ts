import { sha256 } from "../util/long-text.js";
import { fitsInPath } from "../util/url-path.js";
import { SPEECH_LIMITS } from "../contract/posts.js";
import type { Address } from "./records.js";

const PART_SUFFIX = /~\d+$/;

export const partId = (key: string, index: number): string => `${key}~${index}`;

/** A key, and the ids of its first `parts` parts. */
export function idsOf(key: string, parts: number): string[] {
  const ids = [key];
  for (let index = 0; index < parts; index++) ids.push(partId(key, index));
  return ids;
}

/** What is wrong with a caller's key, given in the body, the header or both, as a clause. */
export function keyProblem(requestId: string | undefined, header: string | undefined): string | undefined {
  const key = requestId ?? header;
  if (key === undefined) return undefined;
  if (key !== (header ?? key)) return "requestId and the Idempotency-Key header differ";
  if (key === "" || key.length > SPEECH_LIMITS.requestIdChars)
    return `requestId needs 1 to ${SPEECH_LIMITS.requestIdChars} characters`;
  if (!fitsInPath(key))
    return "requestId can't be . or .., or have half a surrogate pair, since no URL could name it";
  return PART_SUFFIX.test(key)
    ? "requestId can't end in ~ and a number, which names a part of a speech"
    : undefined;
}

export const fingerprintOfJson = (json: string): string => sha256("", json, "base64").slice(0, 16);

export const fingerprint = (value: unknown): string => fingerprintOfJson(JSON.stringify(value));

export const hashOf = ({ target, replyTo, channelId, serverId, threadId }: Address): string =>
  fingerprint([target, replyTo, channelId, serverId, threadId]);
