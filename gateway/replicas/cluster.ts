import { sleep, type Clock } from "../../util/clock.js";
import { Refusal } from "../../util/refusal.js";
import type { Trace } from "../../contract/traces.js";
import type { Trouble } from "../../contract/troubles.js";
import { ownerField } from "../../queue/ownership.js";
import type { Store } from "../../queue/store.js";
import type { Agent } from "../agent.js";
import type { AgentConfig } from "../config/config.js";
import type { Forwarding, Network } from "../network.js";
import type { HeldAgents } from "./held-agents.js";
import { OwnReport, readReport, type ReplicaReport } from "./report.js";

const BOOT_LOOK_EVERY_MS = 100;
const RESTORED_AT_ONCE = 100;
/** Stopping thousands together would hold the thread, and leave them unserved while another replica catches up. */
const MOVED_AT_ONCE = 100;
/** Each wave has every replica read who holds the whole fleet, so a large one moves in larger waves. */
const MOST_WAVES = 20;
/** Time for a replica with room to take an agent first. */
const COURTESY_MS = 1000;
/** A replica with such a gap between two heartbeats may have missed that time. */
const STALL_MS = 750;

const SERVER_IDS = new WeakMap<AgentConfig[], string[]>();

export const FOREIGN_STORE: Trouble = {
  code: "store-foreign",
  level: "fail",
  text: "Another gateway is running on this Redis database, and has no server in common with this one. As replicas they would serve each other's inboxes, so this one serves and forwards nothing.",
  fix: "Give each deployment its own database, as in redis://host:6379/1, and start this one again. To replace every server of one deployment, reload it, or stop its old replicas first.",
};

export interface Peer extends ReplicaReport {
  replicaId: string;
}

/** This replica among the others on its store: who holds what, and which agents to take or give up. */
export class Cluster {
  readonly forwarder: Forwarding;
  /** The other live replicas, as of the last heartbeat. */
  peers: Peer[] = [];
  /** While true, no agent is taken or given up. */
  frozen = false;
  /** An unrelated deployment was on the store first. This process serves nothing from then on. */
  foreign = false;
  /** Replicas known to be of this deployment. None is forgotten, since a reload may leave two with no server in common. */
  readonly #kin = new Set<string>();
  /** By peer, the most agents that it has served, and the deadline that its last heartbeat set. */
  #seen = new Map<string, { mostServed: number; untilMs: number }>();
  /** When a peer last joined, woke from a stall, or came to serve more agents than ever. */
  #peerRalliedAtMs = -Infinity;
  /** Unrelated processes that were here before us and before any of our kin. */
  #earlierStrangers: Peer[] = [];
  /** Undefined until `join` has ended. The other replicas get no report from us before then. */
  #joinedAtMs?: number;
  #ownReport?: OwnReport;
  /** The others' reports by their text, so that one that stays the same is read once. */
  #reports = new Map<string, ReplicaReport | undefined>();
  /** What placement depended on when every agent and server was last seen to have its place. */
  #settledOn: unknown[] = [];
  readonly #vacantSinceMs = new Map<string, number>();
  #left = false;

  constructor(
    private readonly url: string,
    private readonly store: Store,
    private readonly agents: HeldAgents,
    private readonly clock: Clock,
    private readonly trace: Trace,
    network: Network,
  ) {
    this.forwarder = network.newForwarder(clock);
    store.configuredAgentIds = () => agents.configs.map(({ id }) => id);
    store.heartbeat.report = () => this.#report();
    store.heartbeat.on("beat", () => this.#seeOthers());
  }

  /** The other replica that holds the agent. */
  holderOf(agentId: string): Peer | undefined {
    const holder = this.store.heartbeat.ownership.holderOf(this.#fieldOf(agentId));
    return this.peers.find(({ replicaId }) => replicaId === holder);
  }

  /** Refuses a store on which another deployment runs. If that one is dead but still listed, waits until it isn't. */
  async join(): Promise<void> {
    const seenAlive = this.store.heartbeat.watchForLife();
    while (!this.#left) {
      if ((await this.store.heartbeat.beat()) && this.#earlierStrangers.length === 0) break;
      if (this.#earlierStrangers.some(({ replicaId }) => seenAlive(replicaId)))
        throw new Refusal(`${FOREIGN_STORE.text} ${FOREIGN_STORE.fix}`);
      await sleep(this.clock, BOOT_LOOK_EVERY_MS);
    }
    this.#joinedAtMs = this.clock.nowMs();
    if (this.store.isPrivate) return;
    this.#ownReport = new OwnReport(this.url, this.#joinedAtMs, this.agents.serving);
    this.agents.onCameOrWent = (agentId) => this.#ownReport?.askNext(agentId);
  }

  /**
   * Ends when each agent is restored here, or its holder has been seen to be alive. Until then
   * nothing starts, and state that can't be read stops the boot.
   */
  async boot(): Promise<void> {
    const { heartbeat } = this.store;
    const restored = new Map<string, Agent>();
    const seenAlive = heartbeat.watchForLife();
    const isPlaced = ({ id }: AgentConfig) =>
      restored.has(id) || seenAlive(heartbeat.ownership.holderOf(this.#fieldOf(id)));
    try {
      for (let pending = this.agents.configs; pending.length > 0 && !this.#left;) {
        if (await heartbeat.beat()) await this.#restoreOurShare(pending, restored);
        pending = pending.filter((config) => !isPlaced(config));
        if (pending.length > 0) await sleep(this.clock, BOOT_LOOK_EVERY_MS);
      }
    } catch (error) {
      await Promise.all([this.leave(), ...[...restored.values()].map((agent) => agent.stop())]);
      throw error;
    }
    const inOrder = this.agents.configs.flatMap(({ id }) => restored.get(id) ?? []);
    await Promise.all(inOrder.map((agent) => this.agents.serve(agent)));
    heartbeat.on("tick", () => this.frozen || this.#left || this.#rebalance());
  }

  /** Tells the others to count on us no longer. Our leases last until each agent has stopped. */
  async leave(): Promise<void> {
    this.#left = true;
    if (this.#joinedAtMs !== undefined) await this.store.heartbeat.beat();
  }

  async #restoreOurShare(pending: AgentConfig[], restored: Map<string, Agent>): Promise<void> {
    for (let at = 0; at < pending.length && !this.#left; at += RESTORED_AT_ONCE) {
      let held = restored.size;
      const wanted = pending
        .slice(at, at + RESTORED_AT_ONCE)
        .filter(({ id }) => this.#wants(id, held) && ++held);
      const restores = wanted.map(async (config) => {
        const agent = await this.agents.restore(config);
        if (agent) restored.set(config.id, agent);
      });
      // All must have ended before a failure stops those that were restored.
      await Promise.allSettled(restores);
      await Promise.all(restores);
    }
  }

  #fieldOf(agentId: string): string {
    return ownerField("agent", this.store.names.stored("agent", agentId));
  }

  #report(): string {
    if (this.#left || !this.#ownReport) return "";
    return this.#ownReport.text(this.#serverIds(), this.store.heartbeat.replicas.size === 0);
  }

  /** Those of our config, by the ids in their keys. */
  #serverIds(): string[] {
    const { names } = this.store;
    return SERVER_IDS.getOrInsertComputed(this.agents.configs, (configs) =>
      configs.flatMap(({ servers }) => servers.map(({ id }) => names.stored("server", id))),
    );
  }

  #seeOthers(): void {
    const { replicas, replicaId: ownId } = this.store.heartbeat;
    const earlierReports = this.#reports;
    this.#reports = new Map();
    const others = [...replicas].flatMap(([replicaId, { report: text }]) => {
      const report = earlierReports.get(text) ?? readReport(text);
      this.#reports.set(text, report);
      return report ? [{ ...report, replicaId }] : [];
    });
    const isKin = ({ replicaId }: Peer) => this.#kin.has(replicaId);
    const joinedAtMs = this.#joinedAtMs ?? Infinity;
    const cameFirst = ({ sinceMs, replicaId }: Peer) =>
      sinceMs === joinedAtMs ? replicaId < ownId : sinceMs < joinedAtMs;
    for (const other of others)
      if (!isKin(other) && this.#sharesServers(other)) this.#kin.add(other.replicaId);
    const earlier = others.filter(cameFirst);
    this.#earlierStrangers = earlier.some(isKin) ? [] : earlier;
    // Two that start at once, or one that was cut off from the store, meet only after both have joined.
    if (this.#earlierStrangers.length > 0 && this.#joinedAtMs !== undefined) this.#giveWay();

    this.peers = this.foreign ? [] : others.filter((other) => isKin(other) && other.url !== this.url);
    this.#noteRallies();
    this.forwarder.keepOnly(new Set(replicas.keys()));
  }

  #noteRallies(): void {
    const earlier = this.#seen;
    this.#seen = new Map();
    for (const { replicaId, agents } of this.peers) {
      const untilMs = this.store.heartbeat.replicas.get(replicaId)?.untilMs ?? 0;
      const seen = earlier.get(replicaId);
      if (!seen || agents.size > seen.mostServed || untilMs - seen.untilMs > STALL_MS)
        this.#peerRalliedAtMs = this.clock.monotonicMs();
      this.#seen.set(replicaId, { mostServed: Math.max(seen?.mostServed ?? 0, agents.size), untilMs });
    }
  }

  #sharesServers({ servers }: Peer): boolean {
    const ours = new Set(this.#serverIds());
    return servers.length > 0 ? servers.some((id) => ours.has(id)) : ours.size === 0;
  }

  #giveWay(): void {
    if (this.foreign) return;
    this.foreign = this.#left = true;
    this.trace({ type: "store:foreign", reason: `${FOREIGN_STORE.text} ${FOREIGN_STORE.fix}` });
    void this.agents.close(true);
  }

  get #share(): number {
    return Math.ceil(this.agents.configs.length / (this.peers.length + 1));
  }

  /** Whether to take an agent that we don't serve, while we hold `held` others. */
  #wants(agentId: string, held: number): boolean {
    const isVacant = this.store.heartbeat.isTakeable(this.#fieldOf(agentId));
    const nowMs = this.clock.monotonicMs();
    const sinceMs = this.#vacantSinceMs.get(agentId) ?? nowMs;
    const wanted = isVacant && (held < this.#share || nowMs - sinceMs >= COURTESY_MS);
    if (isVacant && !wanted) this.#vacantSinceMs.set(agentId, sinceMs);
    else this.#vacantSinceMs.delete(agentId);
    return wanted;
  }

  #rebalance(): void {
    const { agents } = this;
    const { serving, configs } = agents;
    const { version } = this.store.heartbeat.ownership;
    const peerIds = this.peers.map(({ replicaId }) => replicaId).join();
    const facts = [version, configs, serving.size, peerIds, this.#peerRalliedAtMs];
    if (facts.every((fact, index) => fact === this.#settledOn[index])) return;

    const vacant: string[] = [];
    let count = 0;
    let arriving = 0;
    let lacksServers = false;
    for (const config of configs) {
      const { id } = config;
      const held = serving.get(id);
      if (held || agents.isChanging(id)) count++;
      const holder = held ? undefined : this.holderOf(id);
      if (held) lacksServers = agents.takeFreedServers(config, held) || lacksServers;
      else if (!holder) vacant.push(id);
      // Its new holder is still restoring it, and would have no time for another wave.
      else if (!holder.agents.has(id) && serving.size > this.#share) arriving++;
    }
    this.#settledOn = vacant.length + arriving > 0 || lacksServers ? [] : facts;
    for (const id of this.#vacantSinceMs.keys()) if (this.holderOf(id)) this.#vacantSinceMs.delete(id);

    for (const id of vacant) {
      const sinceMs = this.#vacantSinceMs.get(id);
      if (agents.isChanging(id) || !agents.mayTry(id) || !this.#wants(id, count)) continue;
      const isBeyondShare = count++ >= this.#share;
      void agents.take(id).then(() => {
        const held = serving.get(id);
        if (held && isBeyondShare) held.unwantedSinceMs = sinceMs;
      });
    }
    const wave = Math.max(MOVED_AT_ONCE, Math.floor(this.#share / MOST_WAVES));
    this.#giveUpSurplus(wave - arriving - vacant.filter((id) => !agents.refusalOf(id)).length);
  }

  /**
   * An agent that no other replica wanted stays, since we would only take it again. If one has rallied since, it may
   * just have been slow, and gets another chance.
   */
  #giveUpSurplus(most: number): void {
    const surplus = this.agents.serving
      .entries()
      .filter(([, { unwantedSinceMs = -Infinity }]) => unwantedSinceMs <= this.#peerRalliedAtMs)
      .drop(this.#share);
    for (const [agentId] of surplus.take(Math.max(0, most)).toArray()) void this.agents.letGo(agentId);
  }
}
