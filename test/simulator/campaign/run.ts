import { THRESHOLDS } from "../../../queue/thresholds.js";
import { calm } from "../../chaos/calm.js";
import { addTurnWorkers, gather, runRound, type Cast } from "../../chaos/campaign.js";
import { check } from "../../chaos/check/index.js";
import type { Violation } from "../../chaos/history.js";
import { work, type Worker } from "../../chaos/operations.js";
import type { Random } from "../../chaos/random.js";
import { failures } from "../../chaos/report.js";
import { PATIENCE_MS } from "../../chaos/world.js";
import { until } from "../../rig/until.js";
import type { Chances } from "../engine/mishaps.js";
import { Simulation } from "../simulation.js";
import { EVERY_FAULT, MOVES, ROLLBACKS } from "./faults.js";
import { EVERY_OPERATION } from "./operations.js";
import { SimulatedWorld, threeServers } from "./world.js";

export interface RunOptions {
  /** At least this many, large and small. */
  faults: number;
  /** Only the large faults whose kind matches. */
  only?: string;
  /** Leaves out the large faults and the operations whose name matches. */
  without?: string;
}

/** What one seed came to. It can be sent between processes. */
export interface Result {
  seed: number;
  /** By kind. */
  faults: Record<string, number>;
  mishaps: Record<string, number>;
  operations: number;
  succeeded: number;
  simulatedMs: number;
  violations: Pick<Violation, "kind" | "what">[];
  /** Their short histories. */
  failure?: string;
  /** Of every answer and log line, with its time. */
  digest: string;
}

const FAULTS_PER_ROUND = 12;
const OPERATIONS_PER_ROUND = 350;
const WORKERS_PER_SERVER = 3;

const LIKELIEST: Required<Chances> = {
  "store message": { delayed: 0.1, dropped: 0.002, "lands late": 0.001 },
  "server frame": { delayed: 0.15, dropped: 0.002 },
  "HTTP message": { delayed: 0.25, dropped: 0.01 },
  job: { delayed: 0.2, dropped: 0.1, doubled: 0.1, "fails its queue": 0.02 },
  gateway: { stalls: 0.01 },
};

/** Each round has a mix of its own, and lacks some mishaps, since one kind can hide what another would show. */
function someChances(random: Random): Chances {
  const scaled = (chances: object) =>
    Object.fromEntries(
      Object.entries(chances).map(([fate, most]) => [fate, random.chance(0.2) ? 0 : most * random.next()]),
    );
  return Object.fromEntries(
    Object.entries(LIKELIEST).map(([subject, chances]) => [subject, scaled(chances)]),
  );
}

/** As shipped, these worlds would be too quiet for a filter of names, and their values too short for pieces. */
const someThresholds = (random: Random) => ({
  busyLookups: random.chance(0.5) ? 10 : THRESHOLDS.busyLookups,
  pieceChars: random.chance(0.25) ? 2400 : THRESHOLDS.pieceChars,
});

export const total = (counts: Iterable<number>) => [...counts].reduce((sum, count) => sum + count, 0);

export interface Story {
  /** Starts the world and acts in it. What goes wrong is reported to its history. */
  play(this: void, world: SimulatedWorld, random: Random): Promise<void>;
  /** By default, the seed chooses. */
  leaseMs?: number;
}

/** Plays a story in a new simulation. */
export async function inWorld(
  seed: number,
  { play, leaseMs }: Story,
  onLog?: (line: string) => void,
): Promise<Result> {
  const simulation = new Simulation(seed);
  const random = simulation.random.fork("campaign");
  simulation.thresholds = someThresholds(simulation.random.fork("thresholds"));
  const world = new SimulatedWorld(
    simulation,
    leaseMs ?? random.pick([1000, 1000, 2000, 4000]),
    threeServers(random),
  );
  simulation.onLog = (name, line) => (world.digest.update(line), onLog?.(`${name} ${line}`));
  const broken = (error: unknown) => world.history.report("broken", `${(error as Error).stack}`);
  simulation.scheduler.outside.onError = broken;
  try {
    await play(world, random).catch(broken);
    const { tally, history } = world;
    return {
      seed,
      faults: Object.fromEntries(tally.faults),
      mishaps: Object.fromEntries(world.mishapCounts),
      operations: tally.operations,
      succeeded: tally.succeeded,
      simulatedMs: simulation.scheduler.nowMs,
      violations: history.violations.map(({ kind, what }) => ({ kind, what })),
      failure: history.violations.length > 0 ? failures(seed, history) : undefined,
      digest: world.digest.copy().digest("hex"),
    };
  } finally {
    await world.close().finally(() => simulation.end());
  }
}

/** Lets everything settle, and has the checker judge the round. */
export async function judge(world: SimulatedWorld, { callers, readers, turnWorkers }: Cast) {
  const { history, webhook } = world;
  if (!world.replicas.every(({ listening }) => listening))
    return history.report("broken", "a gateway is not running after the faults");
  for (const repeatOrder of world.lastOrders.splice(0)) await repeatOrder();
  await until("every held post to be decided", () => world.approvals.decideAll(callers[0]!), PATIENCE_MS);
  await until("every reminder to be over", () => world.reminders.allAreOver(callers[0]!), PATIENCE_MS);
  await calm(world, callers, readers);
  await turnWorkers?.finish(callers[0]!.random);
  // What doesn't come in time is for its check to report.
  if (webhook)
    await until("the webhook", () => webhook.awaited(history).length === 0, PATIENCE_MS).catch(() => {});
  for (const record of [world.dismissals, world.settings, world.approvals, world.reminders, webhook])
    record?.check(history);
  check(history);
}

/** Rounds of faults, each followed by a calm and a check. */
export function randomRounds({ faults, only = "", without }: RunOptions): Story {
  const isWanted = (name: string) => without === undefined || !new RegExp(without).test(name);
  const operations = EVERY_OPERATION.filter(({ name }) => isWanted(name));
  const worker: Worker = (caller, desk, stop) => work(caller, desk, stop, operations);
  const wanted = EVERY_FAULT.filter(({ kind }) => isWanted(kind) && new RegExp(only).test(kind));
  if (wanted.length === 0) throw new Error("No kind of fault is left");

  const play = async (world: SimulatedWorld, random: Random) => {
    // The checker can't tell which agent a store that went back must warn about a server that has moved.
    const leftOut = random.pick([MOVES, ROLLBACKS]);
    const others = wanted.filter((fault) => !leftOut.some(({ kind }) => kind === fault.kind));
    const kinds = others.length > 0 ? others : wanted;
    await world.start(random.pick([1, 2, 2, 3]));
    const cast = await gather(world, random);
    if (random.chance(0.5)) await addWebhook(world, random, cast);
    const free = world.agentIds.filter((id) => !world.rig.config.agents[id].webhook);
    if (isWanted("turn workers") && random.chance(0.5)) addTurnWorkers(world, cast, random.pick(free));
    const { mishaps } = world.simulation;
    for (let round = 1; ; round++) {
      mishaps.chances = someChances(random);
      if (world.webhook) world.webhook.failing = 0.03;
      const storm = { faults: FAULTS_PER_ROUND, operations: OPERATIONS_PER_ROUND, kinds, alone: false };
      await runRound(world, random.fork(round), cast, storm, Array<Worker>(WORKERS_PER_SERVER).fill(worker));
      mishaps.chances = {};
      if (world.webhook) world.webhook.failing = 0;
      await judge(world, cast);
      const struck = world.tally.faultCount + total(world.mishapCounts.values());
      if (struck >= faults || world.history.violations.length > 0) return;
      world.nextRound();
    }
  };
  return { play };
}

async function addWebhook(world: SimulatedWorld, random: Random, { readers }: Cast) {
  // A reader without a cursor would start after whatever the webhook has taken.
  for (const reader of readers) await reader.readToEnd();
  world.addWebhook(random.pick(world.agentIds));
  // Before any fault, which could have the reload refused.
  await world.reloadEach();
}
