import assert from "node:assert/strict";
import { dataOf, restCaller } from "./callers.js";
import type { Subject } from "./subject.js";
import { inLanes } from "./timing.js";

// Few enough that the call which starts them ends within the request timeout.
const MESSAGES_PER_CALL = 50_000;

/** Has the `bench` backend send `count` messages, all of which must be accepted. */
export async function fillInbox(subject: Subject, count: number, flood: object = {}) {
  for (let left = count; left > 0; left -= MESSAGES_PER_CALL) {
    const args = { count: Math.min(left, MESSAGES_PER_CALL), inFlight: 8, perRequest: 250, ...flood };
    const { sent, accepted, refusal } = await subject.askBackend("bench", "flood", args);
    assert.equal(accepted, sent, JSON.stringify(refusal));
  }
}

/** Makes `count` posts, spread over `channels`, each of which must end with `code`. */
export function fillPosts({ gateway }: Subject, count: number, channels: number, terms = {}, code = "done") {
  const call = restCaller(gateway);
  return inLanes(count, 64, (n) =>
    dataOf(call("channel_publish", { channelId: `c${n % channels}`, content: `Post ${n}`, ...terms }), code),
  );
}
