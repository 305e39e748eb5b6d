import { LIMITS } from "../../contract/limits.js";
import { NOTICES } from "../../contract/wording/notices.js";
import type { CatchUp, Channel, History } from "../../lifecycle/channel.js";
import type { Echoes } from "../intake/echoes.js";
import type { Feed } from "../feed/feed.js";
import { newerThan } from "./gaps.js";
import { heardInHistory } from "./history.js";
import type { Intake } from "../intake/intake.js";
import type { ServerInbox } from "../server-inbox.js";
import { isSorted, MENTION } from "../tags.js";
import type { AgentStore } from "../../queue/agent-store.js";
import type { Change } from "../../queue/change.js";
import type { Unsorted } from "./unsorted.js";

/** Fills each open channel's gap from the history that is fetched when it reopens. */
export class GapFiller implements CatchUp {
  /** For each server, the channel that was reopened last. */
  readonly #lastOpened = new WeakMap<ServerInbox, Channel>();

  constructor(
    private readonly store: AgentStore,
    private readonly servers: ReadonlyMap<string, ServerInbox>,
    private readonly intake: Intake,
    private readonly echoes: Echoes,
    private readonly feed: Feed,
    private readonly unsorted: Unsorted,
  ) {}

  mayOpen(change: Change, channel: Channel): void {
    this.servers.get(channel.serverId)?.gaps.reserve(change, channel);
  }

  historyWanted(channel: Channel): number {
    const gaps = this.servers.get(channel.serverId)?.gaps;
    const mark = this.store.changeSoon(() => gaps?.markOf(channel));
    const { catchUp } = channel.server.link.settings;
    const declared = channel.descriptor.capabilities?.history;
    // Some servers have history without saying so; asking them is worth it once they have had traffic.
    if (!gaps || !mark || catchUp === 0 || (!declared && mark.messageId === undefined)) return 0;
    const most = Math.min(declared?.maxMessages ?? Infinity, LIMITS.backscrollMessages);
    // What has come live is in the history too, and mustn't crowd out the gap.
    return Math.max(0, Math.floor(Math.min(catchUp + gaps.heardDuringGap(channel), most)));
  }

  wantsLastMessage(channel: Channel): boolean {
    const gaps = this.servers.get(channel.serverId)?.gaps;
    return !!channel.descriptor.capabilities?.history && !!gaps?.wouldGuessMark(channel);
  }

  hasRoomForHistory(): boolean {
    return !this.intake.isBusy;
  }

  opened(channel: Channel, history: History | "failed" | undefined, last?: History): void {
    const from = this.servers.get(channel.serverId);
    if (!from) return;
    const { link, adriftSinceMs } = channel.server;
    const noneAdrift = adriftSinceMs.size === 0;
    const { connection } = link;
    this.#lastOpened.set(from, channel);
    const endFilling = from.gaps.beginFilling(channel);
    const newest = this.store.changeSoon((change) => {
      from.gaps.opened(change, channel, last && heardInHistory(channel, last.messages));
      return typeof history === "object" ? this.#recover(from, channel, history) : undefined;
    });
    this.intake.addStep((change) => {
      endFilling();
      if (history === "failed") {
        if (connection) from.gaps.failed(channel, connection);
        this.feed.append(change, NOTICES.historyFailed(channel.place));
      } else if (connection) from.gaps.filled(change, channel, connection, newest);
      // With no gap left to fill, there is nothing to wait for.
      if (noneAdrift && this.#lastOpened.get(from) === channel) this.unsorted.tell(change, from.id);
    });
  }

  /** Puts what is newer than the channel's mark in the intake's line, and gives the newest of that. */
  #recover(from: ServerInbox, channel: Channel, { messages, truncated, full }: History) {
    const history = heardInHistory(channel, messages);
    const mark = from.gaps.markAgainst(channel, history);
    if (!mark) return undefined;
    const newer = newerThan(mark, history);
    const complete = !(truncated ?? full) || newer.length < history.length;
    const { serverId, id: channelId, place } = channel;
    const { trace } = channel.server.context;
    trace({ type: "inbox:caught-up", serverId, channelId, newer: newer.length, complete });
    if (!complete)
      this.intake.addStep((change) => this.feed.append(change, NOTICES.gap(place, messages.length)));
    // A history that marks one mention would have marked the others.
    const marksMentions = newer.some(({ occurrence }) => occurrence.tags.includes(MENTION));
    for (const heard of newer) {
      const { occurrence } = heard;
      const bytes = JSON.stringify([occurrence.content, occurrence.metadata]).length;
      const unsorted = !marksMentions && !isSorted(occurrence);
      this.intake.add({ from, ...heard, posts: this.echoes.in(heard), bytes, history, unsorted });
    }
    return newer.at(-1)?.occurrence;
  }
}
