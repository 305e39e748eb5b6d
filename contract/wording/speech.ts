import type { Place } from "../channel-state.js";
import { done, outcome, wrongCall, notNow, noEffect, inDoubt, type Outcome } from "../outcome.js";
import { SPEECH_LIMITS, type DraftView, type PostState, type PostView, type Suspicion } from "../posts.js";
import { capitalised, counted, named, placeData, sentences } from "./phrases.js";
import { POST_WORDING } from "./post.js";

const MOST_NAMED = 10;

const NOWHERE = {
  unnamed: "your words answer no message and name no channel",
  "no-channel": "what you are replying to didn't come from a channel",
  "unknown-event": "the event you are replying to isn't known, or is no longer kept",
  "server-removed": "the server they were meant for is no longer yours",
};

const KEPT_BACK: Record<Suspicion | "leaves-private", string> = {
  "unclear-mark": "they begin with what may be a >>skip_reply or a >> target that isn't written as one",
  "unclosed-reasoning": "they begin with a reasoning tag that is never closed",
  "stray-closing": "they stand next to a closing reasoning tag that has no opening one",
  "unclosed-fence": "their >> line may belong to a code fence that is never closed",
  "leaves-private": "their >> line leads out of a conversation that is private, or can't be looked up",
};

export type Nowhere = keyof typeof NOWHERE;

export const STATE_WORDS: Record<PostState, string> = {
  held: "is waiting for a person's approval, and hasn't been posted",
  queued: "is waiting, and hasn't been posted yet",
  sending: "is being sent",
  posted: "was posted",
  "not-posted": "wasn't posted",
  unconfirmed: "may have been posted, in whole or in part",
  expired: "expired, and wasn't posted",
  cancelled: "was cancelled, and wasn't posted",
  rejected: "was rejected, and wasn't posted",
};

const EFFECT_WORDS = {
  done: "posted",
  recorded: "saved to go out later",
  unknown: "possibly posted",
  none: "not posted",
};

/** Several posts as one answer. */
function together(parts: Outcome[], data: Outcome["data"]): Outcome {
  const [first] = parts;
  if (!first) return done("Nothing was posted, as there were no words to post.", data);
  if (parts.length === 1) return { ...first, data: Object.assign({}, first.data, data) };
  const tally = Object.entries(EFFECT_WORDS).flatMap(([effect, words]) => {
    const count = parts.filter((part) => part.effect === effect).length;
    return count === 0 ? [] : `${count} ${words}`;
  });
  const failed = parts.find((part) => !part.ok);
  const text = sentences(
    `Of ${counted(parts.length, "part")}: ${tally.join(", ")}.`,
    failed && "Each part's own answer says why, and what works now; don't repeat the parts that went out.",
  );
  if (!failed && parts.some((part) => part.code === "held")) {
    const advice =
      "What is held needs a person's approval. Don't send it again: a notice will tell you the decision.";
    return outcome("held", "recorded", "wait", sentences(text, advice), data);
  }
  if (!parts.every((part) => part.code === first.code || (part.effect === "done" && first.effect === "done")))
    return inDoubt("partial", text, data);
  const { code, effect, next, data: own } = parts.find((part) => part.effect === "unknown") ?? first;
  return outcome(code, effect, next, text, { ...data, retryAfterSeconds: own.retryAfterSeconds });
}

export const SPEECH_WORDING = {
  ...POST_WORDING,

  "said-long-ago": (_nothing: object) =>
    inDoubt(
      "unconfirmed",
      "Not sent again: an earlier attempt at this work sent the same words there, too long ago for their outcome to be on record.",
    ),

  "post-parts": (found: { parts: Outcome[]; requestId?: string; acked?: boolean; hasPrivate?: boolean }) => {
    const { parts, requestId, acked, hasPrivate } = found;
    const whole = together(parts, requestId === undefined ? { parts, acked } : { requestId, parts, acked });
    return hasPrivate
      ? {
          ...whole,
          text: sentences(whole.text, "What you marked as reasoning or >>skip_reply stays private."),
        }
      : whole;
  },

  "key-not-read": (_nothing: object) =>
    notNow(
      "store-refused",
      "This call posted nothing: this host can't reach its records right now, so it can't tell whether an earlier call with this requestId did. Try again later with the same requestId.",
    ),

  "no-destination": ({ why }: { why: Nowhere }) =>
    wrongCall(
      "no-destination",
      `Nothing was posted, as there is nowhere to send it: ${NOWHERE[why]}. Name the channel you mean.`,
    ),

  whispered: ({ place }: { place: Place }) =>
    wrongCall(
      "no-destination",
      `Nothing was posted: this answers a message that was sent to you privately, but it came through channel ${named(place.label)}, which isn't marked as private, so others there may read a reply. Answer privately with one of its server's tools, if it has one for that, or in a DM channel. To post there all the same, give its channelId without replyTo.`,
      placeData(place),
    ),

  /** `eventIds` are those of the events that carry this `messageId`. */
  "not-an-event-id": ({ messageId, eventIds }: { messageId: string; eventIds: string[] }) => {
    const ids = eventIds.slice(-MOST_NAMED);
    const text = `Nothing was posted: replyTo takes an event's id, and ${named(messageId)} is a messageId, which isn't unique. The event with that messageId has the id ${ids.map(named).join(" or ")}.`;
    return wrongCall("no-destination", text, { eventIds: ids });
  },

  "kept-back": ({ why }: { why: keyof typeof KEPT_BACK }) =>
    wrongCall(
      "kept-back",
      `These words weren't posted, as they may be private: ${KEPT_BACK[why]}. If they are meant to be posted, resend them with the drafts tool.`,
    ),

  "attachments-too-large": (_nothing: object) =>
    wrongCall(
      "too-large",
      `Nothing was posted: the blobs that one post links to can add up to ${SPEECH_LIMITS.blobChars / 2 ** 20} MiB as base64. Send fewer at a time.`,
    ),

  "speech-too-large": ({ limit }: { limit: "parts" | "lines" | "marks" }) =>
    wrongCall(
      "too-large",
      `Nothing was posted: one speech can have at most ${SPEECH_LIMITS[limit]} ${limit}${limit === "marks" ? ", and far fewer in code fences that never close" : ""}. Send less at a time.`,
    ),

  "key-reused": ({ requestId, original }: { requestId: string; original: Outcome }) =>
    noEffect(
      "key-reused",
      `These words weren't posted: requestId ${named(requestId)} already belongs to other words or another channel. New words need a requestId of their own.`,
      { requestId, original },
    ),

  "not-tuned-out": ({ asked, tunedOut }: { asked: string; tunedOut: Place[] }) => {
    const names = tunedOut.slice(0, MOST_NAMED);
    const text = sentences(
      `Nothing was posted: you can speak only in a tuned-out channel, and ${named(asked)} doesn't name one.`,
      names.length === 0
        ? "None is tuned out now."
        : `Tuned out now: ${names.map(({ label, channelId }) => `${named(label)} (id ${named(channelId)})`).join(", ")}${tunedOut.length > names.length ? " and others" : ""}.`,
    );
    return wrongCall("unknown-channel", text, { tunedOut: names });
  },

  "post-status": ({ view }: { view: PostView }) =>
    done(`Post ${named(view.requestId)} ${STATE_WORDS[view.state]}.`, view),

  "post-list": ({ posts }: { posts: PostView[] }) => done(`${counted(posts.length, "post")}.`, { posts }),

  /** `stopped` counts the parts that this call cancelled. */
  "post-cancel": ({ view, stopped }: { view: PostView; stopped: number }) => {
    const post = `post ${named(view.requestId)}`;
    if (view.state === "cancelled" || (view.state === "not-posted" && stopped > 0)) {
      const text = `${capitalised(post)} ${STATE_WORDS.cancelled}.`;
      return outcome(stopped ? "done" : "already", "done", "none", text, view);
    }
    if (stopped === 0) {
      const text = `Nothing was cancelled: ${post} ${STATE_WORDS[view.state]}.`;
      return wrongCall("invalid-arguments", text, view);
    }
    const text = `${capitalised(post)}: ${counted(stopped, "waiting part")} cancelled, but some of its words may have gone out before.`;
    return inDoubt("partial", text, view);
  },

  "draft-list": ({ drafts, total }: { drafts: DraftView[]; total: number }) =>
    done(
      total === drafts.length
        ? `${counted(total, "draft")}.`
        : `The newest ${drafts.length} of ${counted(total, "draft")}.`,
      { drafts, total },
    ),

  "drafts-dismissed": ({ drafts }: { drafts: DraftView[] }) =>
    done(`Dismissed ${counted(drafts.length, "draft")}.`, { drafts }),

  "draft-in-doubt": ({ draftId }: { draftId: string }) =>
    inDoubt(
      "unconfirmed",
      `Draft ${named(draftId)} wasn't sent again, because it may have been posted already. Check the channel, and if it isn't there, resend with confirmDuplicate.`,
      { draftId },
    ),
};
