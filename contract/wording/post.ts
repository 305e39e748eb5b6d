import type { Place } from "../channel-state.js";
import type { NewEvent } from "../events.js";
import { LIMITS } from "../limits.js";
import type { Obstacle } from "../obstacle.js";
import { outcome, noEffect, inDoubt, type Code, type Next, type Outcome } from "../outcome.js";
import { SPEECH_LIMITS } from "../posts.js";
import { ADVICE, causeOf, CONSEQUENCES } from "./obstacles.js";
import { counted, named, placeData, quoted, sentences } from "./phrases.js";

/** What kept words from being posted, for certain. */
export type PostObstacle =
  | Obstacle
  | { code: "inbound-only" }
  | { code: "no-threads" }
  | { code: "not-reading" }
  | { code: "clock-jumped" }
  | { code: "outbox-full" }
  | { code: "rate-limited"; posts: number; seconds: number; retryAfterSeconds: number };

/** What became of the open that speech recorded, once it had failed. */
export type PutBack = "put-back" | "open-by-default" | "overtaken" | "not-recorded";

/** Why words may have been posted. */
export type Doubt =
  | { why: "timeout" | "link-lost" | "unclear" | "wrong-thread" | "notified" | "crash" | "backup" }
  | { why: "error" | "partial"; words?: string };

const WENT_BACK = "a restored backup or lost writes took this host's records back to an earlier time";

const KEPT_MIB = SPEECH_LIMITS.keptChars / 2 ** 20;

function explain(
  obstacle: PostObstacle,
  serverId: string,
  act: string,
): [Code, Next, cause: string, advice?: string] {
  switch (obstacle.code) {
    case "inbound-only":
      return [obstacle.code, "fix-call", "it only brings messages in", "Choose a channel that takes posts."];
    case "no-threads":
      return [
        "invalid-arguments",
        "fix-call",
        "its server doesn't let this host choose a thread there",
        "Leave out threadId, and the server will place the post.",
      ];
    case "not-reading":
      return ["server-down", "retry-later", `server ${named(serverId)} isn't taking requests`];
    case "clock-jumped":
      return ["expired", "retry-soon", "this host's clock jumped past their deadline"];
    case "outbox-full":
      return [
        "rate-limited",
        "retry-later",
        `the limit on waiting posts (${LIMITS.waitingPosts} posts or ${KEPT_MIB} MiB) is reached`,
      ];
    case "rate-limited":
      return [
        obstacle.code,
        "retry-later",
        `it is limited to ${counted(obstacle.posts, "post")} in ${counted(obstacle.seconds, "second")}`,
        `Try again in ${counted(obstacle.retryAfterSeconds, "second")}, if it still needs saying.`,
      ];
    case "superseded":
      return [
        obstacle.code,
        "fix-call",
        "a later decision closed the channel before your words left",
        "Send them again only if you still want them there.",
      ];
    case "unconfirmed":
      // Only an open gets here unconfirmed, and the words are known to have stayed.
      return [obstacle.code, "retry-later", causeOf(obstacle, serverId, act)];
    default:
      return [obstacle.code, CONSEQUENCES[obstacle.code].post[1], causeOf(obstacle, serverId, act)];
  }
}

const PUT_BACK: Record<PutBack, string> = {
  "put-back": "the channel is back as it was",
  "open-by-default": "that open was taken back, but the channel's default now opens it anyway",
  overtaken: "a later decision on the channel overtook that open, and stands",
  "not-recorded": "taking that open back couldn't be recorded, so the channel may still open",
};

const asideOn = (putBack?: PutBack) => (putBack ? `; ${PUT_BACK[putBack]}` : "");

function describe(doubt: Doubt, serverId: string): string {
  const server = `server ${named(serverId)}`;
  const saying = "words" in doubt && doubt.words ? `, saying ${quoted(doubt.words)}` : "";
  return {
    timeout: `${server} didn't answer in time`,
    "link-lost": `${server} lost its connection before it answered`,
    unclear: `${server} gave no clear receipt`,
    "wrong-thread": `${server} reported a post, but not in the place asked for`,
    notified: `${server} takes posts without confirming them`,
    crash: "this host stopped while they were being sent",
    backup: `${WENT_BACK} when they were still waiting`,
    error: `${server} answered with an error${saying}`,
    partial: `${server} reported posting only part of them${saying}`,
  }[doubt.why];
}

const reasonGiven = (reason?: string) =>
  reason && `The reason given: ${quoted(reason, SPEECH_LIMITS.reasonChars)}`;

export interface Posted {
  messageId?: string;
  /** No thread could be asked for. `reply`: it answers a message that is in one. */
  untargeted?: "reply" | "post";
  media?: true;
  opened?: true;
}

/** One post. All but `posted` and `post-report` leave room for the sentence that a report adds. */
export const POST_WORDING = {
  posted: (found: { requestId: string; place: Place; receipt: Posted; already?: boolean }) => {
    const { requestId, place, receipt, already } = found;
    const { messageId, untargeted, media, opened } = receipt;
    const text = sentences(
      `${already ? "Already posted" : "Posted"} to channel ${named(place.label)}${opened ? ", which was opened for it" : ""}.`,
      untargeted === "reply" &&
        "This host can't choose a thread there, so it may not be in the thread of the message it answers.",
      media && "The receipt doesn't say whether anything but text was kept.",
    );
    const { serverId, channelId } = place;
    const data = { requestId, serverId, channelId, messageId, placedBy: untargeted && "server" };
    return outcome(already ? "already" : "done", "done", "none", text, data);
  },

  /** With `open`, the obstacle is that of the open that speech made. With `opened`, that open went through. */
  "not-posted": (found: {
    place: Place;
    obstacle: PostObstacle;
    waited?: boolean;
    open?: { putBack?: PutBack };
    opened?: true;
  }) => {
    const { place, obstacle, waited, open, opened } = found;
    const act = open ? "open channels" : "post";
    const [code, next, cause, advice = ADVICE[next]] = explain(obstacle, place.serverId, act);
    let why = waited ? `your words waited their turn, and by then ${cause}` : cause;
    if (open) why = `it had to be opened first, and ${cause}`;
    const aside = opened ? "; the channel had already been opened for them" : asideOn(open?.putBack);
    const text = sentences(`Nothing was posted to channel ${named(place.label)}: ${why}${aside}.`, advice);
    const retry = "retryAfterSeconds" in obstacle && { retryAfterSeconds: obstacle.retryAfterSeconds };
    return outcome(code, "none", next, text, { ...placeData(place), ...retry, putBack: open?.putBack });
  },

  "post-unconfirmed": ({ place, doubt, messageId }: { place: Place; doubt: Doubt; messageId?: string }) =>
    inDoubt(
      "unconfirmed",
      `Your words may have been posted to channel ${named(place.label)}, in whole or in part: ${describe(doubt, place.serverId)}. This host won't send them again; check the channel before you do, or they could appear twice.`,
      { ...placeData(place), messageId },
    ),

  "unposted-in-backup": ({ place }: { place?: Place }) =>
    inDoubt(
      "unconfirmed",
      `Your words may have been posted: ${WENT_BACK}, and they may have been sent again since then. Check the channel before you send them, or they could appear twice.`,
      place && placeData(place),
    ),

  "post-expired": ({ place, obstacle }: { place: Place; obstacle?: Obstacle }) =>
    noEffect(
      "expired",
      `Nothing was posted to channel ${named(place.label)}: your words expired while they waited${obstacle ? `, and ${causeOf(obstacle, place.serverId, "post")}` : ""}. They won't go out by themselves.`,
      placeData(place),
    ),

  "post-cancelled": ({ place, by }: { place: Place; by: "agent" | "operator" }) =>
    noEffect(
      "cancelled",
      `Nothing was posted to channel ${named(place.label)}: ${by === "agent" ? "you" : "whoever runs this host"} cancelled the post while it waited.`,
      placeData(place),
    ),

  "post-held": ({ requestId, place, expiresAt }: { requestId: string; place: Place; expiresAt: string }) =>
    outcome(
      "held",
      "recorded",
      "wait",
      `Your words for channel ${named(place.label)} are saved but not posted: a person must approve them first, by ${expiresAt}. Don't send them again: a notice will tell you the decision. The posts tool can cancel them until then.`,
      { requestId, ...placeData(place), expiresAt },
    ),

  "post-rejected": ({ place, reason }: { place: Place; reason?: string }) =>
    noEffect(
      "rejected",
      sentences(
        `Nothing was posted to channel ${named(place.label)}: whoever runs this host rejected the post.`,
        reasonGiven(reason),
      ),
      { ...placeData(place), reason },
    ),

  "post-unapproved": ({ place }: { place: Place }) =>
    noEffect(
      "expired",
      `Nothing was posted to channel ${named(place.label)}: nobody approved your words before they expired. They won't go out by themselves.`,
      placeData(place),
    ),

  "post-queued": (found: { requestId: string; place: Place; expiresAt: string; obstacle?: Obstacle }) => {
    const { requestId, place, expiresAt, obstacle } = found;
    const cause = obstacle ? `: ${causeOf(obstacle, place.serverId, "post")}` : "";
    const when =
      obstacle?.code === "server-gone"
        ? "if whoever runs this host connects it again"
        : "once that is possible";
    const text = `Your words for channel ${named(place.label)} are saved but not posted yet${cause}. They go out in order ${when}, unless they expire first, at ${expiresAt}. Don't send them again: a notice will tell you how it ended.`;
    return outcome("queued", "recorded", "wait", text, { requestId, ...placeData(place), expiresAt });
  },

  /** Nothing was sent, but the store may hold the words as waiting, and a restart would send them. */
  "post-in-limbo": ({ requestId, place, putBack }: { requestId: string; place: Place; putBack?: PutBack }) =>
    outcome(
      "store-unconfirmed",
      "unknown",
      "retry-later",
      sentences(
        `Your words haven't been sent to channel ${named(place.label)}, but this host couldn't confirm its record of them, so they may still go out.`,
        putBack && `Opening the channel for them failed${asideOn(putBack)}.`,
        "Repeating the call later with the same requestId is safe.",
      ),
      { requestId, ...placeData(place), putBack },
    ),

  /** How a post that didn't go out ended, as it was worded then, and where its words are now. */
  "post-report": (found: { requestId: string; told: Outcome; draft?: "kept" | "no-room" }) => {
    const { requestId, told, draft } = found;
    const text = sentences(
      told.text,
      draft === "kept" && `Your words are kept as draft ${named(requestId)}.`,
      draft === "no-room" &&
        `They aren't kept as a draft, as the limit on drafts (${LIMITS.drafts} or ${KEPT_MIB} MiB) is reached; dismiss some.`,
    );
    const data = { ...told.data, requestId, draftId: draft === "kept" ? requestId : undefined };
    return { ...told, text, data };
  },
};

export const approvalNotice = (
  requestId: string,
  place: Place,
  threadId?: string,
  reason?: string,
): NewEvent<"notice"> => ({
  type: "notice",
  wake: false,
  code: "approved",
  text: sentences(
    `Your earlier post ${named(requestId)} to channel ${named(place.label)} was approved, and goes out once that is possible. Another notice will tell you how it ended.`,
    reasonGiven(reason),
  ),
  ...placeData(place),
  data: { requestId, threadId, reason },
});

/** A notice comes long after the call, so it says which post it is about. */
export const noticeText = (requestId: string, { text }: Outcome, late: boolean): string =>
  `${late ? "A late receipt settles" : "About"} your earlier post ${named(requestId)}: ${text}`;
