import { isObject } from "../../contract/json.js";
import { LIMITS } from "../../contract/limits.js";
import { NOTICES } from "../../contract/wording/notices.js";
import type { Channel } from "../../lifecycle/channel.js";
import type { CatchUp, History } from "../../lifecycle/listener.js";
import type { Echoes } from "../intake/echoes.js";
import type { Feed } from "../feed/feed.js";
import { newerThan } from "./gaps.js";
import type { Intake } from "../intake/intake.js";
import { Malformed, readMessage, type Occurrence } from "../intake/occurrence.js";
import type { ServerInbox } from "../server-inbox.js";

/** The messages of a server's history that we can read, and that aren't another channel's. */
export function readHistory(channel: Channel, messages: unknown[]): Occurrence[] {
  return messages.filter(isObject).flatMap((message) => {
    const { channelId } = message;
    const named = typeof channelId === "string" ? channel.server.catalogue.known(channelId) : undefined;
    const read = readMessage(message, "history");
    return read instanceof Malformed || (named ?? channel) !== channel ? [] : [read];
  });
}

/** Fills each open channel's gap from the history that comes with its open. */
export class GapFiller implements CatchUp {
  constructor(
    private readonly servers: ReadonlyMap<string, ServerInbox>,
    private readonly intake: Intake,
    private readonly echoes: Echoes,
    private readonly feed: Feed,
  ) {}

  historyWanted(channel: Channel): number {
    const mark = this.servers.get(channel.serverId)?.gaps.markOf(channel);
    const declared = channel.descriptor.capabilities?.history;
    // Some servers have history without saying so; asking them is worth it once they have had traffic.
    if (!mark || (!declared && mark.messageId === undefined)) return 0;
    const most = Math.min(declared?.maxMessages ?? Infinity, LIMITS.backscrollMessages);
    return Math.max(0, Math.floor(Math.min(channel.server.link.settings.catchUp, most)));
  }

  opened(channel: Channel, history: History | "failed" | undefined): void {
    const from = this.servers.get(channel.serverId);
    if (!from) return;
    const { connection } = channel.server.link;
    from.gaps.opened(channel);
    if (history === "failed") {
      return this.intake.addStep((batch) => {
        if (connection) from.gaps.failed(channel, connection);
        this.feed.append(batch, NOTICES.historyFailed(channel.place));
      });
    }
    const newest = history && this.#recover(from, channel, history);
    if (connection) this.intake.addStep(() => from.gaps.filled(channel, connection, newest));
  }

  /** Gives the newest message that it found. */
  #recover(from: ServerInbox, channel: Channel, { messages, truncated }: History): Occurrence | undefined {
    const mark = from.gaps.markOf(channel);
    if (!mark) return undefined;
    const history = readHistory(channel, messages);
    const newer = newerThan(mark, history);
    const mayBeMore = truncated || messages.length >= this.historyWanted(channel);
    const complete = !mayBeMore || newer.length < history.length;
    const { serverId, id: channelId, place } = channel;
    channel.server.context.trace({
      type: "inbox:caught-up",
      serverId,
      channelId,
      newer: newer.length,
      complete,
    });
    if (!complete)
      this.intake.addStep((batch) => this.feed.append(batch, NOTICES.gap(place, messages.length)));
    const posts = this.echoes.in(channel);
    for (const occurrence of newer)
      this.intake.add({ from, channel, occurrence, posts, bytes: JSON.stringify(occurrence.content).length });
    return newer.at(-1);
  }
}
