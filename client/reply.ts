import type { TakenTurn } from "../contract/turns.js";
import { path } from "./connection.js";
import { replyKey, verdictOn } from "./reply-verdict.js";
import { pause } from "./timer.js";
import { speechIn, type SendInTurn } from "./turn.js";

export type Reply = string | AsyncIterable<string> | undefined | null | void;

const PREVIEW_WITHIN_MS = 5000;

/** The whole text of a reply. A stream is previewed on the way, and never waits for the gateway. */
export async function wholeText(reply: Reply, turnId: string, send: SendInTurn, signal: AbortSignal) {
  if (reply === undefined || reply === null || typeof reply === "string") return reply ?? "";
  if (!(Symbol.asyncIterator in Object(reply)))
    throw new TypeError("A handler returns a string, an async iterable of strings, or nothing.");
  let text = "";
  let unsent = "";
  const sendUnsent = async () => {
    if (unsent === "") return;
    const body = { delta: unsent };
    unsent = "";
    const limits = { repeatable: false, retryForMs: 0, timeoutMs: PREVIEW_WITHIN_MS };
    await send({ method: "POST", path: path`/v1/turns/${turnId}/chunks`, body, ...limits });
  };
  // One failure ends the preview, as the lost chunk may be the mark that makes the rest private.
  let previewing = Promise.resolve();
  for await (const delta of reply) {
    signal.throwIfAborted();
    if (typeof delta !== "string") throw new TypeError("A handler's stream must yield strings.");
    if (unsent === "") (previewing = previewing.then(sendUnsent)).catch(() => {});
    text += delta;
    unsent += delta;
  }
  await previewing.catch(() => {});
  return text;
}

/** Throws if the gateway kept nothing of the reply. Gives the outcome of words that became a draft. */
export async function speakReply(text: string, turn: TakenTurn, send: SendInTurn, signal: AbortSignal) {
  for (;;) {
    const verdict = verdictOn(await send(speechIn(turn.turnId, text, replyKey(turn.workId))));
    if (verdict.kind === "refused") throw new Error(verdict.outcome.text);
    if (verdict.kind !== "repeat") return verdict.kind === "draft" ? verdict.outcome : undefined;
    await pause(verdict.afterMs, signal);
  }
}
