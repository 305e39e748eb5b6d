import assert from "node:assert/strict";
import type { Address } from "./callers.js";
import type { Measure } from "./load.js";
import { sse, type Reader, type Take } from "./readers.js";
import type { Subject } from "./subject.js";
import { measure } from "./timing.js";

const NUMBER_AND_TIME = /#(\d+)#(?:@(\d+)@)?/;

/** Checks that the `count` messages after number `after` each come once and in order, and times the stamped ones. */
export function expectMessages(after: number, count: number) {
  const seen = { lastId: "", delaysMs: [] as number[] };
  let next = after + 1;
  const take: Take = (id, json) => {
    const [, number, sentNs] = NUMBER_AND_TIME.exec(json) ?? [];
    if (Number(number) !== next) assert.fail(`Expected message ${next}, not ${json.slice(0, 500)}`);
    seen.delaysMs.push(sentNs ? Number(process.hrtime.bigint() - BigInt(sentNs)) / 1e6 : NaN);
    seen.lastId = id;
    return next++ < after + count;
  };
  return { take, seen };
}

export interface Route {
  read: Reader;
  from: Address;
  /** The gateways on the way. */
  pids: number[];
}

/** Has the `bench` backend send `count` messages, and measures until a reader has had them all. */
export async function floodTo(
  subject: Subject,
  route: Route,
  count: number,
  flood: object,
): Promise<Measure> {
  const { sent } = await subject.askBackend("bench", "counts");
  const { take, seen } = expectMessages(sent, count);
  const measured = await measure(route.pids, async () => {
    const [, counts] = await Promise.all([
      route.read(route.from, take),
      subject.askBackend("bench", "flood", { count, ...flood }),
    ]);
    assert.equal(counts.accepted, counts.sent);
    return seen.delaysMs;
  });
  await subject.gateway.ack(seen.lastId);
  return measured;
}

export async function floodToSse(subject: Subject, count: number) {
  const { gateway } = subject;
  const route = { read: sse, from: gateway, pids: [gateway.pid] };
  const { calls, perSecond, cpuUsPerCall, memoryMb } = await floodTo(subject, route, count, { inFlight: 64 });
  return { calls, perSecond, cpuUsPerCall, memoryMb };
}
