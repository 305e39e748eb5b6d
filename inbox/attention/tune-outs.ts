import { isoTime } from "../../util/clock.js";
import type { Audience, NewEvent, TuneOutEnd } from "../../contract/events.js";
import { backlogHeader, NOTICES } from "../../contract/wording/notices.js";
import type { Channel } from "../../lifecycle/channel.js";
import { acknowledge } from "../../lifecycle/decline.js";
import type { AgentContext } from "../../queue/agent-context.js";
import type { Change } from "../../queue/change.js";
import type { Blobs } from "../../queue/blobs.js";
import type { Job } from "../../queue/jobs.js";
import { obstacleTo } from "../../reach/obstacles.js";
import type { Placement } from "../intake/coalescing.js";
import { blobIdsIn } from "../content.js";
import type { Feed } from "../feed/feed.js";
import type { Intake } from "../intake/intake.js";
import type { ServerInbox } from "../server-inbox.js";
import { changeIn, FROM_SELF, isAddressed } from "../tags.js";
import { reasonToEnd, type TuneOutTerms, type TuneOutRecords } from "./tune-out-records.js";

const jobKey = ({ serverId, id }: Channel) => JSON.stringify([serverId, id]);

function nextBeatMs({ sinceMs, cadenceSeconds }: TuneOutTerms, nowMs: number): number {
  const cadenceMs = cadenceSeconds * 1000;
  return sinceMs + (Math.floor((nowMs - sinceMs) / cadenceMs) + 1) * cadenceMs;
}

/** Runs the tune-outs that are recorded: holds their messages, wakes their reader, and ends them. */
export class TuneOuts {
  readonly #job: Job;

  constructor(
    private readonly context: AgentContext,
    private readonly servers: ReadonlyMap<string, ServerInbox>,
    private readonly feeds: Record<Audience, Feed>,
    private readonly media: Blobs,
    private readonly intake: Intake,
  ) {
    this.#job = context.jobs.define("tune-out", (key) => {
      const [serverId, channelId] = JSON.parse(key) as [string, string];
      const channel = servers.get(serverId)?.server.catalogue.known(channelId);
      return channel && this.review(channel);
    });
    const wakeAll = () => servers.forEach((from) => this.wakeAll(from));
    context.mode.on("resumed", wakeAll);
    context.store.on("recovered", wakeAll);
  }

  get channels(): Channel[] {
    return [...this.servers.values()].flatMap((from) => this.#channelsOf(from));
  }

  /** No held message is older than this. */
  get earliestMs(): number {
    const all = [...this.servers.values()].flatMap(({ tuneOuts }) => [...tuneOuts.terms.entries()]);
    return all.reduce((ms, [, { sinceMs }]) => Math.min(ms, sinceMs), Infinity);
  }

  wakeAll(from: ServerInbox): void {
    for (const channel of this.#channelsOf(from)) this.wake(channel);
  }

  wake(channel: Channel): void {
    this.#job.wake(jobKey(channel));
  }

  /** A `quiet` message wakes nobody, and brings the end no nearer. */
  hold(
    change: Change,
    { tuneOuts: records }: ServerInbox,
    channel: Channel,
    message: NewEvent<"message">,
    { blobBytes, quiet }: { blobBytes: number; quiet: boolean },
  ): Placement {
    const nowMs = this.context.clock.nowMs();
    const terms = records.termsOf(channel);
    const wake = !quiet && isAddressed(message.tags) && !changeIn(message.tags);
    const { id, bytes } = this.feeds.reader.append(change, { ...message, wake }, blobBytes);
    const tally = records.seat(change, channel, {
      id,
      at: isoTime(this.context.clock.calendarMs()),
      ...message,
    });
    if (wake) {
      tally.wakes++;
      if (tally.toAcknowledge.length === 0) tally.toAcknowledgeSinceMs = nowMs;
      if (message.messageId !== undefined) tally.toAcknowledge = [...tally.toAcknowledge, message.messageId];
      // The review goes ahead of later arrivals, which are the agent's again if this one ends the tune-out.
      this.review(channel).catch(() => this.wake(channel));
    } else if (!quiet) {
      const { count = 0, dueAtMs = nextBeatMs(terms, nowMs) } = tally.news ?? {};
      tally.news = { count: count + 1, dueAtMs };
      if (count === 0) this.#job.wake(jobKey(channel), dueAtMs);
    }
    records.tallies.set(change, channel.id, tally);
    return { id, bytes, held: { sinceMs: terms.sinceMs, seat: tally.next - 1 } };
  }

  withdraw(change: Change, { tuneOuts: records }: ServerInbox, channel: Channel, placed: Placement): boolean {
    if (placed.held?.sinceMs !== records.termsOf(channel).sinceMs) return false;
    if (!this.feeds.reader.withdraw(change, placed)) return false;
    records.withdraw(change, channel, placed.held.seat);
    return true;
  }

  /** Does what is due for a channel, between two batches of arrivals. Throws StoreUnavailable. */
  review(channel: Channel): Promise<void> {
    return this.intake.alone(async () => {
      const from = this.servers.get(channel.serverId);
      if (!from || (channel.desired !== "tuned-out" && !from.tuneOuts.terms.get(channel.id))) return;
      await (this.#reasonToEnd(from.tuneOuts, channel)
        ? this.#end(from, channel)
        : this.#carryOn(from.tuneOuts, channel));
    });
  }

  #reasonToEnd(records: TuneOutRecords, channel: Channel): TuneOutEnd | undefined {
    if (channel.desired !== "tuned-out") return "cancelled";
    return reasonToEnd(records.termsOf(channel), records.tallyOf(channel), this.context.clock.nowMs());
  }

  async #carryOn(records: TuneOutRecords, channel: Channel): Promise<void> {
    const { store, clock, mode } = this.context;
    const tally = records.tallyOf(channel);
    const beat = tally.news && tally.news.dueAtMs <= clock.nowMs() ? tally.news : undefined;
    const news = beat ? undefined : tally.news;
    const nextMs = Math.min(news?.dueAtMs ?? Infinity, records.termsOf(channel).untilMs ?? Infinity);
    if (nextMs < Infinity) this.#job.wake(jobKey(channel), nextMs);
    // Whatever lifts a passing obstacle wakes us again.
    const obstacle = obstacleTo(this.context, channel.server.link, "channels.acknowledge");
    const leaving = !obstacle || obstacle.code === "not-permitted" ? tally.toAcknowledge : [];
    if (!beat && leaving.length === 0) return;
    const { status } = await store.change("retry", (change) => {
      const toAcknowledge = tally.toAcknowledge.slice(leaving.length);
      records.tallies.set(change, channel.id, { ...tally, news, toAcknowledge });
      if (beat?.count) this.feeds.reader.append(change, NOTICES.cadence(channel.place, beat.count));
    });
    // Crossed off before they leave, so that no crash posts one twice. After a restore, they may have left already.
    const restoredSince = (mode.restoredAtMs ?? 0) > (tally.toAcknowledgeSinceMs ?? 0);
    if (status === "stored" && !restoredSince)
      for (const messageId of leaving) void acknowledge(channel, messageId, "seen-tuned-out");
  }

  async #end({ tuneOuts: records, allowedAuthors }: ServerInbox, channel: Channel): Promise<void> {
    const { store, trace } = this.context;
    const backlog = await records.backlog(channel);
    // The operator may have narrowed authors.allow since they were held.
    const messages = backlog.filter(
      ({ author, tags }) => tags.includes(FROM_SELF) || allowedAuthors.allowsId(author?.id),
    );
    await store.change("retry", (change) => {
      // A caller may have changed the terms while the backlog was read.
      const reason = this.#reasonToEnd(records, channel);
      if (!reason) return;
      const { earlier, ending } = records.termsOf(channel);
      const { first, next, held } = records.tallyOf(channel);
      if (channel.desired === "tuned-out") channel.write(change, earlier);
      records.terms.delete(change, channel.id);
      records.tallies.delete(change, channel.id);
      records.unseat(change, channel, first, next);
      for (const id of messages.flatMap(blobIdsIn)) this.media.touch(change, id);
      const header = backlogHeader(
        channel.place,
        reason,
        channel.desired,
        messages.length,
        held - backlog.length,
      );
      this.feeds.agent.append(change, {
        type: "backlog",
        wake: true,
        ...header,
        note: ending?.note,
        messages,
      });
      change.afterCommit(() => {
        trace({ type: "tune-out:ended", serverId: channel.serverId, channelId: channel.id, reason, held });
        channel.server.reconcileNow();
      });
    });
  }

  #channelsOf({ server, tuneOuts }: ServerInbox): Channel[] {
    return [...tuneOuts.terms.entries()].flatMap(([id]) => server.catalogue.known(id) ?? []);
  }
}
