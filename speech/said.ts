// A post's words and cause, as the chronicle keeps them and a view shows them.
import { LIMITS } from "../contract/limits.js";
import type { PostView } from "../contract/posts.js";
import { cut } from "../contract/wording/phrases.js";
import type { PostNote } from "../inbox/chronicle/notes.js";
import type { Ended, Words } from "./records.js";

export type KeptWords = Pick<PostView, "truncated" | "replyTo" | "turnId"> & { text: string };

export const shortened = ({ text, truncated, replyTo, turnId }: KeptWords, mostChars: number): KeptWords =>
  text.length > mostChars
    ? { text: cut(text, mostChars), truncated: true, replyTo, turnId }
    : { text, truncated, replyTo, turnId };

/** Media aren't kept, only named. */
export function saidIn({ content, replyTo, turnId }: Words, mostChars: number): KeptWords {
  const text = content
    .map((block) => (block.type === "text" ? String(block.text) : `[${block.type}]`))
    .join("\n");
  return shortened({ text, replyTo, turnId }, mostChars);
}

export function noteOf(requestId: string, ended: Ended, words: Words): PostNote {
  const { route, ending } = ended;
  const { text, truncated, replyTo, turnId } = saidIn(words, LIMITS.keptPostChars);
  return {
    type: "post",
    serverId: route?.place.serverId,
    channelId: route?.place.channelId,
    threadId: route?.threadId,
    label: route?.place.label,
    requestId,
    state: ending.state,
    messageId: ending.messageId,
    replyTo,
    turnId,
    text,
    truncated,
    told: ending.state === "posted" ? undefined : ending.told.text,
    approved: ended.approved,
    tookMs: ended.endedAtMs - ended.acceptedAtMs,
    traceparent: words.traceparent,
  };
}
