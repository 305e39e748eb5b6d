import { isObject } from "../../contract/json.js";
import type { Doubt } from "../../contract/wording/post.js";
import type { Answer } from "../../reach/link.js";
import { RPC } from "../../reach/rpc-error.js";

const LONGEST_MESSAGE_ID = 4096;

export type Receipt =
  | { state: "posted"; messageId?: string }
  | { state: "not-posted"; words?: string; unknownMethod?: true }
  | { state: "unconfirmed"; doubt: Doubt; messageId?: string };

const present = (value: unknown) => value !== undefined && value !== null;

/** What a server's answer to `channels/publish` proves. `threadId` is the one that was sent, if any. */
export function readReceipt(answer: Answer, threadId: string | null | undefined): Receipt {
  if (answer.kind === "error") {
    return answer.code === RPC.methodNotFound
      ? { state: "not-posted", words: answer.message, unknownMethod: true }
      : { state: "unconfirmed", doubt: { why: "error", words: answer.message } };
  }
  const receipt = isObject(answer.result) ? answer.result : {};
  const { delivered, messageId: id, partial, reason } = receipt;
  const readable = typeof id === "number" || (typeof id === "string" && id.length <= LONGEST_MESSAGE_ID);
  const messageId = readable ? `${id}` : undefined;
  const words = typeof reason === "string" ? reason : undefined;
  const doubted = (doubt: Doubt): Receipt => ({ state: "unconfirmed", doubt, messageId });
  if (present(partial) && partial !== false) return doubted({ why: "partial", words });
  if (delivered === false && !present(id)) return { state: "not-posted", words };
  if (delivered !== true) return doubted({ why: "unclear" });
  if (threadId !== undefined && receipt.threadId !== threadId) return doubted({ why: "wrong-thread" });
  return { state: "posted", messageId };
}
