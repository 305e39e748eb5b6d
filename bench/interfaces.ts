import { until } from "../test/rig/until.js";
import { clientCaller, dataOf, mcpCaller, restCaller, type Address, type Caller } from "./callers.js";
import {
  BLOB_CHARS,
  CHANNELS,
  publish,
  ROUTE_FEATURES,
  serverTool,
  TOOL_FEATURES,
  type Known,
} from "./features.js";
import { fillInbox } from "./fill.js";
import { floodTo, type Route } from "./inbound.js";
import type { Measure } from "./load.js";
import { clientEvents, longPoll, mcpPoll, sse, startWebhookReader } from "./readers.js";
import { printTable, type Cell } from "./report.js";
import {
  backend,
  directRedis,
  startSocketBackend,
  startSubject,
  untilOpened,
  using,
  type Subject,
} from "./subject.js";
import { turnsByWebhook } from "./webhook-turns.js";
import { inLanes, measure, repeatFor } from "./timing.js";

const WARM_UP_MS = 1000;
const RUN_MS = 1000;
const OPEN_CHANNELS = { CHANNELS, OPEN: 1 };
const FIGURES = ["Per s at 1", "p50 ms at 1", "Per s at 64", "p99 ms at 64", "Gateway CPU µs at 64"];

const figuresOf = (one: Measure, many: Measure) => [
  one.perSecond,
  one.p50Ms,
  many.perSecond,
  many.p99Ms,
  many.cpuUsPerCall,
];

async function timeUses(pids: number[], use: (channelId: string) => Promise<unknown>): Promise<Cell[]> {
  const run = (ms: number, lanes: number) =>
    measure(pids, () => repeatFor(ms, lanes, (lane) => use(`c${lane}`)));
  await run(WARM_UP_MS, 64);
  const many = await run(RUN_MS, 64);
  return figuresOf(await run(RUN_MS / 2, 1), many);
}

async function timeDelivery(subject: Subject, route: Route, count = 20_000): Promise<Cell[]> {
  const run = (messages: number, inFlight: number) =>
    floodTo(subject, route, messages, { inFlight, stamped: true });
  await run(count / 4, 64);
  const many = await run(count, 64);
  return figuresOf(await run(300, 1), many);
}

async function stock(subject: Subject): Promise<Known> {
  const { gateway } = subject;
  const call = restCaller(gateway);
  await fillInbox(subject, 100);
  await inLanes(20, 1, (n) => dataOf(gateway.speak({ text: `Lost words ${n}` }), "no-destination"));
  const { requestId } = await dataOf(call("channel_publish", { channelId: "c0", content: "The first." }));
  const { result } = await dataOf(call("bench__long", { chars: BLOB_CHARS }));
  return { requestId, eventId: (await gateway.inbox()).events[0].id, blobPath: result.content[1].uri };
}

class Tables {
  readonly calls: Cell[][] = [];
  readonly deliveries: Cell[][] = [];

  /** The three busiest paths, by another way in or out. */
  async addMainPaths(via: string, subject: Subject, from: Address, pids: number[]) {
    const call = restCaller(from);
    this.calls.push(["A server's tool", via, ...(await timeUses(pids, () => serverTool(call)))]);
    this.calls.push(["A post", via, ...(await timeUses(pids, (channelId) => publish(call, channelId)))]);
    this.deliveries.push([
      via.replace("REST", "SSE"),
      ...(await timeDelivery(subject, { read: sse, from, pids })),
    ]);
  }
}

function overStdio({ calls, deliveries }: Tables) {
  return using(startSubject({ bench: backend(OPEN_CHANNELS) }), async (subject) => {
    const { gateway } = subject;
    const pids = [gateway.pid];
    await untilOpened(subject, CHANNELS);
    const readers = { SSE: sse, "Long poll": longPoll, "MCP inbox_read": mcpPoll, Client: clientEvents };
    for (const [via, read] of Object.entries(readers))
      deliveries.push([via, ...(await timeDelivery(subject, { read, from: gateway, pids }))]);

    const known = await stock(subject);
    const callers: Record<string, Caller> = {
      REST: restCaller(gateway),
      MCP: mcpCaller(gateway),
      Client: clientCaller(gateway),
    };
    for (const [name, use] of Object.entries(TOOL_FEATURES)) {
      for (const [via, call] of Object.entries(callers))
        calls.push([name, via, ...(await timeUses(pids, (channelId) => use(call, channelId, known)))]);
    }
    for (const [name, use] of Object.entries(ROUTE_FEATURES))
      calls.push([name, "REST", ...(await timeUses(pids, (channelId) => use(gateway, channelId, known)))]);
  });
}

async function overWebSocket(tables: Tables) {
  const { url, stop } = await startSocketBackend(OPEN_CHANNELS);
  await using(startSubject({ bench: { url } }), async (subject) => {
    await untilOpened(subject, CHANNELS);
    await tables.addMainPaths("REST, WebSocket server", subject, subject.gateway, [subject.gateway.pid]);
  }).finally(stop);
}

async function forwarded(tables: Tables) {
  const store = await directRedis();
  await using(startSubject({ bench: backend(OPEN_CHANNELS) }, store), async (subject) => {
    await untilOpened(subject, CHANNELS);
    const standby = subject.rig.addGateway();
    await standby.start();
    await until("the standby to forward", async () => (await standby.get("/v1/servers")).status === 200);
    // Two new processes take several seconds to reach their speed, and the direct rows come from a warm one.
    const call = restCaller(standby);
    await inLanes(30_000, 64, () => serverTool(call));
    await tables.addMainPaths("REST, forwarded", subject, standby, [subject.gateway.pid, standby.pid]);
  });
}

async function byWebhook({ deliveries }: Tables) {
  const { webhook, read, stop } = await startWebhookReader();
  const agents = { ada: { servers: ["bench"], webhook } };
  await using(startSubject({ bench: backend(OPEN_CHANNELS) }, { agents }), async (subject) => {
    const { gateway } = subject;
    await untilOpened(subject, CHANNELS);
    deliveries.push([
      "Webhook",
      ...(await timeDelivery(subject, { read, from: gateway, pids: [gateway.pid] }, 2000)),
    ]);
  }).finally(stop);
}

/** Each feature through each way in and out. */
export async function interfaces() {
  const tables = new Tables();
  for (const part of [overStdio, overWebSocket, forwarded, byWebhook]) await part(tables);
  printTable("Each feature, at 1 and 64 connections", ["Feature", "Through", ...FIGURES], tables.calls);
  printTable(
    "From a server to a reader, with 1 and 64 messages in flight",
    ["Reader", ...FIGURES],
    tables.deliveries,
  );
  await turnsByWebhook();
}
