import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../test/rig/until.js";
import { ask, dataOf, restCaller } from "./callers.js";
import { fillInbox, fillPosts } from "./fill.js";
import { floodToSse } from "./inbound.js";
import { drive, ECHO } from "./load.js";
import { memoryMbOf } from "./process-stats.js";
import { median, printTable, target, TARGET_HEAD, type Cell } from "./report.js";
import { backend, mcpCall, startSubject, untilOpened, using, type Subject } from "./subject.js";
import { timeMs } from "./timing.js";

const RECONCILED = 10_000;
const SERIAL_SAMPLE = 400;
const SLOW_CHANNELS = 1000;
const SLOW_REQUEST_MS = 20;
const SIZES = [10_000, 100_000];
const SAMPLES = 300;
const CALLS = 1_000_000;

/** From the answer to a registration until the server has had every open. */
function reconcileMs(CHANNELS: number, settings: object): Promise<number> {
  return using(startSubject({ bench: backend({ CHANNELS, OPEN: 1, ...settings }) }), async (subject) => {
    const counts = await untilOpened(subject, CHANNELS);
    assert.equal(counts.opens, CHANNELS);
    return counts.reconcileMs;
  });
}

export async function reconcileInBulk(): Promise<Cell[][]> {
  const serialMs =
    (await reconcileMs(SERIAL_SAMPLE, { DELAY_MS: 5, SERIAL: 1 })) * (RECONCILED / SERIAL_SAMPLE);
  const runsMs: number[] = [];
  while (runsMs.length < 3) runsMs.push(await reconcileMs(RECONCILED, { DELAY_MS: 5 }));
  printTable(
    "Reconciling 10,000 channels on a 5 ms server",
    ["", "ms"],
    [
      [`One at a time (from ${SERIAL_SAMPLE})`, serialMs],
      ["On a concurrent server, median of 3 fresh gateways", median(runsMs)],
    ],
  );
  return [target("Reconcile: times faster than one at a time", serialMs / median(runsMs), "at least", 100)];
}

export function postWhileReconciling(): Promise<Cell[][]> {
  const bench = backend({ CHANNELS: SLOW_CHANNELS, OPEN: 1, SERIAL: 1, DELAY_MS: SLOW_REQUEST_MS });
  return using(startSubject({ bench }), async (subject) => {
    const call = restCaller(subject.gateway);
    const timesMs: number[] = [];
    const readCounts = () => subject.askBackend("bench", "counts");
    await until("the first open", async () => (await readCounts()).opened > 0);
    let counts = await readCounts();
    for (; counts.opened < SLOW_CHANNELS; counts = await readCounts()) {
      // Both channels that are open by now and ones that still wait.
      const channelId = `c${(timesMs.length * 37) % SLOW_CHANNELS}`;
      timesMs.push(await timeMs(() => dataOf(call("channel_publish", { channelId, content: "Hello" }))));
      await sleep(250);
    }
    // A request that timed out would have been sent again.
    assert.deepEqual([counts.opens, counts.posts], [SLOW_CHANNELS, timesMs.length]);
    const worstMs = Math.max(...timesMs);
    printTable(
      "Posting while 1,000 channels reconcile on a serial 20 ms server",
      ["Posts", "p50 ms", "Worst ms", "Reconcile ms"],
      [[timesMs.length, median(timesMs), worstMs, counts.reconcileMs]],
    );
    return [target("The worst post meanwhile: request times", worstMs / SLOW_REQUEST_MS, "at most", 10)];
  });
}

/** Fills the store, then boots on it. */
async function grow(subject: Subject, size: number): Promise<Record<string, number>> {
  const { gateway } = subject;
  await untilOpened(subject, size);
  await fillPosts(subject, size, size);
  await fillInbox(subject, size);
  await gateway.stop();
  const bootMs = await timeMs(() => gateway.start({ waitFor: "ready" }));
  await until("the server", async () => (await gateway.server()).reach === "up");
  const { reconcileMs } = await untilOpened(subject, size);
  return { "Boot, ms": bootMs, "Reconcile, ms": reconcileMs, "Memory, MB": memoryMbOf(gateway.pid) };
}

/** The single calls, each giving the time of its nth sample. */
function probesOf({ gateway }: Subject, size: number): Record<string, (n: number) => Promise<number>> {
  const call = restCaller(gateway);
  const spread = (n: number) => ({ channelId: `c${(n * 7919) % size}` });
  const cursors: { channels?: string; inbox?: string } = {};
  return {
    async "One open, ms"(n) {
      await dataOf(call("channel_close", spread(n)));
      return timeMs(() => dataOf(call("channel_open", spread(n))));
    },
    "One post, ms": (n) =>
      timeMs(() => dataOf(call("channel_publish", { ...spread(n), content: "Hello", requestId: `k${n}` }))),
    "One page of channels, ms": () =>
      timeMs(async () => {
        const { channels, total, cursor } = await dataOf(call("channel_list", { cursor: cursors.channels }));
        assert.deepEqual([channels.length, total], [100, size]);
        cursors.channels = cursor;
      }),
    "One page of events, ms": () =>
      timeMs(async () => {
        const { events, cursor, more } = await ask(gateway, `/v1/inbox?${cursors.inbox ?? ""}`);
        assert.equal(events.length, 100);
        cursors.inbox = more ? `after=${cursor}` : undefined;
      }),
    "One page of posts, ms": () =>
      timeMs(async () => assert.equal((await ask(gateway, "/v1/posts")).posts.length, 100)),
  };
}

export async function tenTimes(): Promise<Cell[][]> {
  const subjects: Subject[] = [];
  try {
    const figures: Record<string, number>[] = [];
    for (const CHANNELS of SIZES) {
      subjects.push(await startSubject({ bench: backend({ CHANNELS, OPEN: 1 }) }));
      figures.push(await grow(subjects.at(-1)!, CHANNELS));
    }
    const probes = subjects.map((subject, at) => probesOf(subject, SIZES[at]));
    for (const name of Object.keys(probes[0])) {
      const timesMs = SIZES.map((): number[] => []);
      for (let n = 0; n < SAMPLES; n++)
        for (const at of SIZES.keys()) timesMs[at].push(await probes[at][name](n));
      timesMs.forEach((times, at) => (figures[at][name] = median(times)));
    }
    const [small, large] = figures;
    const names = Object.keys(small);
    printTable(
      "Ten times the channels, posts and events",
      ["", ...SIZES.map((size) => `${size.toLocaleString("en")} of each`)],
      names.map((name) => [name, small[name], large[name]]),
    );
    return names.map((name) => {
      const limit = name in probes[0] ? 1.5 : 12;
      return target(
        `${name.split(",")[0]}: growth for ten times`,
        large[name] / small[name],
        "at most",
        limit,
      );
    });
  } finally {
    await Promise.all(subjects.map(({ rig }) => rig.close()));
  }
}

export function memoryUnderLoad(): Promise<Cell[][]> {
  return using(startSubject({ bench: backend({ CHANNELS: 64, OPEN: 1 }) }), async (subject) => {
    const { workload, gateway } = subject;
    await untilOpened(subject, 64);
    const post = JSON.stringify({ channelId: "c$C", content: "Post number $N", requestId: "k$N" });
    const loads = [
      () => drive(workload("/mcp", mcpCall("bench__echo", { text: ECHO }), ECHO), 64, 1),
      () => drive(workload("/v1/tools/channel_publish", post, '"code":"done"', 64), 64, 1),
      () => floodToSse(subject, 20_000),
    ];
    const fifths = Array.from({ length: 5 }, (): number[] => []);
    for (let calls = 0, turn = 0; calls < CALLS; turn++) {
      const measured = await loads[turn % loads.length]();
      fifths[Math.floor((calls / CALLS) * fifths.length)].push(measured.memoryMb);
      calls += measured.calls;
    }
    const mediansMb = fifths.map(median);
    const peakMb = memoryMbOf(gateway.pid, "VmHWM");
    printTable(
      "Resident MB over a million tool calls, posts and inbound messages",
      ["First fifth", "Second", "Third", "Fourth", "Last", "Peak"],
      [[...mediansMb, peakMb]],
    );
    return [
      target("Memory under load: peak MB", peakMb, "at most", 200),
      target("Memory under load: last fifth over second", mediansMb[4] / mediansMb[1], "at most", 1.1),
    ];
  });
}

/** How time and memory grow with the work. */
export async function scale() {
  const targets: Cell[][] = [];
  for (const part of [reconcileInBulk, postWhileReconciling, tenTimes, memoryUnderLoad])
    targets.push(...(await part()));
  printTable("Targets for scale", TARGET_HEAD, targets);
}
