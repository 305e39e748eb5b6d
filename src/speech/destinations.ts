import type { Place } from "../contract/channel-state.js";
import type { Finding } from "../contract/wording.js";
import type { Inbox } from "../inbox/inbox.js";
import { Channel } from "../lifecycle/channel.js";
import type { Channels } from "../lifecycle/channels.js";
import { ambiguous, type LookupFailure } from "../lifecycle/lookup.js";
import type { Link } from "../reach/link.js";
import type { Address, Route } from "./records.js";

export type Unrouted = LookupFailure | Finding<"no-destination">;

export const isRoute = (found: Route | Unrouted): found is Route => !("kind" in found);

const TWO_PLACES: Unrouted = {
  kind: "invalid-arguments",
  problem: "replyTo and channelId name different channels, so give only the one you mean",
};

/** Where words go. Only what the caller named or replied to counts: there is no "last channel". */
export class Destinations {
  /** The agent's servers. */
  readonly links = new Map<string, Link>();

  constructor(
    private readonly channels: Channels,
    private readonly inbox: Inbox,
  ) {}

  channelAt({ serverId, channelId }: Omit<Place, "label">): Channel | undefined {
    return this.links.has(serverId) ? this.channels.server(serverId)?.catalogue.known(channelId) : undefined;
  }

  /** Throws StoreUnavailable. */
  async resolve({ target, replyTo, channelId, serverId, threadId }: Address): Promise<Route | Unrouted> {
    if (target !== undefined) return routeTo(await this.#findTarget(target));
    const reply = replyTo === undefined ? undefined : await this.#replyRoute(replyTo);
    const replying = reply && isRoute(reply) ? reply : undefined;
    if (channelId !== undefined) {
      const named = routeTo(await this.channels.find({ channelId, serverId }), threadId);
      if (!replying || !isRoute(named)) return named;
      if (this.channelAt(named.place) !== this.channelAt(replying.place)) return TWO_PLACES;
    }
    if (replying && threadId !== undefined) return { place: replying.place, threadId };
    return reply ?? { kind: "no-destination", why: "unnamed" };
  }

  async #replyRoute(eventId: string): Promise<Route | Unrouted> {
    const event = await this.inbox.event(eventId);
    if (!event) return { kind: "no-destination", why: "unknown-event" };
    // A notice can be about a channel, but nobody there said it.
    if (event.type !== "message" && event.type !== "backlog")
      return { kind: "no-destination", why: "no-channel" };
    const channel = this.channelAt(event);
    if (!channel) return { kind: "no-destination", why: "server-removed" };
    return {
      place: channel.place,
      threadId: event.type === "message" ? event.threadId : undefined,
      reply: true,
    };
  }

  /** Ids and labels may hold slashes too, so `server/id` is only one of the readings. */
  async #findTarget(target: string): Promise<Channel | LookupFailure> {
    const onServers = [...this.links.keys()]
      .filter((serverId) => target.startsWith(`${serverId}/`))
      .map((serverId) => this.channels.find({ serverId, channelId: target.slice(serverId.length + 1) }));
    const whole = await this.channels.find({ channelId: target });
    const readings = [...(await Promise.all(onServers)), whole];
    const found = [...new Set(readings.filter((reading) => reading instanceof Channel))];
    return found.length > 1 ? ambiguous(target, found) : (found[0] ?? readings[0] ?? whole);
  }
}

const routeTo = (found: Channel | LookupFailure, threadId?: string): Route | Unrouted =>
  found instanceof Channel ? { place: found.place, threadId } : found;
