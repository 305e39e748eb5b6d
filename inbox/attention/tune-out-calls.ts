import type { Place } from "../../contract/channel-state.js";
import { within } from "../../util/clock.js";
import { invalid, notSaved, type Finding } from "../../contract/wording.js";
import { NOTICES } from "../../contract/wording/notices.js";
import type { Channel } from "../../lifecycle/channel.js";
import { carryOut } from "../../lifecycle/decide.js";
import type { AgentContext } from "../../queue/agent-context.js";
import type { Change } from "../../queue/change.js";
import type { Feed } from "../feed/feed.js";
import type { ServerInbox } from "../server-inbox.js";
import { DEFAULT_TERMS, reasonToEnd, type TuneOutTerms, type TuneOutRecords } from "./tune-out-records.js";
import type { TuneOuts } from "./tune-outs.js";

const STORE_WAIT_MS = 4000;

export type TuneOutRequest = Partial<typeof DEFAULT_TERMS & { durationSeconds: number }>;

const isTunedOut = (channel: Channel) => channel.desired === "tuned-out";

const notTunedOut = ({ place, desired }: Channel, cancelling: boolean): Finding => ({
  kind: "no-tune-out",
  place,
  desired,
  cancelling,
});

const serverLeft: Finding = invalid("that channel's server is no longer yours");

/** What the agent, and a tuned-out channel's reader, can ask for. */
export class TuneOutCalls {
  /** The restore of a server that is being attached. Its channels can be named before its records are here. */
  attaching?: Promise<unknown>;

  constructor(
    private readonly context: AgentContext,
    private readonly servers: ReadonlyMap<string, ServerInbox>,
    private readonly tuneOuts: TuneOuts,
    private readonly feed: Feed,
  ) {}

  /** The channels that are tuned out. */
  get places(): Place[] {
    return this.tuneOuts.channels.map(({ place }) => place);
  }

  /** On a channel that is tuned out already, it changes the terms that are given. */
  async enter(channel: Channel, { durationSeconds, ...asked }: TuneOutRequest): Promise<Finding> {
    const records = await this.#recordsOf(channel);
    if (!records) return serverLeft;
    let again = false;
    const refusal = await this.#record(channel, (change) => {
      const nowMs = this.context.clock.nowMs();
      again = isTunedOut(channel);
      const old: TuneOutTerms = again
        ? records.termsOf(channel)
        : { sinceMs: nowMs, earlier: channel.decision, ...DEFAULT_TERMS };
      if (again && reasonToEnd(old, records.tallyOf(channel), nowMs))
        return { kind: "tune-out-overtaken", place: channel.place };
      if (!again) channel.write(change, channel.nextDecision("tuned-out", "tune-out"));
      records.terms.set(change, channel.id, {
        ...old,
        untilMs: durationSeconds === undefined ? old.untilMs : nowMs + Math.ceil(durationSeconds * 1000),
        cadenceSeconds: asked.cadenceSeconds ?? old.cadenceSeconds,
        backlogCap: asked.backlogCap ?? old.backlogCap,
        maxWakes: asked.maxWakes ?? old.maxWakes,
      });
      return undefined;
    });
    if (refusal) return refusal;
    const { obstacle } = await carryOut(channel, "open");
    const { place } = channel;
    if (!isTunedOut(channel)) return { kind: "tune-out-overtaken", place };
    return { kind: "tuned-out", place, view: records.viewOf(channel), again, obstacle };
  }

  async check(channel: Channel): Promise<Finding> {
    const records = await this.#recordsOf(channel);
    if (!records || !isTunedOut(channel)) return notTunedOut(channel, false);
    return { kind: "tune-out-status", place: channel.place, view: records.viewOf(channel) };
  }

  /** The end is recorded first, so that it happens even if this call is cut short. */
  async cancel(channel: Channel, ending: NonNullable<TuneOutTerms["ending"]>): Promise<Finding> {
    const records = await this.#recordsOf(channel);
    if (!records) return serverLeft;
    if (!isTunedOut(channel)) return notTunedOut(channel, true);
    let noteTooLate = false;
    const refusal = await this.#record(channel, (change) => {
      if (!isTunedOut(channel)) return notTunedOut(channel, true);
      const terms = records.termsOf(channel);
      noteTooLate =
        ending.note !== undefined && terms.ending !== undefined && ending.note !== terms.ending.note;
      records.terms.set(change, channel.id, { ...terms, ending: terms.ending ?? ending });
      return undefined;
    });
    if (refusal) return refusal;
    const ended = this.tuneOuts.review(channel).then(
      () => !isTunedOut(channel),
      () => false,
    );
    const { place } = channel;
    if (!(await within(this.context.clock, STORE_WAIT_MS, ended))) return { kind: "tune-out-ending", place };
    return noteTooLate
      ? notTunedOut(channel, true)
      : { kind: "tune-out-ended", place, desired: channel.desired };
  }

  async summarise(channel: Channel, summary: string, wake: boolean): Promise<Finding> {
    const { store, clock } = this.context;
    const { place } = channel;
    if (!isTunedOut(channel)) return { kind: "summary-misplaced", place, tunedOut: this.places };
    if (!store.mayAct) return notSaved("refused");
    const commit = store.change("retry", (change) =>
      this.feed.append(change, NOTICES.summary(place, summary, wake)),
    );
    return (await within(clock, STORE_WAIT_MS, commit))?.status === "stored"
      ? { kind: "summary-passed", place }
      : { kind: "summary-unconfirmed", place };
  }

  async #recordsOf(channel: Channel): Promise<TuneOutRecords | undefined> {
    if (!this.servers.has(channel.serverId)) await Promise.allSettled([this.attaching]);
    return this.servers.get(channel.serverId)?.tuneOuts;
  }

  /** Gives the transition's refusal, or the store's. */
  async #record(
    channel: Channel,
    transition: (change: Change) => Finding | undefined,
  ): Promise<Finding | undefined> {
    const { status, value } = await this.context.store.change("refuse", (change) => {
      change.afterCommit(() => this.tuneOuts.wake(channel));
      return transition(change);
    });
    return status === "stored" ? value : notSaved(status);
  }
}
