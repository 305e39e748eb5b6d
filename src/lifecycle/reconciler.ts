import type { Job } from "../queue/jobs.js";
import { hindrance } from "../reach/hindrance.js";
import type { Channel } from "./channel.js";
import type { ServerChannels } from "./server-channels.js";
import type { Session } from "./session.js";
import { takeStep } from "./steps.js";

const FIRST_RETRY_MS = 1000;
const LONGEST_RETRY_MS = 30_000;

/** One sweep over the channels that were adrift when a job woke. A later job adds to it. */
interface Pass {
  session: Session;
  due: Set<Channel>;
  /** A live iterator: taking a set's first member again and again is quadratic. */
  next: Iterator<Channel, undefined>;
  inFlight: Set<Channel>;
  changed: number;
  ended: Promise<void>;
  end: () => void;
}

/** Makes a server's channels match their decisions. It reads levels, so a lost or extra wake-up is harmless. */
export class Reconciler {
  #retryMs = FIRST_RETRY_MS;
  #pass?: Pass;

  constructor(
    private readonly server: ServerChannels,
    private readonly job: Job,
  ) {}

  now(): void {
    this.#retryMs = FIRST_RETRY_MS;
    this.#wakeIn(0);
  }

  /** After a new decision, which its caller usually carries out first. */
  soon(): void {
    this.#retryMs = FIRST_RETRY_MS;
    this.later();
  }

  later(): void {
    this.#wakeIn(this.#retryMs);
  }

  /** The job's work. */
  run(): Promise<void> | undefined {
    const { session } = this.server;
    if (!session) return undefined;
    const pass = this.#pass?.session === session ? this.#pass : (this.#pass = startPass(session));
    for (const channel of session.adriftSinceMs.keys()) {
      if (!session.substituted.has(channel) && !pass.inFlight.has(channel)) pass.due.add(channel);
    }
    this.#pump(pass);
    return pass.ended;
  }

  #wakeIn(ms: number): void {
    const { session, link, context } = this.server;
    if (session?.adriftSinceMs.size) this.job.wake(link.id, context.clock.nowMs() + ms);
  }

  #pump(pass: Pass): void {
    const { context, link, session } = this.server;
    // Whatever lifts a hindrance wakes us again.
    if (session !== pass.session || hindrance(context, link, "channels.lifecycle")) pass.due.clear();
    while (pass.due.size > 0 && pass.inFlight.size < pass.session.window.width) {
      const channel = pass.next.next().value;
      if (!channel) break;
      pass.due.delete(channel);
      if (channel.requestInFlight) this.later();
      else void this.#reconcile(pass, channel);
    }
    if (pass.inFlight.size === 0) this.#finish(pass);
  }

  async #reconcile(pass: Pass, channel: Channel): Promise<void> {
    const { server } = this;
    const { clock, trace } = server.context;
    const { step, serverId, id: channelId } = channel;
    if (step === "rest" || !server.review(channel)) return;
    const inFlight = pass.inFlight.add(channel).size;
    const startedMs = clock.monotonicMs();
    const { obstacle } = await server.requests.run(channelId, () => takeStep(channel, step));
    if (obstacle?.code === "unconfirmed") pass.session.window.timedOut();
    else if (!obstacle || obstacle.code === "server-refused") {
      pass.session.window.answered(
        clock.monotonicMs() - startedMs,
        inFlight,
        server.link.settings.requestTimeoutMs,
      );
    }
    if (obstacle) {
      trace({ type: "channel:reconcile-failed", serverId, channelId, code: obstacle.code });
      this.later();
    } else pass.changed++;
    pass.inFlight.delete(channel);
    this.#pump(pass);
  }

  #finish({ session, changed, end }: Pass): void {
    const { context, link } = this.server;
    const adrift = session.adriftSinceMs.size;
    if (this.#pass?.session === session) this.#pass = undefined;
    if (adrift > 0) this.#retryMs = Math.min(this.#retryMs * 2, LONGEST_RETRY_MS);
    if (changed > 0 || adrift > 0)
      context.trace({ type: "channels:reconciled", serverId: link.id, changed, adrift });
    end();
  }
}

function startPass(session: Session): Pass {
  const due = new Set<Channel>();
  let end = () => {};
  const ended = new Promise<void>((resolve) => (end = resolve));
  return { session, due, next: due.values(), inFlight: new Set(), changed: 0, ended, end };
}
