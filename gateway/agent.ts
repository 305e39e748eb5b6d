import { isDeepStrictEqual } from "node:util";
import { nextTurn, within, type Clock } from "../util/clock.js";
import { globMatcher } from "../util/globs.js";
import type { Random } from "../util/random.js";
import type { Access } from "../client/acp/settings.js";
import type { Trace } from "../contract/traces.js";
import { Troubles } from "../contract/troubles.js";
import { NOTICES } from "../contract/wording/notices.js";
import { Inbox } from "../inbox/inbox.js";
import { Channels } from "../lifecycle/channels.js";
import type { AgentContext } from "../queue/agent-context.js";
import type { AgentStore } from "../queue/agent-store.js";
import type { ChangeStatus } from "../queue/change.js";
import { HostMode } from "../queue/host-mode.js";
import type { AgentJobs } from "../queue/jobs.js";
import { WENT_BACK } from "../queue/store-troubles.js";
import { Usage } from "../queue/usage.js";
import { Relay } from "../relay/relay.js";
import { rereadBlob } from "../oversight/rereading.js";
import { Speech } from "../speech/speech.js";
import { Turns } from "../turns/turns.js";
import type { AgentConfig } from "./config/config.js";
import type { Network } from "./network.js";
import { KeptRunner } from "./runner.js";
import { Servers } from "./servers.js";
import { startWebhook, type RunningWebhook } from "./webhook/webhook.js";

// Together with the HTTP drain these stay under the 10 s that a SIGTERM allows.
const POSTS_END_MS = 1000;
const LINKS_END_MS = 2500;
const STORE_END_MS = 1500;

export interface Outside {
  network: Network;
  random: Random;
  /** How an agent's `run` reaches this gateway. */
  accessOf: (agentId: string) => Access;
}

/** One agent's parts, wired together. It lasts as long as this process holds the agent's lease. */
export class Agent {
  readonly servers: Servers;
  /** Whether the operator keeps a tool from this agent, by the name that it is listed under. */
  denies: (tool: string) => boolean = () => false;
  readonly #stopping = new AbortController();
  #runner?: KeptRunner;
  #webhook?: RunningWebhook;

  /** Reads every state and writes none. Throws UnreadableState. */
  static async restore(
    config: AgentConfig,
    store: AgentStore,
    jobs: AgentJobs,
    clock: Clock,
    trace: Trace,
    { network, random, accessOf }: Outside,
  ) {
    const [mode, usage] = [await HostMode.restore(store), await Usage.restore(store)];
    const context = {
      agentId: config.id,
      store,
      jobs,
      mode,
      usage,
      clock,
      random,
      trace,
      troubles: new Troubles(),
    };
    const channels = new Channels(context);
    const inbox = await Inbox.restore(context, channels, config.settings);
    const speech = await Speech.restore(context, channels, inbox, (id) =>
      rereadBlob({ channels, inbox }, id, "agent"),
    );
    const relay = await Relay.restore(context, {
      inbox,
      spill: (content) => inbox.spill(content),
    });
    const turns = await Turns.restore(context, inbox, speech, relay);
    const agent = new Agent(config, context, jobs, channels, inbox, speech, relay, turns, network, accessOf);
    for (const settings of config.servers) await agent.servers.add(settings);
    return agent;
  }

  private constructor(
    private config: AgentConfig,
    readonly context: AgentContext,
    private readonly jobs: AgentJobs,
    readonly channels: Channels,
    readonly inbox: Inbox,
    readonly speech: Speech,
    readonly relay: Relay,
    readonly turns: Turns,
    readonly network: Network,
    private readonly accessOf: Outside["accessOf"],
  ) {
    this.servers = new Servers(context, [channels, inbox, speech, relay, turns.shown], network);
    this.#denyTools();
  }

  /** Aborts when this process stops serving the agent. Long polls and streams end on it. */
  get stopping(): AbortSignal {
    return this.#stopping.signal;
  }

  get confinesHistory(): boolean {
    return this.config.historyInTurns !== "all";
  }

  start(): void {
    const { mode, troubles } = this.context;
    troubles.watch(() => (mode.wentBack ? [WENT_BACK] : []));
    mode.tellIfWentBack((change, foundAtMs) => this.inbox.append(change, NOTICES.wentBack(foundAtMs)));
    this.inbox.start();
    this.speech.start();
    this.turns.start();
    this.jobs.start();
    this.#restartWebhook();
    this.#restartRunner();
    for (const { id } of this.config.servers) this.servers.start(id);
  }

  /** The first half of a reload. Every agent lets go before any takes on, so a moved server never has two. */
  async dropServers(config: AgentConfig): Promise<void> {
    const kept = new Set(config.servers.map(({ id }) => id));
    for (const settings of config.servers) this.servers.get(settings.id)?.reconfigure(settings);
    const dropped = this.servers.links.filter(({ id }) => !kept.has(id));
    if (dropped.length === 0) return;
    const { store, clock } = this.context;
    const inbound = dropped.map(({ id }) => this.channels.server(id)?.inbound);
    await Promise.all(dropped.map(({ id }) => this.servers.remove(id)));
    // What they sent last still belongs in their state.
    const lastWrites = Promise.all(inbound.flatMap((line) => line?.pending ?? [])).then(() =>
      this.inbox.storedSoFar(),
    );
    await within(
      clock,
      STORE_END_MS,
      Promise.all(dropped.map(({ id }) => store.releaseServer(id, lastWrites))),
    );
  }

  /** The second half. Throws UnreadableState for a new server whose state can't be restored. */
  async takeOn(config: AgentConfig): Promise<void> {
    const earlier = this.config;
    this.config = config;
    this.#denyTools();
    if (!isDeepStrictEqual(earlier.deniedTools, config.deniedTools)) this.relay.toolsChanged();
    this.inbox.settings.setDefaults(config.settings);
    if (!isDeepStrictEqual(earlier.webhook, config.webhook) || this.#webhook?.failing) this.#restartWebhook();
    if (!isDeepStrictEqual(earlier.run, config.run) || this.#runner?.failing) this.#restartRunner();
    for (const settings of config.servers.filter(({ id }) => !this.servers.get(id))) {
      await this.servers.add(settings);
      this.servers.start(settings.id);
    }
  }

  /** A quiesce resolves once the requests in flight have ended and their ends are stored. */
  async setQuiesced(quiesced: boolean): Promise<ChangeStatus> {
    const { mode, store, clock, trace } = this.context;
    const { status } = await mode.set(quiesced);
    if (status !== "stored") return status;
    trace({ type: "agent:mode", quiesced });
    if (quiesced) {
      await Promise.all([...this.servers.links.map((link) => link.idle()), this.#webhook?.idle()]);
      await nextTurn(clock);
      await within(clock, STORE_END_MS, store.change("retry"));
    }
    return status;
  }

  /** Ends what would otherwise wait for ever, so that calls in flight can be drained. */
  endWaits(): void {
    this.#stopRunner();
    this.#stopping.abort();
    this.#webhook?.stop();
  }

  /** Ends within a few seconds, even with the store away. The lease goes last, after the links. */
  async stop(): Promise<void> {
    const { store, clock } = this.context;
    this.endWaits();
    this.jobs.stop();
    await within(clock, POSTS_END_MS, Promise.all([this.turns.stop(), this.speech.stop()]));
    await within(clock, LINKS_END_MS, this.servers.stop());
    this.relay.stop();
    await within(
      clock,
      STORE_END_MS,
      this.inbox.stop().then(() => store.release()),
    );
    store.close();
  }

  #restartRunner(): void {
    const { id, run } = this.config;
    this.#stopRunner();
    if (run && !this.stopping.aborted)
      this.#runner = new KeptRunner(this.context, run, () => this.accessOf(id));
  }

  /** Its turns are handed back from here, since an agent that is stopping takes no more calls. */
  #stopRunner(): void {
    for (const turnId of this.#runner?.stop() ?? [])
      this.turns.end(turnId, { phase: "aborted", retryInSeconds: 0 }).catch(() => {});
    this.#runner = undefined;
  }

  #denyTools(): void {
    this.denies = globMatcher(this.config.deniedTools ?? []);
    this.speech.destinations.targetsMayLeave = !this.denies("channel_publish");
  }

  #restartWebhook(): void {
    const { webhook } = this.config;
    this.#webhook?.stop();
    this.#webhook = webhook && startWebhook(this, webhook);
  }
}
