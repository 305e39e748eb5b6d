import assert from "node:assert/strict";
import { until } from "../test/rig/until.js";
import { fillInbox } from "./fill.js";
import { expectMessages } from "./inbound.js";
import { sse } from "./readers.js";
import type { Cell } from "./report.js";
import { backend, untilOpened, type Subject } from "./subject.js";
import { watched } from "./watched.js";

const EVENTS = 1_000_000;

export const heapCap = (mb: number) => ({
  NODE_OPTIONS: `--max-old-space-size=${mb} ${process.env.GATEWAY_NODE_OPTIONS ?? ""}`,
});

/** Sends more to a full inbox, which must take none of it and say why. */
export async function expectInboxFull(subject: Subject, flood: { count: number } & Record<string, number>) {
  const before = await subject.askBackend("bench", "counts");
  const { sent, accepted, refusal } = await subject.askBackend("bench", "flood", { inFlight: 4, ...flood });
  assert.deepEqual([sent, accepted], [before.sent + flood.count, before.accepted]);
  assert.equal(refusal.retryable, true);
  assert.match(refusal.reason, /1,000,000 unacknowledged events or 4 GiB/);
  assert.equal((await subject.gateway.health()).status, "degraded");
}

function run(count: number): Promise<Cell[][]> {
  const scenario: Parameters<typeof watched>[1] = async (subject) => {
    const { gateway, step } = subject;
    const { take, seen } = expectMessages(0, count);
    await untilOpened(subject, 64);
    await step("1,000,000 events, heap capped at 128 MB: all taken", () => fillInbox(subject, count));
    await step("… 100,000 more: all refused", () =>
      expectInboxFull(subject, { count: 100_000, perRequest: 250 }),
    );
    await step("… read over SSE", () => sse(gateway, take));
    await step("… acknowledged, and trimmed for more", async () => {
      await gateway.ack(seen.lastId);
      const { accepted } = await subject.askBackend("bench", "flood", { count: 10, inFlight: 1 });
      assert.equal(accepted, count + 10);
      await until("the trim", async () => (await gateway.inbox({ after: "0-0", limit: 1 })).gap);
    });
  };
  return watched(backend({ CHANNELS: 64, OPEN: 1 }), scenario, heapCap(128));
}

let steps: Promise<Cell[][]> | undefined;

/** Both a large input and a limit, and slow, so two suites share one run. */
export const fullInbox = () => (steps ??= run(EVENTS));
