import assert from "node:assert";
import { z } from "zod";
import { systemClock, type Clock } from "../util/clock.js";
import { messageOf } from "../util/json.js";
import { systemRandom, type Random } from "../util/random.js";
import { Refusal } from "../util/refusal.js";
import type { Trace } from "../contract/traces.js";
import type { Trouble } from "../contract/troubles.js";
import { AgentStore, type ProcessStore } from "./agent-store.js";
import { Committer } from "./committer.js";
import { systemFiles, type DataFiles } from "./data-files.js";
import { Heartbeat, WHO_RUNS } from "./heartbeat.js";
import { MODE_ENTRY, MODE_STATE, type ModeRecord } from "./host-mode.js";
import {
  establishIdentity,
  FORMAT_VERSION,
  META,
  readIdentity,
  resumeTime,
  swappedStoreMessage,
} from "./identity.js";
import { keysOf } from "./inventory.js";
import type { OpenJobQueue } from "./job-queue.js";
import { JobBoard, type AgentJobs } from "./jobs.js";
import { agentKey, encodeField, JOBS_PREFIX, OWNERS_KEY, REPLICAS_KEY, TOKENS_KEY } from "./keys.js";
import { migrate } from "./migration.js";
import type { Names } from "./names.js";
import { ownerField } from "./ownership.js";
import { durabilityProblems, memoryShare, readInfo, readUsableFacts } from "./redis/durability.js";
import { openRedis, type OpenRedis, type RedisPlace } from "./redis/open-redis.js";
import { StoreProgress } from "./redis/progress.js";
import { withoutInfo } from "./redis/redis-address.js";
import { Replication } from "./redis/replication.js";
import { LOST_WRITES, meansFull, ScriptRunner, SWAPPED } from "./redis/script-runner.js";
import { readStoredNames, Registry } from "./registry.js";
import { expectType, restoreRecords, restoring } from "./restore.js";
import { NEEDS_ROOM_SHARE, storeTroubles } from "./store-troubles.js";
import { THRESHOLDS, type Thresholds } from "./thresholds.js";
import { Upkeep } from "./upkeep.js";

const UPKEEP_EVERY_MS = 1000;

const TOKENS = {
  name: "generated tokens",
  key: TOKENS_KEY,
  schema: z.string().min(16),
  loses: "the tokens that callers hold, and lock them out",
};

export interface StoreOptions extends RedisPlace {
  durability: "strict" | "relaxed";
  leaseMs: number;
  /** A command that only looks, beside a gateway that may be running. */
  visitor?: boolean;
}

/** All that a store reaches outside its process. The simulator replaces it. */
export interface StorePorts {
  openRedis: typeof openRedis;
  openJobQueue: OpenJobQueue;
  files: DataFiles;
  random: Random;
  thresholds: Thresholds;
}

/** A command runs no jobs, so it is spared loading BullMQ. */
const VISITOR_PORTS: StorePorts = {
  openRedis,
  openJobQueue: () => assert.fail("A command has no job queue"),
  files: systemFiles,
  random: systemRandom,
  thresholds: THRESHOLDS,
};

async function systemPorts(): Promise<StorePorts> {
  const { JobQueue } = await import("./job-queue.js");
  return { ...VISITOR_PORTS, openJobQueue: (name, ports) => new JobQueue(name, ports) };
}

/** This process's Redis: checked at the start, watched while we run, and the source of leases. */
export class Store implements ProcessStore {
  readonly registry: Registry;
  readonly runner: ScriptRunner;
  readonly heartbeat: Heartbeat;
  readonly committer: Committer;
  readonly upkeep: Upkeep;
  readonly backlogTotal = { weight: 0 };
  /** If the store goes back these are quiesced too, even if none of their keys is left. */
  configuredAgentIds = (): string[] => [];
  readonly #replication: Replication;
  readonly #progress: StoreProgress;
  readonly #jobs: JobBoard;
  readonly #agents = new Set<AgentStore>();
  #upkeepAtMs = 0;
  #memoryShare = 0;

  static async open(options: StoreOptions, clock: Clock, trace: Trace, ports?: StorePorts): Promise<Store> {
    ports ??= options.visitor ? VISITOR_PORTS : await systemPorts();
    const opened = await ports.openRedis(options, trace, options);
    try {
      const facts = await readUsableFacts(opened.redis, options.durability === "strict");
      const problems = durabilityProblems(facts);
      if (options.durability === "strict" && problems.length > 0) {
        throw new Refusal(`${problems.join(" ")} Or accept the risk with "durability": "relaxed".`);
      }
      for (const problem of problems) trace({ type: "store:not-durable", problem });
      const { id, made } = await establishIdentity(opened.redis, options.dataDir, ports.files, ports.random);
      if (made) trace({ type: "store:made", where: options.redisUrl ? "REDIS_URL" : options.dataDir });
      for (const spec of WHO_RUNS) await expectType(opened.redis, spec, "hash");
      await resumeTime(opened.redis, clock);
      const connect = facts.version === undefined ? withoutInfo(opened.connect) : opened.connect;
      const store = new Store(options, { ...opened, connect }, id, clock, trace, ports);
      await store.#look();
      return store;
    } catch (error) {
      const connected = opened.redis.status === "ready";
      await opened.close();
      if (error instanceof Refusal) throw error;
      throw new Refusal(
        connected
          ? `Redis refused the start: ${messageOf(error)}`
          : "The connection to Redis ended during the start. Starting again can help once it answers.",
      );
    }
  }

  /** For a command, whether or not the gateway is running. Where there is no store, it makes one. */
  static visit(place: RedisPlace, leaseMs: number): Promise<Store> {
    return Store.open({ ...place, durability: "relaxed", leaseMs, visitor: true }, systemClock, () => {});
  }

  private constructor(
    private readonly options: StoreOptions,
    private readonly opened: OpenRedis,
    storeId: string,
    readonly clock: Clock,
    private readonly trace: Trace,
    private readonly ports: StorePorts,
  ) {
    this.registry = new Registry(opened.redis, trace);
    this.#replication = new Replication(clock, options.durability === "strict");
    this.#progress = new StoreProgress(options.dataDir, storeId, ports.files, ports.random);
    this.runner = new ScriptRunner(opened.redis, storeId, this.#replication, this.#progress);
    const replicaId = ports.random.uuid();
    this.heartbeat = new Heartbeat(replicaId, this.runner, this.#terms, clock, {
      // If this fails, the heartbeat fails too and says why.
      prepare: () => this.#look().catch(() => {}),
      mend: async (reason) => reason === LOST_WRITES && (await this.#treatAsRestored()),
    })
      .on("problem", () => {
        if (this.problem) trace({ type: "store:down", reason: this.problem });
        else trace({ type: "store:up" });
      })
      .on("recovered", () => this.#agents.forEach((agent) => agent.tellIfRecovered()))
      .on("handed-over", () => this.#agents.forEach((agent) => agent.emit("handed-over")));
    this.committer = new Committer(this.runner, this.heartbeat, clock);
    this.upkeep = new Upkeep(clock);
    this.#jobs = new JobBoard(
      (queuePorts) => ports.openJobQueue(replicaId, { ...queuePorts, connect: opened.connect }),
      () => this.heartbeat.sound,
      clock,
      trace,
    );
  }

  get names(): Names {
    return this.registry.names;
  }

  get thresholds(): Thresholds {
    return this.ports.thresholds;
  }

  get needsRoom(): boolean {
    return this.#usedShare >= NEEDS_ROOM_SHARE;
  }

  /** The folder's lock keeps every other process off a private Redis. */
  get isPrivate(): boolean {
    return this.options.redisUrl === undefined;
  }

  /** Why the store couldn't take a write at the last heartbeat. */
  get problem(): string | undefined {
    const { problem } = this.heartbeat;
    return problem === SWAPPED ? swappedStoreMessage(this.options.dataDir) : problem;
  }

  troubles(): Trouble[] {
    return [
      ...storeTroubles(this.#usedShare, this.#progress.problem, this.clock),
      ...this.registry.troubles(),
    ];
  }

  /** Until `migrate`, such a store takes no heartbeat and no commit. */
  async hasEarlierFormat(): Promise<boolean> {
    const { format } = await restoring(META, () => readIdentity(this.opened.redis));
    return Number(format) < FORMAT_VERSION;
  }

  async migrate(): Promise<void> {
    await migrate(this.opened.redis, this.clock, this.#terms);
    this.trace({ type: "store:migrated", format: FORMAT_VERSION });
  }

  /** Takes an agent, with those of its servers that no other agent holds. Undefined when it is another's, or the store is away. */
  async acquire(
    agentId: string,
    trace: Trace,
    serverIds: string[] = [],
  ): Promise<{ store: AgentStore; jobs: AgentJobs } | undefined> {
    const storedId = this.names.stored("agent", agentId);
    const field = ownerField("agent", storedId);
    const serverFields = serverIds.map((id) => ownerField("server", this.names.stored("server", id)));
    const [lease, ...servers] = (await this.heartbeat.take(field, [field, ...serverFields])) ?? [];
    if (!lease) {
      for (const server of servers) if (server) this.heartbeat.ownership.giveUp(server);
      return undefined;
    }
    trace({ type: "lease:acquired", fence: lease.fence });
    const store = new AgentStore(this, storedId, lease, trace);
    store.keepServers(serverIds, servers);
    this.#agents.add(store.once("closed", () => this.#agents.delete(store)));
    return { store, jobs: this.#jobs.forAgent(storedId, trace) };
  }

  /** Each process has a job queue of its own, which outlives it. */
  async dropAbandonedJobQueues(): Promise<void> {
    const { redis } = this.opened;
    const keys = await keysOf(redis, `${JOBS_PREFIX}:*`);
    const inUse = new Set(await redis.hkeys(REPLICAS_KEY));
    const abandoned = keys.filter((key) => !inUse.has(key.split(":")[2] ?? ""));
    if (abandoned.length > 0) await redis.unlink(abandoned);
  }

  /** The token of each owner, made on first use. Replicas agree on it. */
  async generatedTokens(owners: string[]): Promise<Map<string, string>> {
    const { redis } = this.opened;
    const known = await restoreRecords(redis, TOKENS);
    const missing = owners.filter((owner) => !known.has(owner));
    if (missing.length === 0) return known;
    const newToken = () => JSON.stringify(this.ports.random.bytes(24).toString("base64url"));
    await Promise.all(missing.map((owner) => redis.hsetnx(TOKENS_KEY, encodeField(owner), newToken())));
    return restoreRecords(redis, TOKENS);
  }

  readonly [Symbol.asyncDispose] = () => this.close();

  async close(): Promise<void> {
    this.heartbeat.stop();
    this.#jobs.close();
    await this.opened.close();
    await this.#progress.close();
  }

  get #terms() {
    return { leaseMs: this.options.leaseMs, alone: this.isPrivate && !this.options.visitor };
  }

  /** Of `maxmemory`. Without INFO, a refusal is all that tells. */
  get #usedShare(): number {
    return meansFull(this.heartbeat.problem) ? 1 : this.#memoryShare;
  }

  async #look(): Promise<void> {
    const { redis } = this.opened;
    const info = await readInfo(redis, "server", "replication", "memory");
    this.#memoryShare = memoryShare(info);
    await this.#replication.look(redis, info);
    if (this.clock.monotonicMs() < this.#upkeepAtMs) return;
    this.#upkeepAtMs = this.clock.monotonicMs() + UPKEEP_EVERY_MS;
    this.#progress.syncSoon();
    await this.registry.forgetPurged();
  }

  /** For a store that lost writes: in one step, every agent is quiesced and every lease is ended. False if it failed. */
  async #treatAsRestored(): Promise<boolean> {
    const stored = await readStoredNames(this.opened.redis).catch(() => undefined);
    if (!stored) return false;
    const configured = this.configuredAgentIds().map((id) => this.names.stored("agent", id));
    const ids = new Set([...configured, ...stored.inventory.agent.keys()]);
    const keys = [OWNERS_KEY, ...[...ids].map((id) => agentKey(id, MODE_STATE))];
    const nowMs = this.clock.nowMs();
    const mode: ModeRecord = { quiesced: true, restoredAtMs: nowMs, wentBack: true, untold: true };
    const result = await this.runner.run("startAnew", keys, [`${nowMs}`, MODE_ENTRY, JSON.stringify(mode)]);
    // Another replica may have been first.
    if (result.kind === "ran" && result.reply[0] === "started") this.trace({ type: "store:went-back" });
    return result.kind === "ran";
  }
}
