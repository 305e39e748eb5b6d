import { EventEmitter } from "node:events";
import type { Clock } from "../util/clock.js";
import { COMMITS_KEY, REPLICAS_KEY, REPORTS_KEY } from "./keys.js";
import { OWNERS, Ownership, type Lease } from "./ownership.js";
import { meansFull, type ScriptRunner } from "./redis/script-runner.js";
import type { StateSpec } from "./restore.js";

const EVERY_MS = 250;
/** With no other replica to hear it, less often is enough. Each one is a write to disk. */
const ALONE_EVERY_MS = 500;
const RETRY_MS = 100;
const FEWEST_PER_LEASE = 8;
/** We stop acting this much sooner than anyone else may start. */
const USABLE_SHARE = 0.8;
/** The longest `leaseMs` that a config can give. */
const LONGEST_LEASE_MS = 60_000;

/** The states that say who is running, in the order that the script takes them. A backup's aren't restored. */
export const WHO_RUNS: StateSpec[] = [
  { name: "list of replicas", key: REPLICAS_KEY, loses: "nothing: each replica lists itself again" },
  { name: "replicas' reports", key: REPORTS_KEY, loses: "nothing: each replica reports again" },
  OWNERS,
  { name: "agents' last commits", key: COMMITS_KEY, loses: "nothing: each agent is restored again" },
];
const KEYS = WHO_RUNS.map(({ key }) => key);

/** Another process on the store. */
export interface Replica {
  /** By Redis's clock. It changes with each of its heartbeats. */
  untilMs: number;
  /** What it says of itself. Empty while it is starting or stopping. */
  report: string;
  /** When its leases run out, on our monotonic clock. Redis's clock can jump, so we time each deadline ourselves. */
  endsAtMs: number;
}

type HeartbeatReply = [
  word: string,
  nowMs: number,
  ourLastBeat: number,
  others: [id: string, untilMs: number, report: string][],
  version: string,
  isWhole: 0 | 1,
  entries: string[],
  handOvers: string,
];

interface HeartbeatPorts {
  /** Runs before each heartbeat. */
  prepare(): Promise<void>;
  /** Mends what the refusal names, if it can. True to try again. */
  mend(reason: string): Promise<boolean>;
}

interface HeartbeatEvents {
  /** The store answered, and `replicas` and the owners are up to date. */
  beat: [];
  /** As `beat`, but only for the regular ones. */
  tick: [];
  /** `problem` has changed. */
  problem: [];
  /** `sound` is true again. */
  recovered: [];
  /** A deposed holder has left something for some agent. */
  "handed-over": [];
}

/** The process's one regular write. It renews all our leases at once, takes and frees them, and sees the others. */
export class Heartbeat extends EventEmitter<HeartbeatEvents> {
  readonly ownership: Ownership;
  /** What to tell the other replicas. */
  report = (): string => "";
  /** Why the store couldn't take the last heartbeat as a write. */
  problem?: string;
  /** When to stop acting on our leases, on the monotonic clock. */
  deadlineMs = 0;
  /** The live ones. */
  replicas = new Map<string, Replica>();
  #listed = new Map<string, Replica>();
  #upSinceMs = -Infinity;
  #count = 0;
  #storedReport?: string;
  #handOvers = "";
  #current?: Promise<boolean>;
  #next?: Promise<boolean>;
  #stopped = false;
  #cancelTimer?: () => void;

  /** `alone`: no other process can be running on the store, so those that it lists are dead. */
  constructor(
    readonly replicaId: string,
    private readonly runner: ScriptRunner,
    private readonly terms: { leaseMs: number; alone: boolean },
    private readonly clock: Clock,
    private readonly ports: HeartbeatPorts,
  ) {
    super();
    this.ownership = new Ownership(replicaId);
  }

  /** Our leases are live, and the store takes writes. */
  get sound(): boolean {
    return this.problem === undefined && this.clock.monotonicMs() < this.deadlineMs;
  }

  /** Whether we could take this entry of the ownership record now. */
  isTakeable(field: string): boolean {
    const holder = this.ownership.holderOf(field);
    if (holder === undefined || holder === this.replicaId) return !this.ownership.holds(field);
    return !this.replicas.has(holder) && this.#mayEvict;
  }

  /** Runs a fresh heartbeat, and gives true if the store answered, even as full. The first call starts the timer. */
  beat(): Promise<boolean> {
    if (!this.#cancelTimer) this.#tickLater();
    if (!this.#current) return (this.#current = this.#beat().finally(() => (this.#current = undefined)));
    return (this.#next ??= this.#current.then(() => {
      this.#next = undefined;
      return this.beat();
    }));
  }

  /** Takes what it can of these entries for an agent, in one step. A server needs its agent. Undefined when the store is away. */
  take(agentField: string, fields: string[]): Promise<(Lease | undefined)[] | undefined> {
    const taken = this.ownership.take(agentField, fields);
    void this.beat();
    return taken;
  }

  async takesWrites(): Promise<boolean> {
    return (await this.beat()) && this.problem === undefined;
  }

  /** A killed replica stays listed for a lease. The function says whether one has had a heartbeat since it was first asked. */
  watchForLife(): (replicaId?: string) => boolean {
    const firstSeen = new Map<string, number>();
    return (replicaId = "") => {
      const untilMs = this.replicas.get(replicaId)?.untilMs;
      return untilMs !== undefined && firstSeen.getOrInsert(replicaId, untilMs) !== untilMs;
    };
  }

  stop(): void {
    this.#stopped = true;
    this.#cancelTimer?.();
  }

  /** A replica whose leases ran out while the store was away gets a full term to come back. */
  get #mayEvict(): boolean {
    const upForMs = Math.min(this.clock.monotonicMs() - this.#upSinceMs, this.runner.masterUptimeMs);
    return this.terms.alone || upForMs >= this.terms.leaseMs;
  }

  #tickLater(): void {
    if (this.#stopped) return;
    const usualMs = this.#listed.size > 0 ? EVERY_MS : ALONE_EVERY_MS;
    const everyMs = Math.min(this.problem ? RETRY_MS : usualMs, this.terms.leaseMs / FEWEST_PER_LEASE);
    this.#cancelTimer = this.clock.after(everyMs, () => void this.#tick());
  }

  async #tick(): Promise<void> {
    if ((await this.beat()) && !this.#stopped) this.emit("tick");
    this.#tickLater();
  }

  async #beat(): Promise<boolean> {
    await this.ports.prepare();
    const [beat, report, askedAtMs] = [++this.#count, this.report(), this.clock.monotonicMs()];
    const { request, failed, answered } = this.ownership.begin(beat);
    const isListed = report !== "" || this.ownership.holdsAny || request.take.length > 0;
    const evict = [...(this.#mayEvict ? this.#listed : [])]
      .filter(([id]) => !this.replicas.has(id))
      .map(([id, { untilMs }]) => [id, untilMs]);
    const leaseMs = isListed ? this.terms.leaseMs : 0;
    const args = [
      JSON.stringify({ id: this.replicaId, beat, leaseMs, evict, ...request }),
      JSON.stringify(this.clock.time.record()),
      ...(report === this.#storedReport ? [] : [report]),
    ];
    const { reply, problem } = await this.#send(args);
    const wasSound = this.sound;
    if (reply) {
      const [, nowMs, ourLastBeat, others, version, isWhole, entries, handOvers] = reply;
      // After a gap the store may hold an older report of ours, or none.
      this.#storedReport = ourLastBeat === beat - 1 ? report : undefined;
      this.#upSinceMs = Math.min(this.#upSinceMs, this.clock.monotonicMs());
      this.#watch(others, nowMs);
      // Leases that were lost end before the deadline moves.
      answered(version, isWhole === 1, entries);
      this.deadlineMs = askedAtMs + leaseMs * USABLE_SHARE;
      if (handOvers !== this.#handOvers) this.emit("handed-over");
      this.#handOvers = handOvers;
    } else {
      this.#storedReport = undefined;
      this.#upSinceMs = Infinity;
      failed();
    }
    const isNews = problem !== this.problem && !this.#stopped;
    this.problem = problem;
    if (isNews) this.emit("problem");
    if (reply) this.emit("beat");
    if (!wasSound && this.sound) this.emit("recovered");
    return reply !== undefined;
  }

  /** A full store refuses it as a write, and then answers all the same, since agents must be served to free space. */
  async #send(args: string[]): Promise<{ reply?: HeartbeatReply; problem?: string }> {
    let result = await this.runner.run("heartbeat", KEYS, args);
    const fullBecause = result.kind === "refused" && meansFull(result.reason) ? result.reason : undefined;
    const script = fullBecause ? "heartbeatEvenIfFull" : "heartbeat";
    if (fullBecause) result = await this.runner.run(script, KEYS, args);
    if (result.kind === "refused" && (await this.ports.mend(result.reason)))
      result = await this.runner.run(script, KEYS, args);
    if (result.kind !== "ran") return { problem: result.reason };
    return { reply: result.reply as HeartbeatReply, problem: fullBecause };
  }

  #watch(others: HeartbeatReply[3], storeNowMs: number): void {
    const earlier = this.#listed;
    const nowMs = this.clock.monotonicMs();
    this.#listed = new Map();
    for (const [id, untilMs, report] of others) {
      const seen = earlier.get(id);
      const leftMs = untilMs - storeNowMs;
      const jumped = leftMs > LONGEST_LEASE_MS || (leftMs <= 0 && seen !== undefined);
      const endsAtMs =
        seen?.untilMs === untilMs ? seen.endsAtMs : nowMs + (jumped ? this.terms.leaseMs : leftMs);
      this.#listed.set(id, { untilMs, report, endsAtMs });
    }
    this.replicas = new Map(
      [...this.#listed].filter(([, { endsAtMs }]) => endsAtMs > nowMs && !this.terms.alone),
    );
  }
}
