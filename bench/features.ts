import assert from "node:assert/strict";
import { ask, dataOf, send, type Address, type Caller } from "./callers.js";

/** One use of a feature, checked. Each lane has a channel of its own, open before and after. */
type Feature<Via> = (via: Via, channelId: string, known: Known) => Promise<unknown>;

/** What the store holds before the features run: also 100 events and 20 drafts. */
export interface Known {
  eventId: string;
  requestId: string;
  blobPath: string;
}

export const CHANNELS = 100;
export const BLOB_CHARS = 200_000;
const WORDS = "A post of an everyday length, with nothing special in it.";

let uses = 0;

export const serverTool = async (call: Caller) => {
  const text = `#${++uses}#`;
  assert.equal((await dataOf(call("bench__echo", { text }))).result.content[0].text, text);
};

export const publish = async (call: Caller, channelId: string) =>
  assert.ok((await dataOf(call("channel_publish", { channelId, content: WORDS }))).messageId);

export const TOOL_FEATURES: Record<string, Feature<Caller>> = {
  "A server's tool": serverTool,
  "A post": publish,
  "A post with a key": (call, channelId) =>
    dataOf(call("channel_publish", { channelId, content: WORDS, requestId: `k${++uses}` })),
  "A post's status": async (call, _, { requestId }) =>
    assert.equal((await dataOf(call("posts", { action: "status", requestId }))).state, "posted"),
  "Close, decline, open (3 calls)": async (call, channelId) => {
    await dataOf(call("channel_close", { channelId }));
    const declined = await dataOf(
      call("channel_decline", { channelId, messageId: `m${++uses}`, acknowledge: "👀" }),
    );
    assert.equal(declined.acknowledgment, "posted");
    await dataOf(call("channel_open", { channelId }));
  },
  "Backscroll of 20": async (call, channelId) => {
    const { data } = await call("channel_open", { channelId, backscroll: 20, beforeMessageId: "m" });
    assert.equal(data.history.length, 20);
  },
  "List 100 channels": async (call) =>
    assert.equal((await dataOf(call("channel_list"))).channels.length, CHANNELS),
  "List 20 drafts": async (call) =>
    assert.equal((await dataOf(call("drafts", { action: "list" }))).drafts.length, 20),
  "Read 100 events": async (call) => assert.equal((await dataOf(call("inbox_read"))).events.length, 100),
  "Set wake rules, sleep (2 calls)": async (call, channelId) => {
    await dataOf(call("wake_rules", { rules: [{ channelId, wake: false }] }));
    await dataOf(call("sleep", { seconds: 3600 }));
  },
  "Tune out and back (2 calls)": async (call, channelId) => {
    await dataOf(call("tune_out", { channelId }));
    await dataOf(call("tune_out", { channelId, mode: "cancel" }));
  },
};

export const ROUTE_FEATURES: Record<string, Feature<Address>> = {
  "Speech in reply to an event": (to, _, { eventId }) =>
    dataOf(ask(to, "/v1/speech", { text: WORDS, replyTo: eventId })),
  "Speech routed by label": (to, channelId) =>
    dataOf(ask(to, "/v1/speech", { text: `>>#room-${channelId.slice(1)}\n${WORDS}` })),
  "A turn: start, chunk, end (3 calls)": async (to, _, { eventId }) => {
    const { turnId } = await ask(to, "/v1/turns", { replyTo: eventId });
    await ask(to, `/v1/turns/${turnId}/chunks`, { delta: WORDS });
    assert.equal((await ask(to, `/v1/turns/${turnId}/end`, { phase: "completed" })).phase, "completed");
  },
  "A page of 100 events": async (to) => assert.equal((await ask(to, "/v1/inbox")).events.length, 100),
  "A page of 100 posts": async (to) => assert.equal((await ask(to, "/v1/posts")).posts.length, 100),
  "A blob of 200 KB": async (to, _, { blobPath }) =>
    assert.equal((await send(to, blobPath)).length, BLOB_CHARS),
  "List the tools": async (to) => assert.ok((await ask(to, "/v1/tools")).tools.length > 10),
  Usage: async (to) => assert.match(await send(to, "/v1/usage"), /posts/),
  Health: async (to) => assert.equal((await ask(to, "/health")).status, "ok"),
};
