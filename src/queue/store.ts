import { randomBytes, randomUUID } from "node:crypto";
import { z } from "zod";
import type { Clock } from "../contract/clock.js";
import { messageOf } from "../contract/json.js";
import { Refusal } from "../contract/refusal.js";
import type { Trace } from "../contract/traces.js";
import { AgentStore } from "./agent-store.js";
import { durabilityProblems, readRedisFacts, unsupportedBecause } from "./redis/durability.js";
import { establishIdentity, swappedStoreMessage } from "./identity.js";
import { BullJobs } from "./jobs.js";
import { encodeField, leaseKey, REPLICAS_KEY, TOKENS_KEY } from "./keys.js";
import { Lease } from "./lease.js";
import { OWNERS, passServersTo } from "./owners.js";
import { openRedis, type OpenRedis, type RedisPlace } from "./redis/open-redis.js";
import { whenReady } from "./redis/redis-address.js";
import { Replication } from "./redis/replication.js";
import { expectType, restoreRecords } from "./restore.js";
import { ScriptRunner } from "./redis/script-runner.js";
import { takeSurvey, type Survey } from "./survey.js";

const CONNECT_WAIT_MS = 2000;

const REPLICAS = {
  name: "list of replicas",
  key: REPLICAS_KEY,
  loses: "nothing: each replica lists itself again",
};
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

/** This process's Redis: checked at the start, watched while we run, and the source of leases. */
export class Store {
  readonly replicaId = randomUUID();
  /** Another replica has been seen on it. That one may be back without our seeing, so this is for good. */
  shared = false;
  readonly #runner: ScriptRunner;
  #problem?: string;
  #upSinceMs: number;

  static async open(options: StoreOptions, clock: Clock, trace: Trace): Promise<Store> {
    const opened = await openRedis(options, trace, options);
    try {
      const facts = await readRedisFacts(opened.redis);
      const unsupported = unsupportedBecause(facts);
      if (unsupported) throw new Refusal(unsupported);
      const problems = durabilityProblems(facts);
      const strict = options.durability === "strict";
      if (strict && problems.length > 0) {
        throw new Refusal(`${problems.join(" ")} Or accept the risk with "durability": "relaxed".`);
      }
      for (const problem of problems) trace({ type: "store:not-durable", problem });
      const storeId = await establishIdentity(opened.redis, options.dataDir);
      for (const spec of [REPLICAS, OWNERS]) await expectType(opened.redis, spec, "hash");
      const replication = new Replication(clock, strict);
      await replication.look(opened.redis);
      return new Store(options, opened, storeId, replication, clock, trace);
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

  private constructor(
    private readonly options: StoreOptions,
    private readonly opened: OpenRedis,
    private readonly storeId: string,
    private readonly replication: Replication,
    private readonly clock: Clock,
    private readonly trace: Trace,
  ) {
    this.#runner = new ScriptRunner(opened.redis, storeId, replication);
    this.#upSinceMs = clock.monotonicMs() - replication.masterUptimeMs;
  }

  /** The folder's lock keeps every other process off a private Redis. */
  get isPrivate(): boolean {
    return this.options.redisUrl === undefined;
  }

  get leaseMs(): number {
    return this.options.leaseMs;
  }

  /** Why the last survey failed. */
  get problem(): string | undefined {
    return this.#problem;
  }

  /** For how long the store has taken writes without a break. */
  get upForMs(): number {
    if (this.#problem) return 0;
    return Math.min(this.clock.monotonicMs() - this.#upSinceMs, this.replication.masterUptimeMs);
  }

  async survey(report: string | undefined, agentIds: string[]): Promise<Survey | undefined> {
    // If this fails, the survey fails too and says why.
    await this.replication.look(this.opened.redis).catch(() => {});
    const { replicaId, options } = this;
    const result = await takeSurvey(this.#runner, { replicaId, report, agentIds, lastsMs: options.leaseMs });
    if (typeof result !== "string") {
      if (this.#problem) {
        this.#upSinceMs = this.clock.monotonicMs();
        this.trace({ type: "store:up" });
      }
      this.#problem = undefined;
      return result;
    }
    const reason = result === "swapped" ? swappedStoreMessage(options.dataDir) : result;
    if (reason !== this.#problem) this.trace({ type: "store:down", reason });
    this.#problem = reason;
    return undefined;
  }

  /** Takes an agent's lease. Undefined when it is another's, or the store is away. */
  async acquire(agentId: string, trace: Trace): Promise<{ store: AgentStore; jobs: BullJobs } | undefined> {
    const { connect, redis: shared } = this.opened;
    const spec = { name: "lease", key: leaseKey(agentId), loses: "the fence against a second holder" };
    await expectType(shared, spec, "hash");
    const runner = new ScriptRunner(connect(), this.storeId, this.replication);
    // Unready, the runner refuses.
    await whenReady(runner.redis, CONNECT_WAIT_MS).catch(() => {});
    const terms = { agentId, holder: this.replicaId, lengthMs: this.options.leaseMs, force: this.isPrivate };
    const lease = await Lease.acquire(runner, this.clock, terms);
    if (!lease) {
      runner.redis.disconnect();
      return undefined;
    }
    trace({ type: "lease:acquired", fence: lease.fence });
    const store = new AgentStore(runner, lease, this.clock, trace, () => this.shared);
    return { store, jobs: new BullJobs(agentId, connect, () => store.mayAct, this.clock, trace) };
  }

  /** Call before reading the state of servers that are new to the agent here. False when the store is away. */
  passServersTo(agentId: string, serverIds: string[]): Promise<boolean> {
    return passServersTo(this.#runner, agentId, serverIds);
  }

  /** The token of each owner, made on first use. Replicas agree on it. */
  async generatedTokens(owners: string[]): Promise<Map<string, string>> {
    const { redis } = this.opened;
    const known = await restoreRecords(redis, TOKENS);
    const missing = owners.filter((owner) => !known.has(owner));
    if (missing.length === 0) return known;
    for (const owner of missing) {
      await redis.hsetnx(
        TOKENS_KEY,
        encodeField(owner),
        JSON.stringify(randomBytes(24).toString("base64url")),
      );
    }
    return restoreRecords(redis, TOKENS);
  }

  close(): Promise<void> {
    return this.opened.close();
  }
}
