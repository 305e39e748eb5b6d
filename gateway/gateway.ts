import { within, type Clock } from "../util/clock.js";
import { messageOf } from "../util/json.js";
import { KeyedLock } from "../util/keyed-lock.js";
import { inTurns } from "../util/steps.js";
import type { Trace } from "../contract/traces.js";
import { Troubles } from "../contract/troubles.js";
import { StoreUnavailable } from "../queue/agent-store.js";
import { refuseProblems } from "../queue/registry.js";
import type { NamePlan } from "../queue/renaming.js";
import type { Store } from "../queue/store.js";
import type { Agent, Outside } from "./agent.js";
import type { Config } from "./config/config.js";
import { loadConfigInSteps } from "./config/load.js";
import { endWaits } from "./http/waits.js";
import { isRevoked } from "./http/guard.js";
import type { Network } from "./network.js";
import { Cluster, FOREIGN_STORE } from "./replicas/cluster.js";
import { HeldAgents } from "./replicas/held-agents.js";
import { rosterOf } from "./roster.js";
import type { Telemetry } from "./telemetry.js";
import { bearersOf, resolveTokens, type Bearer, type Tokens } from "./tokens.js";

const LEAVE_MS = 300;

interface GatewayParts {
  configPath: string;
  config: Config;
  tokens: Tokens;
  /** Where other replicas reach this one. */
  url: string;
  /** Where this machine reaches it. */
  localUrl: string;
  store: Store;
  telemetry: Telemetry;
}

/** The running process: its config and tokens, its agents, and its place among the replicas. */
export class Gateway {
  readonly store: Store;
  readonly clock: Clock;
  readonly telemetry: Telemetry;
  readonly network: Network;
  readonly trace: Trace;
  readonly heldAgents: HeldAgents;
  readonly cluster: Cluster;
  /** Those of the process and its store. Each agent has its own. */
  readonly troubles = new Troubles();
  phase: "starting" | "serving" | "stopping" = "starting";
  bearers: Map<string, Bearer>;
  #tokens: Tokens;
  readonly #reloads = new KeyedLock();

  constructor(
    private readonly parts: GatewayParts,
    { network, random }: Omit<Outside, "accessOf">,
  ) {
    const { config, tokens, url, store, telemetry } = parts;
    const { clock } = store;
    this.network = network;
    this.store = store;
    this.clock = clock;
    this.telemetry = telemetry;
    this.trace = telemetry.traceFor();
    this.bearers = bearersOf(tokens, config.metricsTokens);
    this.#tokens = tokens;
    const accessOf = (id: string) => ({ url: parts.localUrl, token: this.#tokens.agents.get(id)?.[0] ?? "" });
    this.heldAgents = new HeldAgents(config.agents, store, clock, telemetry, { network, random, accessOf });
    this.cluster = new Cluster(url, store, this.heldAgents, clock, this.trace, network);
    this.troubles.watch(() => store.troubles());
    this.troubles.watch(() => (this.cluster.foreign ? [FOREIGN_STORE] : []));
    this.troubles.watch(() => telemetry.troubles());
  }

  /** The agents that this process serves now. */
  get agents(): Agent[] {
    return [...this.heldAgents.serving.values()].map(({ agent }) => agent);
  }

  async start(): Promise<void> {
    await this.#reloads.run("", () => this.#boot());
    if (this.phase !== "starting") return;
    this.phase = "serving";
    this.trace({ type: "gateway:ready", agentsHeld: this.heldAgents.serving.size });
  }

  /** Gives the changed settings that only a restart applies. If it throws, the running config stays. */
  reload(): Promise<string[]> {
    return this.#reloads.run("", async () => {
      const { config, tokens, plan } = await this.#readAgain();
      this.bearers = bearersOf(tokens, config.metricsTokens);
      this.#tokens = tokens;
      endWaits(isRevoked);
      this.cluster.frozen = true;
      await this.heldAgents
        .reconfigure(config.agents, plan.names)
        .finally(() => (this.cluster.frozen = false));
      const needsRestart = (["durability", "leaseMs"] as const).filter(
        (key) => config[key] !== this.parts.config[key],
      );
      this.trace({ type: "gateway:reloaded", needsRestart });
      return needsRestart;
    });
  }

  async stop(): Promise<void> {
    this.phase = "stopping";
    await Promise.all([
      within(this.clock, LEAVE_MS, this.cluster.leave()),
      this.heldAgents.close(this.cluster.peers.length > 0),
    ]);
  }

  async #boot(): Promise<void> {
    const { registry } = this.store;
    const plan = await registry.plan(rosterOf(this.parts.config));
    registry.names = plan.names;
    if (await this.store.hasEarlierFormat()) {
      // The earlier version can't open it afterwards, so a config that would be refused is refused first.
      refuseProblems(plan);
      await this.store.migrate();
    }
    // First, or another deployment's state would be taken for ours, stranded.
    await this.cluster.join();
    if (this.phase !== "starting") return;
    await registry.record(plan);
    await this.cluster.boot();
    // What is left is dropped by a later start.
    this.store.dropAbandonedJobQueues().catch(() => {});
  }

  async #readAgain(): Promise<{ config: Config; tokens: Tokens; plan: NamePlan }> {
    try {
      const config = await inTurns(this.clock, loadConfigInSteps(this.parts.configPath));
      // New tokens and servers are read from the store, and an emptied one would pass for a fresh start.
      if (!(await this.store.heartbeat.takesWrites())) throw new StoreUnavailable(this.store.problem);
      const plan = await this.store.registry.plan(rosterOf(config));
      const tokens = await resolveTokens(config, this.store);
      await this.store.registry.record(plan);
      return { config, tokens, plan };
    } catch (error) {
      this.trace({ type: "gateway:reload-refused", reason: messageOf(error) });
      throw error;
    }
  }
}
