import { within, type Clock } from "../../util/clock.js";
import { messageOf } from "../../util/json.js";
import { KeyedLock } from "../../util/keyed-lock.js";
import { allInSlices, ownTurn } from "../../util/own-turn.js";
import type { AgentStore } from "../../queue/agent-store.js";
import type { Names } from "../../queue/names.js";
import { UnreadableState } from "../../queue/restore.js";
import type { Store } from "../../queue/store.js";
import { Agent, type Outside } from "../agent.js";
import type { AgentConfig } from "../config/config.js";
import type { Telemetry } from "../telemetry.js";

const RETRY_REFUSED_MS = 5000;
const RELEASE_MS = 1000;
const DRAIN_MS = 4000;
// Nobody serves the agent meanwhile. Posts in flight get a second more as it stops.
const HANDOVER_DRAIN_MS = 500;

const CONFIGS_BY_ID = new WeakMap<AgentConfig[], Map<string, AgentConfig>>();
const CONFIGS_BY_SERVER = new WeakMap<AgentConfig[], Map<string, AgentConfig>>();

/** An agent that this process serves, and the calls it has in flight. */
export class HeldAgent {
  /** Set if it was taken on top of our share, because no other replica had taken it since this time. */
  unwantedSinceMs?: number;
  #calls = 0;
  #drained?: () => void;

  constructor(readonly agent: Agent) {}

  enter(): void {
    this.#calls++;
  }

  leave(): void {
    if (--this.#calls === 0) this.#drained?.();
  }

  /** Lets calls in flight end, then stops. */
  async drain(drainMs = DRAIN_MS): Promise<void> {
    this.agent.endWaits();
    const drained = new Promise<void>((resolve) => (this.#drained = resolve));
    if (this.#calls > 0) await within(this.agent.context.clock, drainMs, drained);
    await this.agent.stop();
  }
}

/** The ids of the earlier agents that have been renamed, or one of whose servers has. */
function renamedIn(earlier: AgentConfig[], configs: AgentConfig[], names: Names): string[] {
  const agentIds = new Map(configs.map(({ id }) => [names.stored("agent", id), id]));
  const isRenamed = ({ id, servers }: AgentConfig) =>
    (agentIds.get(names.stored("agent", id)) ?? id) !== id ||
    servers.some((server) => names.currentServerId(server.id) !== server.id);
  return earlier.filter(isRenamed).map(({ id }) => id);
}

/** The agents that this process holds: taking them, letting them go, and reconfiguring them. */
export class HeldAgents {
  readonly serving = new Map<string, HeldAgent>();
  /** Called when an agent has come into `serving`, or gone from it. */
  onCameOrWent: (agentId: string) => void = () => {};
  readonly #refusals = new Map<string, { reason: string; retryAtMs: number }>();
  /** One change at a time per agent. */
  readonly #changes = new KeyedLock();
  #closed = false;

  constructor(
    public configs: AgentConfig[],
    private readonly store: Store,
    private readonly clock: Clock,
    private readonly telemetry: Telemetry,
    private readonly outside: Outside,
  ) {}

  configOf(agentId: string): AgentConfig | undefined {
    const index = (configs: AgentConfig[]) => new Map(configs.map((config) => [config.id, config]));
    return CONFIGS_BY_ID.getOrInsertComputed(this.configs, index).get(agentId);
  }

  configWithServer(serverId: string): AgentConfig | undefined {
    const index = (configs: AgentConfig[]) =>
      new Map(configs.flatMap((config) => config.servers.map(({ id }) => [id, config] as const)));
    return CONFIGS_BY_SERVER.getOrInsertComputed(this.configs, index).get(serverId);
  }

  /** Why the agent's state couldn't be restored, the last time we tried. */
  refusalOf(agentId: string): string | undefined {
    return this.#refusals.get(agentId)?.reason;
  }

  isChanging(agentId: string): boolean {
    return this.#changes.pending(agentId) !== undefined;
  }

  mayTry(agentId: string): boolean {
    return (this.#refusals.get(agentId)?.retryAtMs ?? 0) <= this.clock.monotonicMs();
  }

  /** Takes the lease and reads the agent's state, starting nothing. Undefined if the lease can't be had. */
  async restore(config: AgentConfig): Promise<Agent | undefined> {
    const trace = this.telemetry.traceFor(config.id);
    const serverIds = config.servers.map(({ id }) => id);
    const acquired = await this.store.acquire(config.id, trace, serverIds);
    if (!acquired) return undefined;
    const { store, jobs } = acquired;
    try {
      const agent = await Agent.restore(
        this.#asHeld(config, store),
        store,
        jobs,
        this.clock,
        trace,
        this.outside,
      );
      agent.inbox.chronicle.watcher = this.telemetry.spans?.watcherFor(config.id);
      return agent;
    } catch (error) {
      await within(this.clock, RELEASE_MS, store.release());
      store.close();
      throw error;
    }
  }

  async serve(agent: Agent): Promise<void> {
    const { agentId, store } = agent.context;
    await ownTurn(this.clock);
    if (this.#closed || store.deposed) return agent.stop();
    const held = new HeldAgent(agent);
    this.#refusals.delete(agentId);
    this.serving.set(agentId, held);
    this.onCameOrWent(agentId);
    store.once("deposed", () => void this.#end(agentId, held, () => agent.stop()));
    agent.start();
  }

  /** A takeover: state that can't be read refuses this agent alone. */
  take(agentId: string): Promise<void> {
    return this.#changes.run(agentId, async () => {
      await ownTurn(this.clock);
      const config = this.configOf(agentId);
      if (!config || this.#closed || this.serving.has(agentId)) return;
      try {
        const agent = await this.restore(config);
        if (agent) await this.serve(agent);
      } catch (error) {
        this.#refuse(agentId, error);
      }
    });
  }

  letGo(agentId: string, drainMs?: number): Promise<void> {
    const held = this.serving.get(agentId);
    return this.#end(agentId, held, async () => held?.drain(drainMs));
  }

  async reconfigure(configs: AgentConfig[], names: Names): Promise<void> {
    const earlier = this.configs;
    // Memory holds the old ids throughout, so these agents are read again from the store.
    const renamed = renamedIn(earlier, configs, names).filter(
      (id) => this.serving.has(id) || this.isChanging(id),
    );
    await Promise.all(renamed.map((id) => this.#letGoOnceSettled(id)));
    this.store.registry.names = names;
    this.configs = configs;
    this.#refusals.clear();
    const removed = earlier.filter(({ id }) => !this.configOf(id));
    await Promise.all([
      allInSlices(this.clock, removed, ({ id }) => this.#letGoOnceSettled(id)),
      allInSlices(this.clock, configs, (config) =>
        this.#change(config.id, (agent) => agent.dropServers(config)),
      ),
    ]);
    await allInSlices(this.clock, configs, (config) => this.#takeOn(config));
    const released = new Set(renamed.map((id) => names.stored("agent", id)));
    const successors = configs.filter(({ id }) => released.has(names.stored("agent", id)));
    await Promise.all(successors.map(({ id }) => this.take(id)));
  }

  /** Starts a served agent's servers that had to wait for another agent to let them go. False if none was waiting. */
  takeFreedServers(config: AgentConfig, { agent }: HeldAgent): boolean {
    const { store } = agent.context;
    const lacking = config.servers.filter(({ id }) => !store.holdsServer(id));
    if (lacking.some(({ id }) => store.mayTakeServer(id)) && !this.isChanging(config.id))
      void this.#takeOn(config);
    return lacking.length > 0;
  }

  /** With another replica to take the agents over, calls in flight get less time to end. */
  async close(hasSuccessor: boolean): Promise<void> {
    this.#closed = true;
    const drainMs = hasSuccessor ? HANDOVER_DRAIN_MS : undefined;
    await allInSlices(this.clock, this.configs, ({ id }) => this.letGo(id, drainMs));
  }

  async #letGoOnceSettled(agentId: string): Promise<void> {
    await this.#changes.run(agentId, async () => {});
    await this.letGo(agentId);
  }

  #change(agentId: string, work: (agent: Agent) => Promise<void>): Promise<void> {
    return this.#changes.run(agentId, async () => {
      const held = this.serving.get(agentId);
      if (held) await work(held.agent);
    });
  }

  #takeOn(config: AgentConfig): Promise<void> {
    const takeOn = async (agent: Agent) => {
      const { store } = agent.context;
      // Those that it doesn't get wait for `takeFreedServers`.
      await store.takeServers(config.servers.map(({ id }) => id));
      await agent.takeOn(this.#asHeld(config, store));
    };
    return this.#change(config.id, takeOn).catch((error: unknown) => {
      this.#refuse(config.id, error);
      return this.letGo(config.id);
    });
  }

  /** The config without the servers that another agent has yet to let go. */
  #asHeld(config: AgentConfig, store: AgentStore): AgentConfig {
    for (const { id: serverId } of config.servers.filter(({ id }) => !store.holdsServer(id)))
      this.telemetry.traceFor(config.id)({ type: "server:held-elsewhere", serverId });
    return { ...config, servers: config.servers.filter(({ id }) => store.holdsServer(id)) };
  }

  /** New calls stop reaching the agent at once, even while another change is under way. */
  #end(agentId: string, held: HeldAgent | undefined, stop: () => Promise<void>): Promise<void> {
    const serving = held !== undefined && this.serving.get(agentId) === held;
    if (serving && this.serving.delete(agentId)) this.onCameOrWent(agentId);
    return this.#changes.run(agentId, async () => {
      if (serving) await stop();
    });
  }

  #refuse(agentId: string, error: unknown): void {
    const reason = messageOf(error);
    if (reason !== this.refusalOf(agentId))
      this.telemetry.traceFor(agentId)({ type: "agent:refused", reason });
    // A read that an outage cut short says nothing against the state, and is tried again at once.
    if (error instanceof UnreadableState && error.passing) this.#refusals.delete(agentId);
    else this.#refusals.set(agentId, { reason, retryAtMs: this.clock.monotonicMs() + RETRY_REFUSED_MS });
  }
}
