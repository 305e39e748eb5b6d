import { floodToSse } from "./inbound.js";
import { drive, ECHO, type Measure, type Workload } from "./load.js";
import { startPeers } from "./peers.js";
import { median, printTable, target, TARGET_HEAD } from "./report.js";
import { backend, mcpCall, startSubject } from "./subject.js";

const CONNECTIONS = 64;
const CHANNELS = 64;
const ROUNDS = 5;
const SECONDS = 4;
const FLOOD = 60_000;
const FIGURES = ["perSecond", "p50Ms", "p99Ms", "cpuUsPerCall", "memoryMb"] as const;

/** Us and the peers, taking turns, in front of the same backend. */
export async function versusPeers() {
  const peers = await startPeers();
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
      ...peers.map(({ name, workload }): (typeof entrants)[number] => [name, driving(workload)]),
    ];
    const rounds: Partial<Measure>[][] = [];
    for (let round = 0; round <= ROUNDS; round++) {
      const measures = [];
      for (const [, run] of entrants) measures.push(await run());
      // The first round warms everyone up.
      if (round > 0) rounds.push(measures);
    }
    const medians = entrants.map((_, at) =>
      Object.fromEntries(FIGURES.map((name) => [name, median(rounds.map((round) => round[at][name]!))])),
    );
    printTable(
      `Beside the peers: ${CONNECTIONS} connections, medians of ${ROUNDS} interleaved rounds`,
      ["", "Calls/s", "p50 ms", "p99 ms", "CPU µs per call", "Memory MB"],
      entrants.map(([name], at) => [name, ...FIGURES.map((figure) => medians[at][figure])]),
    );
    const [tool, posting, inbound, ...theirs] = medians;
    const [fastest] = theirs.toSorted((a, b) => b.perSecond - a.perSecond);
    printTable("Against the fastest peer", TARGET_HEAD, [
      target(
        "A server's tool through /mcp: times its calls/s",
        tool.perSecond / fastest.perSecond,
        "at least",
        3,
      ),
      target("A server's tool through /mcp: share of its p99", tool.p99Ms / fastest.p99Ms, "at most", 0.5),
      target("channel_publish: times its calls/s", posting.perSecond / fastest.perSecond, "at least", 3),
      target("Inbound: times its calls/s", inbound.perSecond / fastest.perSecond, "at least", 4),
    ]);
  } finally {
    await Promise.all([subject.rig.close(), ...peers.map((peer) => peer.stop())]);
  }
}
