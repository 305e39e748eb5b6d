import { obstacleTo } from "../reach/obstacles.js";
import type { Channel, ServerChannels } from "./channel.js";
import { ask } from "./requests.js";
import type { Session } from "./session.js";

const passes = new WeakMap<Session, Pass>();

/** Makes a server's channels match their decisions. It rereads both, so a lost or extra wake-up is harmless. */
export function reconcile(server: ServerChannels | undefined): Promise<void> | undefined {
  if (!server?.session) return undefined;
  return passes.getOrInsertComputed(server.session, (session) => new Pass(server, session)).run();
}

/** One sweep over the channels that are adrift. A wake-up that comes meanwhile adds to it. */
class Pass {
  /** Each list is the channels that were adrift at a wake-up, last first. */
  #due: Channel[] = [];
  #dueNext: Channel[] = [];
  readonly #inFlight = new Set<Channel>();
  #changed = 0;
  readonly #ended = Promise.withResolvers<void>();

  constructor(
    private readonly server: ServerChannels,
    private readonly session: Session,
  ) {}

  run(): Promise<void> {
    this.#dueNext = [...this.server.adriftSinceMs.keys()]
      .filter((each) => !this.#inFlight.has(each))
      .reverse();
    this.#fillWindow();
    return this.#ended.promise;
  }

  #fillWindow(): void {
    const { context, link, session, adriftSinceMs } = this.server;
    // Whatever lifts an obstacle wakes us again.
    if (session !== this.session || obstacleTo(context, link, "channels.lifecycle"))
      [this.#due, this.#dueNext] = [[], []];
    while (this.#inFlight.size < this.session.window.width) {
      if (this.#due.length === 0) [this.#due, this.#dueNext] = [this.#dueNext, this.#due];
      const channel = this.#due.pop();
      if (!channel) break;
      if (!adriftSinceMs.has(channel) || this.#inFlight.has(channel) || channel.state.is === "substituted")
        continue;
      if (channel.requestInFlight) this.server.reconcileLater();
      else void this.#reconcile(channel);
    }
    if (this.#inFlight.size === 0) this.#finish();
  }

  async #reconcile(channel: Channel): Promise<void> {
    const { server, dueRequest, serverId, id: channelId } = channel;
    const { clock, trace } = server.context;
    const { window } = this.session;
    if (!dueRequest) return;
    const inFlight = this.#inFlight.add(channel).size;
    const startedMs = clock.monotonicMs();
    const { obstacle } = await server.requests.run(channelId, () => ask(channel, dueRequest));
    if (obstacle?.code === "unconfirmed") window.timedOut();
    else if (!obstacle || obstacle.code === "server-refused")
      window.answered(clock.monotonicMs() - startedMs, inFlight, server.link.settings.requestTimeoutMs);
    if (obstacle) {
      trace({ type: "channel:reconcile-failed", serverId, channelId, code: obstacle.code });
      server.reconcileLater();
    } else this.#changed++;
    this.#inFlight.delete(channel);
    this.#fillWindow();
  }

  #finish(): void {
    const { context, link, adriftSinceMs } = this.server;
    const [changed, adrift] = [this.#changed, adriftSinceMs.size];
    passes.delete(this.session);
    if (adrift > 0) this.server.backOff();
    if (changed > 0 || adrift > 0)
      context.trace({ type: "channels:reconciled", serverId: link.id, changed, adrift });
    this.#ended.resolve();
  }
}
