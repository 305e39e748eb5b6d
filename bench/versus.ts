import { floodToSse } from "./inbound.js";
import { drive, ECHO, type Measure, type Workload } from "./load.js";
import { startBareRelay, startPeers } from "./peers.js";
import { median, printTable, target, TARGET_HEAD, type Bound } from "./report.js";
import { backend, mcpCall, startSubject } from "./subject.js";

const CONNECTIONS = 64;
const CHANNELS = 64;
// Many short rounds, since a shared machine's speed changes within seconds.
const ROUNDS = 15;
const WARMING_ROUNDS = 2;
const SECONDS = 2;
const FLOOD = 30_000;
const FIGURES = ["perSecond", "p50Ms", "p99Ms", "cpuUsPerCall", "memoryMb"] as const;

/** Us and the peers, taking turns, in front of the same backend. */
export async function versusPeers() {
  const peers = await startPeers();
  const relay = await startBareRelay();
  const subject = await startSubject({ bench: backend({ CHANNELS, OPEN: 1 }) });
  try {
    const driving = (workload: Workload) => () => drive(workload, CONNECTIONS, SECONDS);
    const post = JSON.stringify({ channelId: "c$C", content: "Post number $N, of an everyday length." });
    const publish = async () => {
      const before = (await subject.askBackend("bench", "counts")).posts;
      const measure = await driving(
        subject.workload("/v1/tools/channel_publish", post, '"code":"done"', CHANNELS),
      )();
      const posts = (await subject.askBackend("bench", "counts")).posts - before;
      // Calls in flight when wrk stops are posted and not counted.
      if (posts < measure.calls || posts > measure.calls + CONNECTIONS)
        throw new Error(`${measure.calls} calls made ${posts} posts`);
      return measure;
    };
    const entrants: [string, () => Promise<Partial<Measure>>][] = [
      [
        "mcpl-gateway: a server's tool through /mcp",
        driving(subject.workload("/mcp", mcpCall("bench__echo", { text: ECHO }), ECHO)),
      ],
      ["mcpl-gateway: channel_publish, synced to disk", publish],
      ["mcpl-gateway: inbound, stored and sent over SSE", () => floodToSse(subject, FLOOD)],
      ...[relay, ...peers].map(({ name, workload }): (typeof entrants)[number] => [name, driving(workload)]),
    ];
    const rounds: Partial<Measure>[][] = [];
    for (let round = -WARMING_ROUNDS; round < ROUNDS; round++) {
      const measures = [];
      for (const [, run] of entrants) measures.push(await run());
      if (round >= 0) rounds.push(measures);
    }
    const medians = entrants.map((_, at) =>
      Object.fromEntries(FIGURES.map((name) => [name, median(rounds.map((round) => round[at][name]!))])),
    );
    printTable(
      `Beside the peers: ${CONNECTIONS} connections, medians of ${ROUNDS} interleaved rounds`,
      ["", "Calls/s", "p50 ms", "p99 ms", "CPU µs per call", "Memory MB"],
      entrants.map(([name], at) => [name, ...FIGURES.map((figure) => medians[at][figure])]),
    );
    const rates = medians.map(({ perSecond }) => perSecond);
    const fastest = rates.lastIndexOf(Math.max(...rates.slice(-peers.length)));
    const ratiosOf = (entrant: number, figure: keyof Measure) => {
      const ratios = rounds.map((round) => round[entrant][figure]! / round[fastest][figure]!);
      return [
        median(ratios),
        `${Math.min(...ratios).toFixed(2)} to ${Math.max(...ratios).toFixed(2)}`,
      ] as const;
    };
    const against = (work: string, ours: number, figure: keyof Measure, bound: Bound, limit: number) => {
      const [ratio, range] = ratiosOf(ours, figure);
      return [...target(work, ratio, bound, limit), range];
    };
    const [relayRatio, relayRange] = ratiosOf(3, "perSecond");
    printTable(
      `Against ${entrants[fastest][0]}: medians of each round's ratio`,
      [...TARGET_HEAD, "Range"],
      [
        against("A server's tool through /mcp: times its calls/s", 0, "perSecond", "at least", 5),
        against("A server's tool through /mcp: share of its p99", 0, "p99Ms", "at most", 0.5),
        against("channel_publish: times its calls/s", 1, "perSecond", "at least", 3),
        against("Inbound: times its calls/s", 2, "perSecond", "at least", 4),
        ["The bare relay: times its calls/s", relayRatio.toFixed(2), "", "", relayRange],
      ],
    );
  } finally {
    await Promise.all([subject.rig.close(), relay.stop(), ...peers.map((peer) => peer.stop())]);
  }
}
