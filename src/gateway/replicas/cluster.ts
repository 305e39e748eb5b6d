import { repeat, sleep, type Clock } from "../../contract/clock.js";
import type { Store } from "../../queue/store.js";
import type { LeaseSighting, Survey } from "../../queue/survey.js";
import type { Agent } from "../agent.js";
import { Forwarder } from "./forwarder.js";
import type { Holdings } from "./holdings.js";
import { fairShare, shouldTake } from "./placement.js";
import { readReport, reportOn, type ReplicaReport } from "./report.js";

const SURVEY_EVERY_MS = 250;
const BOOT_SURVEY_EVERY_MS = 100;

export interface Peer extends ReplicaReport {
  replicaId: string;
}

/** This replica among the others on its store: who holds what, and which leases to take or give up. */
export class Cluster {
  readonly forwarder: Forwarder;
  /** The other live replicas, as of the last survey. */
  peers: Peer[] = [];
  /** While true, no lease is taken or given up. */
  frozen = false;
  #leases = new Map<string, LeaseSighting>();
  readonly #vacantSinceMs = new Map<string, number>();
  #surveying?: Promise<Survey | undefined>;
  #nextSurvey?: Promise<Survey | undefined>;
  #left = false;
  #stopWatching = () => {};

  constructor(
    private readonly url: string,
    private readonly store: Store,
    private readonly holdings: Holdings,
    private readonly clock: Clock,
  ) {
    this.forwarder = new Forwarder(clock);
  }

  /** The other replica that holds the agent's lease. */
  holderOf(agentId: string): Peer | undefined {
    const lease = this.#leases.get(agentId);
    return lease?.state === "live"
      ? this.peers.find(({ replicaId }) => replicaId === lease.holder)
      : undefined;
  }

  /**
   * Ends when each agent is restored here, or its holder has been seen to renew its lease. Until then
   * nothing starts, and state that can't be read stops the boot.
   */
  async boot(): Promise<void> {
    const restored = new Map<string, Agent>();
    const firstSeenUntilMs = new Map<string, number>();
    const pending = new Set(this.holdings.configs);
    try {
      while (pending.size > 0 && !this.#left) {
        const surveyed = await this.survey();
        for (const config of surveyed ? pending : []) {
          const lease = this.#leases.get(config.id);
          const agent = this.#wants(config.id, restored.size)
            ? await this.holdings.restore(config)
            : undefined;
          if (agent) restored.set(config.id, agent);
          if (lease?.state === "live" && !firstSeenUntilMs.has(config.id))
            firstSeenUntilMs.set(config.id, lease.untilMs);
          if (agent || (lease?.state === "live" && lease.untilMs !== firstSeenUntilMs.get(config.id)))
            pending.delete(config);
        }
        if (pending.size > 0) await sleep(this.clock, BOOT_SURVEY_EVERY_MS);
      }
    } catch (error) {
      await Promise.all([this.leave(), ...[...restored.values()].map((agent) => agent.stop())]);
      throw error;
    }
    await Promise.all([...restored.values()].map((agent) => this.holdings.serve(agent)));
    this.#stopWatching = repeat(this.clock, SURVEY_EVERY_MS, async () => {
      if (!(await this.survey())) return;
      // Not during the boot, when a peer may be an earlier life of this gateway.
      this.store.shared ||= this.peers.length > 0;
      if (!this.frozen && !this.#left) this.#rebalance();
    });
  }

  /** A survey that starts after this call. Undefined when the store can't take a write. */
  survey(): Promise<Survey | undefined> {
    if (!this.#surveying)
      return (this.#surveying = this.#takeSurvey().finally(() => (this.#surveying = undefined)));
    return (this.#nextSurvey ??= this.#surveying.then(() => {
      this.#nextSurvey = undefined;
      return this.survey();
    }));
  }

  /** Tells the others to count on us no longer. */
  async leave(): Promise<void> {
    this.#left = true;
    this.#stopWatching();
    await this.survey();
  }

  async #takeSurvey(): Promise<Survey | undefined> {
    const { store, holdings } = this;
    const agents = [...holdings.serving.values()].map(({ agent }) => reportOn(agent));
    const ours: ReplicaReport = { url: this.url, agents, owners: holdings.claims.owners };
    const report = this.#left ? undefined : JSON.stringify(ours);
    const agentIds = holdings.configs.map(({ id }) => id);
    const survey = await store.survey(report, agentIds);
    if (!survey) return undefined;
    const earlier = this.peers.map(({ replicaId }) => replicaId);
    // What is listed on a private Redis can only be an earlier life of this gateway.
    this.peers = [...(store.isPrivate ? [] : survey.reports)].flatMap(([replicaId, text]) => {
      const peer = replicaId === store.replicaId ? undefined : readReport(text);
      return peer && peer.url !== this.url ? [{ ...peer, replicaId }] : [];
    });
    this.#leases = survey.leases;
    holdings.claims.ofPeers.update(this.peers, this.clock.monotonicMs());
    const holders = new Set(this.peers.map(({ replicaId }) => replicaId));
    if (this.peers.some(({ replicaId }) => !earlier.includes(replicaId))) {
      for (const holding of holdings.serving.values()) holding.unwanted = false;
    }
    for (const [agentId, lease] of survey.leases) {
      if (lease.state === "live") {
        holders.add(lease.holder);
        this.#vacantSinceMs.delete(agentId);
      } else if (!this.#vacantSinceMs.has(agentId))
        this.#vacantSinceMs.set(agentId, this.clock.monotonicMs());
    }
    this.forwarder.keepOnly(holders);
    return survey;
  }

  get #share(): number {
    return fairShare(this.holdings.configs.length, this.peers.length + 1);
  }

  #wants(agentId: string, held: number): boolean {
    const { store, clock } = this;
    const lease = this.#leases.get(agentId);
    if (!lease || store.isPrivate) return store.isPrivate;
    return shouldTake({
      lease,
      replicaId: store.replicaId,
      hasRoom: held < this.#share,
      vacantForMs: clock.monotonicMs() - (this.#vacantSinceMs.get(agentId) ?? Infinity),
      storeUpForMs: store.upForMs,
      leaseMs: store.leaseMs,
    });
  }

  #rebalance(): void {
    const { holdings } = this;
    const { serving, configs } = holdings;
    let held = configs.filter(({ id }) => serving.has(id) || holdings.isChanging(id)).length;
    for (const { id } of configs) {
      if (serving.has(id) || holdings.isChanging(id) || !holdings.mayTry(id) || !this.#wants(id, held))
        continue;
      const unwanted = held++ >= this.#share;
      void holdings.take(id).then(() => {
        const holding = serving.get(id);
        if (holding) holding.unwanted = unwanted;
      });
    }
    holdings.takeFreedServers();
    const wanted = [...serving].filter(([, holding]) => !holding.unwanted);
    for (const [agentId] of wanted.slice(this.#share)) void holdings.letGo(agentId);
  }
}
