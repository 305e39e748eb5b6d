import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, get, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { text as textOf } from "node:stream/consumers";
import { createParser } from "eventsource-parser";
import { Webhook } from "standardwebhooks";
import { ask, clientOf, dataOf, mcpCaller, type Address } from "./callers.js";

/** Takes an event's id and its JSON. False after the last one that is wanted. */
export type Take = (id: string, json: string) => boolean;

/** Reads events from the acknowledged mark, until `take` has had enough. */
export type Reader = (from: Address, take: Take) => Promise<void>;

export function openEvents({ url, token }: Address): Promise<IncomingMessage> {
  const headers = { authorization: `Bearer ${token}` };
  return new Promise((resolve, reject) => get(`${url}/v1/events`, { headers }, resolve).on("error", reject));
}

export async function readStream(stream: IncomingMessage, take: Take): Promise<void> {
  let wanted = true;
  const parser = createParser({ onEvent: ({ id, data }) => void (wanted &&= take(id!, data)) });
  for await (const text of stream.setEncoding("utf8")) {
    parser.feed(text);
    if (!wanted) return;
  }
  assert.fail("The stream ended early");
}

export const sse: Reader = async (from, take) => readStream(await openEvents(from), take);

const takeAll = (events: { id: string }[], take: Take) =>
  events.every((event) => take(event.id, JSON.stringify(event)));

export const longPoll: Reader = async (from, take) => {
  for (let after = ""; ;) {
    const { events, cursor } = await ask(from, `/v1/inbox?wait=3&limit=1000${after}`);
    if (!takeAll(events, take)) return;
    after = `&after=${cursor}`;
  }
};

export const mcpPoll: Reader = async (from, take) => {
  const call = mcpCaller(from);
  for (let ackThrough: string | undefined; ;) {
    const { events } = await dataOf(call("inbox_read", { ackThrough, wait: 3, limit: 1000 }));
    if (!takeAll(events, take)) return;
    ackThrough = events.at(-1)?.id;
  }
};

export const clientEvents: Reader = async (from, take) => {
  for await (const event of clientOf(from).events()) if (!takeAll([event], take)) return;
  assert.fail("The client's events ended early");
};

/** A runtime that takes webhooks and checks their signatures. */
export async function startWebhookReader() {
  const secret = `whsec_${Buffer.from("a secret for the benchmark alone").toString("base64")}`;
  const signer = new Webhook(secret);
  let deliver = (_id: string, _json: string): unknown => assert.fail("Nobody expected a webhook");
  const server = createServer((request, response) => {
    void textOf(request).then((json) => {
      const headers = request.headers as Record<string, string>;
      signer.verify(json, headers);
      response.end();
      deliver(headers["webhook-id"], json);
    });
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const read: Reader = (_, take) => new Promise((done) => (deliver = (id, json) => take(id, json) || done()));
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
  return { webhook: { url, secret }, read, stop: () => server.close().closeAllConnections() };
}
