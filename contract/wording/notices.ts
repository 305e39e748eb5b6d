import { isoTime } from "../../util/clock.js";
import type { Desired, Place } from "../channel-state.js";
import type { NewEvent, RefusalReason, TuneOutEnd } from "../events.js";
import type { Impact } from "../manifest-change.js";
import { BLOB_PATH, BLOB_URI } from "../resources.js";
import { counted, named, placeData, sentences, someOf } from "./phrases.js";

type Notice = NewEvent<"notice">;

/** A channel or one of its threads, or a server's pushes that name none. */
export type Source = (Place | { serverId: string; channelId?: undefined }) & { threadId?: string };

function notice(code: string, wake: boolean, text: string, source?: Source, data?: Notice["data"]): Notice {
  return { type: "notice", wake, code, text, serverId: source?.serverId, channelId: source?.channelId, data };
}

const REFUSED_BECAUSE: Record<RefusalReason, string> = {
  invalid: "it couldn't read what was sent",
  "unknown-channel": "the server hadn't listed the channel",
  "not-allowed": "whoever runs this host doesn't allow the channel",
  "inbox-full": "your inbox was full of unacknowledged events",
  "store-away": "it couldn't save them and had no room left to hold them",
  "not-granted": "the server isn't allowed to send them",
  "too-large": "what was sent was too large",
  "too-early": "too much was sent before the connection was ready",
};

const MOST_IN_DATA = 100;

const unadvertisedClause = (capability: string) =>
  `the server's manifest doesn't advertise ${capability}, and whoever runs this host hasn't added it to the server's "assume"`;

/** A notice about several channels of a server has a `channelId` only if they are just one. */
const sourceOf = (serverId: string, [first, second]: Place[]): Source =>
  first && !second ? first : { serverId };

const labelsOf = (places: Place[]) =>
  `${places.length === 1 ? "channel" : "channels"} ${someOf(places, places.length, ({ label }) => named(label))}`;

/** The gateway's own words in the inbox. */
export const NOTICES = {
  refused: (serverId: string, reason: RefusalReason, count: number, unadvertised?: string) =>
    notice(
      "messages-refused",
      false,
      `This host refused ${counted(count, "message")} from server ${named(serverId)}, because ${unadvertised ? unadvertisedClause(unadvertised) : REFUSED_BECAUSE[reason]}. What the server doesn't send again won't reach you.`,
      { serverId },
      { reason, count, capability: unadvertised },
    ),

  gap: (place: Place, fetched: number) =>
    notice(
      "catch-up-incomplete",
      false,
      `Only the newest ${counted(fetched, "message")} of channel ${named(place.label)} could be fetched after a break in its connection, so you may have missed earlier ones. channel_open with backscroll reads further back.`,
      place,
      { fetched },
    ),

  historyFailed: (place: Place) =>
    notice(
      "catch-up-failed",
      false,
      `Channel ${named(place.label)} is open again after a break in its connection, but its history couldn't be fetched, so you may have missed messages from that time.`,
      place,
    ),

  unsorted: (serverId: string, channels: (Place & { count: number; threadId?: string })[]) => {
    const total = channels.reduce((sum, { count }) => sum + count, 0);
    return notice(
      "catch-up-unsorted",
      true,
      `After a break in the connection, ${counted(total, "message")} of ${labelsOf(channels)} came from history, ahead of this notice. That history doesn't say who is addressed, so check whether any was meant for you.`,
      sourceOf(serverId, channels),
      {
        count: total,
        threadId: channels.length === 1 ? channels[0]?.threadId : undefined,
        channels: channels.slice(0, MOST_IN_DATA).map(({ channelId, count }) => ({ channelId, count })),
      },
    );
  },

  unlisted: (serverId: string, places: Place[]) =>
    notice(
      "channels-unlisted",
      false,
      `Server ${named(serverId)} hasn't listed ${labelsOf(places)} since it connected, so you may be missing talk there. A channel reopens if the server lists it again.`,
      sourceOf(serverId, places),
      { count: places.length, channelIds: places.slice(0, MOST_IN_DATA).map(({ channelId }) => channelId) },
    ),

  botsMuted: (place: Place, threadId: string | undefined, wakes: number, minutes: number) =>
    notice(
      "bots-muted",
      false,
      `Bots have woken you ${wakes} times within ${minutes} minutes in ${threadId === undefined ? "" : "a thread of "}channel ${named(place.label)}, and no person has spoken. Their messages there still arrive, but won't wake you until a person speaks or they pause for ${minutes} minutes.`,
      place,
      { threadId },
    ),

  burstEnded: (source: Source, count: number, lastEventId?: string, privateTags?: string[]) =>
    notice(
      "burst-ended",
      true,
      source.channelId === undefined
        ? `${counted(count, "event")} came from server ${named(source.serverId)}, ahead of this notice.`
        : `${counted(count, "message")} came in channel ${named(source.label)}, ahead of this notice.`,
      source,
      {
        count,
        lastEventId,
        threadId: source.threadId,
        privateTags: privateTags?.length ? privateTags : undefined,
      },
    ),

  sleepEnded: (count: number) =>
    notice(
      "sleep-ended",
      true,
      sentences(
        "Your sleep is over.",
        count > 0 && `${counted(count, "event")} would have woken you meanwhile.`,
      ),
      undefined,
      { count },
    ),

  notAnEcho: (place: Place, eventId: string, threadId?: string) =>
    notice(
      "not-an-echo",
      true,
      `A message in channel ${named(place.label)} had the words of your own post, but it wasn't that post.`,
      place,
      { eventId, threadId },
    ),

  cadence: (place: Place, count: number) =>
    notice(
      "tune-out-cadence",
      true,
      `${counted(count, "new message")} came in tuned-out channel ${named(place.label)}.`,
      place,
      { count },
    ),

  summary: (place: Place, summary: string, wake: boolean) =>
    notice(
      "reader-summary",
      wake,
      `The reader of tuned-out channel ${named(place.label)} wrote this summary, in its own words: ${JSON.stringify(summary)}`,
      place,
      { summary },
    ),

  /** Feature sets' names are the server's words, so the text only counts them. */
  manifestChanged: (serverId: string, impacts: Impact[]) => {
    const applied = (kind: Impact["impact"]) =>
      impacts.filter(({ impact, disposition }) => impact === kind && disposition === "applied");
    const paths = (lead: string, found: Impact[]) =>
      found.length > 0 && `${lead} ${found.map(({ subject }) => subject).join(", ")}.`;
    const sets = (found: Impact[], went: string) =>
      found.length > 0 && `${counted(found.length, "feature set")} went ${went}.`;
    const text = sentences(
      `Server ${named(serverId)} changed what it offers.`,
      paths("No longer in use:", applied("capability-revoked")),
      paths("Now in use:", applied("capability-expansion-pending")),
      sets(applied("feature-degraded"), "off"),
      sets(applied("feature-restored"), "on"),
    );
    return notice("manifest-changed", false, text, { serverId }, { impacts });
  },

  wentBack: (foundAtMs: number) =>
    notice(
      "store-went-back",
      true,
      "This host's storage lost its latest records. Events that you have handled may come again, recent ones may be missing, and channels may be open or closed as they were earlier: channel_list shows how they are now. Posts that were waiting are unconfirmed, and the latest posts are forgotten, so check the channel before you send any words again.",
      undefined,
      { foundAt: isoTime(foundAtMs) },
    ),

  trimmed: () => notice("gap", false, "Events before this one are no longer kept."),
};

export interface Invitation {
  place: Place;
  missed: number;
  mayOpen: boolean;
  mayDecline: boolean;
}

export const invitationText = ({ place, missed, mayOpen, mayDecline }: Invitation): string =>
  sentences(
    `You were addressed in channel ${named(place.label)}, which isn't open${missed > 0 ? `, and where you have missed ${counted(missed, "message")}` : ""}.`,
    mayOpen
      ? `To follow it, use channel_open${mayDecline ? "; to stay out, channel_decline" : ""}.`
      : "This host isn't allowed to open it.",
  );

const ENDED_BECAUSE: Record<TuneOutEnd, string> = {
  cancelled: "you cancelled it",
  reader: "its reader ended it",
  expired: "its time ran out",
  addressed: "you kept being addressed there",
};

export function backlogHeader(
  place: Place,
  reason: TuneOutEnd,
  desired: Desired,
  shown: number,
  omitted: number,
) {
  const text = sentences(
    `The tune-out of channel ${named(place.label)} is over because ${ENDED_BECAUSE[reason]}, and the channel is set to ${desired} again.`,
    `It held ${counted(shown + omitted, "message")}${omitted > 0 ? `; the earliest ${omitted} of them are left out here` : ""}.`,
  );
  return { ...placeData(place), channelLabel: place.label, text, reason, omitted };
}

/** Stands in for content that a model may not be given (RFC-005). */
export const referenceText = (id: string, name?: string, mimeType?: string, sizeBytes?: number): string =>
  `[Attachment ${id}, not shown: ${
    [name && named(name), mimeType && named(mimeType), sizeBytes !== undefined && `${sizeBytes} bytes`]
      .filter(Boolean)
      .join(", ") || "no details"
  }]`;

export const spilledText = (chars: number, blobId: string): string =>
  `[Cut short. For all ${chars} characters: resource_read ${BLOB_URI}${blobId} or GET ${BLOB_PATH}${blobId}]`;
