import { get, type IncomingMessage } from "node:http";
import { createParser } from "eventsource-parser";
import { deferred } from "../test/rig/until.js";
import type { Measure } from "./load.js";
import { cpuMsOf, memoryMbOf } from "./process-stats.js";
import type { Subject } from "./subject.js";

const NUMBER = /#(\d+)#/;

/** Has a backend send `count` messages, and times them until an SSE reader has had each once, in order. */
export async function floodToSse(
  subject: Subject,
  count: number,
  flood = { inFlight: 64 },
): Promise<Partial<Measure>> {
  const { gateway } = subject;
  const { sent } = await subject.askBackend("bench", "counts");
  const headers = { authorization: `Bearer ${gateway.token}` };
  const stream = await new Promise<IncomingMessage>((resolve) =>
    get(`${gateway.url}/v1/events`, { headers }, resolve),
  );
  const last = deferred<string>();
  let next = sent + 1;
  const parser = createParser({
    onEvent({ id, data }) {
      if (Number(NUMBER.exec(data)?.[1]) !== next) throw new Error(`Expected message ${next}, not ${data}`);
      if (next++ === sent + count) last.resolve(id!);
    },
  });
  stream.setEncoding("utf8").on("data", (text) => parser.feed(text));

  const [startedMs, cpuBeforeMs] = [performance.now(), cpuMsOf(gateway.pid)];
  const [lastId, counts] = await Promise.all([
    last.promise,
    subject.askBackend("bench", "flood", { count, ...flood }),
  ]);
  const measure = {
    calls: count,
    perSecond: (count / (performance.now() - startedMs)) * 1000,
    cpuUsPerCall: ((cpuMsOf(gateway.pid) - cpuBeforeMs) * 1000) / count,
    memoryMb: memoryMbOf(gateway.pid),
  };
  if (counts.accepted !== counts.sent)
    throw new Error(`Only ${counts.accepted} of ${counts.sent} were accepted`);
  stream.destroy();
  await gateway.ack(lastId);
  return measure;
}
