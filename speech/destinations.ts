import type { Place } from "../contract/channel-state.js";
import type { InboxEvent, MessageEvent } from "../contract/events.js";
import type { Trace } from "../contract/traces.js";
import { invalid, type Finding } from "../contract/wording.js";
import type { Nowhere } from "../contract/wording/speech.js";
import type { Inbox } from "../inbox/inbox.js";
import { DM, hasTag, PRIVATE } from "../inbox/tags.js";
import { Channel } from "../lifecycle/channel.js";
import type { Channels } from "../lifecycle/channels.js";
import { ambiguous, type LookupFailure } from "../lifecycle/lookup.js";
import type { Link } from "../reach/link.js";
import type { Address, Destination } from "./records.js";

export type NoDestination =
  LookupFailure | Finding<"no-destination" | "whispered" | "not-an-event-id" | "kept-back" | "tool-denied">;

type Answerable = Extract<InboxEvent, { type: "message" | "backlog" }>;

export const isDestination = (found: Destination | NoDestination): found is Destination => !("kind" in found);

const TWO_PLACES: NoDestination = invalid(
  "replyTo and channelId name different channels, so give only the one you mean",
);

/** Where words go. Only what the caller named or replied to counts: there is no "last channel". */
export class Destinations {
  /** The agent's servers. */
  readonly links = new Map<string, Link>();
  /** False while the operator denies `channel_publish`, since a `>>` line would do the same. */
  targetsMayLeave = true;

  constructor(
    private readonly trace: Trace,
    private readonly channels: Channels,
    private readonly inbox: Inbox,
  ) {}

  channelAt({ serverId, channelId }: Omit<Place, "label">): Channel | undefined {
    return this.links.has(serverId) ? this.channels.server(serverId)?.catalogue.known(channelId) : undefined;
  }

  /** Throws StoreUnavailable. */
  async resolve({
    target,
    replyTo,
    channelId,
    serverId,
    threadId,
  }: Address): Promise<Destination | NoDestination> {
    if (target !== undefined) return routeTo(await this.#findTarget(target));
    const named = channelId === undefined ? undefined : await this.channels.find({ channelId, serverId });
    if (named && !(named instanceof Channel)) return named;
    const event = replyTo === undefined ? nowhere("unnamed") : await this.#repliedTo(replyTo, named);
    if ("kind" in event) return named ? routeTo(named, threadId) : event;
    const channel = this.channelAt(event);
    if (!channel) return named ? routeTo(named, threadId) : nowhere("server-removed");
    const own = routeIn(channel, event.type === "message" ? event.threadId : undefined);
    if (named && named !== channel && named !== this.channelAt(own.place)) return TWO_PLACES;
    // The tag says who wrote to whom, and only the channel says who would read the reply.
    if (hasTag(event, DM) && !channel.privacy) return { kind: "whispered", place: channel.place };
    if (threadId !== undefined) return routeIn(channel, threadId);
    return { ...own, reply: true };
  }

  traceMissing(found: Destination | NoDestination): void {
    if (!isDestination(found) && found.kind === "no-destination")
      this.trace({ type: "speech:unrouted", reason: "no locus" });
  }

  /** True unless the event is known, and was neither private nor about a private channel. Throws StoreUnavailable. */
  async mayBePrivate(eventId: string): Promise<boolean> {
    const event = await this.inbox.repliedTo(eventId);
    if (!event) return true;
    if (hasTag(event, PRIVATE)) return true;
    const { serverId, channelId } = { channelId: undefined, ...event };
    return (
      serverId !== undefined && channelId !== undefined && !!this.channelAt({ serverId, channelId })?.privacy
    );
  }

  async #repliedTo(id: string, named: Channel | undefined): Promise<Answerable | NoDestination> {
    const event = await this.inbox.repliedTo(id);
    // A notice can be about a channel, but nobody there said it.
    if (event) return event.type === "message" || event.type === "backlog" ? event : nowhere("no-channel");
    // Models mix up an event's id and its messageId. That one is unique only within a channel.
    const carriers = await this.inbox.eventsWithMessageId(id);
    const isInNamed = (carrier: MessageEvent) => this.channelAt(carrier) === named;
    if (carriers.length === 0) return nowhere("unknown-event");
    const eventIds = carriers.map((carrier) => carrier.id);
    return (named && carriers.find(isInNamed)) ?? { kind: "not-an-event-id", messageId: id, eventIds };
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

const nowhere = (why: Nowhere): NoDestination => ({ kind: "no-destination", why });

/** A thread that is listed as a channel is posted to as that channel. */
function routeIn(channel: Channel, threadId: string | undefined): Destination {
  const thread = threadId === undefined ? undefined : channel.threadChannel(threadId);
  return thread ? { place: thread.place } : { place: channel.place, threadId };
}

const routeTo = (found: Channel | LookupFailure, threadId?: string): Destination | NoDestination =>
  found instanceof Channel ? routeIn(found, threadId) : found;
