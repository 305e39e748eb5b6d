import type { Desired, Place } from "../channel-state.js";
import { isoTime } from "../../util/clock.js";
import type { InboxPage } from "../events.js";
import type { Obstacle } from "../obstacle.js";
import { done, outcome, wrongCall, notNow, needsOperator, noEffect } from "../outcome.js";
import type { WakeRule } from "../settings.js";
import { causeOf, CONSEQUENCES } from "./obstacles.js";
import { counted, named, placeData, sentences } from "./phrases.js";

const MOST_NAMED = 10;

/** Rules count from 0 here, and from 1 in words. */
export type RuleWarning =
  | { kind: "shadowed"; rule: number; by: number }
  | { kind: "matches-nothing"; rule: number }
  | { kind: "unknown-channel" | "unknown-server" | "not-an-id"; rule: number };

export function ruleWarningText(warning: RuleWarning): string {
  const rule = `Rule ${warning.rule + 1}`;
  switch (warning.kind) {
    case "shadowed":
      return `${rule} never applies: it is shadowed by rule ${warning.by + 1}, which comes first and matches all that it does.`;
    case "matches-nothing":
      return `${rule} never applies: no event can have the tags it asks for.`;
    case "unknown-channel":
      return `${rule} names a channel id that this host doesn't know yet.`;
    case "unknown-server":
      return `${rule} names a server that you don't have.`;
    case "not-an-id":
      return `${rule} never applies: its channelId is a label or a pattern, and must be one channel's id.`;
  }
}

export interface TuneOutView {
  since: string;
  until?: string;
  cadenceSeconds: number;
  backlogCap: number;
  maxWakes: number;
  wakes: number;
  held: number;
}

export interface TunedOut {
  place: Place;
  view: TuneOutView;
}

const endsWhen = ({ until, maxWakes }: TuneOutView) =>
  `It ends ${until ? `at ${until}, ` : ""}when you cancel it, or once you are addressed there more than ${counted(maxWakes, "time")}.`;

const tuneOutData = ({ place, view }: TunedOut) => ({ ...placeData(place), tunedOut: true, ...view });

export const INBOX_WORDING = {
  "inbox-page": ({ page }: { page: InboxPage }) => {
    const { events, cursor, more } = page;
    const text = sentences(
      events.length === 0
        ? "There is nothing new in your inbox."
        : `${counted(events.length, "event")} from your inbox${more ? ", and more are waiting" : ""}. Once you have handled them, call inbox_read with ackThrough ${named(cursor)}, or they will come again.`,
      page.gap && "Some earlier events are no longer kept.",
    );
    return done(text, page);
  },

  "inbox-quiesced": (_found: object) =>
    notNow(
      "quiesced",
      "Nothing was read or acknowledged: whoever runs this host has paused it. What arrives meanwhile is kept, so try again later.",
    ),

  "inbox-unread": (_found: object) =>
    outcome(
      "store-refused",
      "done",
      "retry-later",
      "Your acknowledgment is saved, but this host can't read your inbox right now. Try again later.",
    ),

  "wake-rules": (found: { rules: WakeRule[]; warnings: RuleWarning[]; changed: boolean }) => {
    const { rules, changed } = found;
    const pinned = rules.filter((rule) => rule.pinned).length;
    const warnings = found.warnings.map(ruleWarningText);
    const text = sentences(
      `You ${changed ? "now " : ""}have ${counted(rules.length, "wake rule")}.`,
      pinned > 0 &&
        `Whoever runs this host has pinned ${pinned} of them to the top, where you can't change or get round them.`,
      warnings[0] ??
        "Where none matches, being addressed and events without a channel wake you, and other talk doesn't.",
      warnings.length > 1 && `The result lists all ${warnings.length} warnings.`,
    );
    return done(text, { rules, warnings });
  },

  "pinned-open": ({ place }: { place: Place }) =>
    needsOperator(
      "not-permitted",
      `Channel ${named(place.label)} wasn't closed: whoever runs this host has pinned a wake rule that listens there. tune_out holds what that rule doesn't match.`,
      placeData(place),
    ),

  sleeping: ({ untilMs }: { untilMs: number }) =>
    done(
      `You are asleep until ${isoTime(untilMs)}, or until someone addresses you. Everything else still reaches your inbox.`,
      { until: isoTime(untilMs) },
    ),

  awake: (_found: object) => done("You are awake, and your wake rules apply."),

  "tuned-out": (found: TunedOut & { again: boolean; obstacle?: Obstacle }) => {
    const { place, view, again, obstacle } = found;
    const channel = `Channel ${named(place.label)}`;
    if (!obstacle) {
      const text = `${channel} is ${again ? "still " : ""}tuned out, and its messages are held from you. ${endsWhen(view)}`;
      return outcome(again ? "already" : "done", "done", "none", text, tuneOutData(found));
    }
    const text = `${channel} is recorded as tuned out, but it isn't open, so its messages may not come yet: ${causeOf(obstacle, place.serverId, "open channels")}. It opens once the server lists it, if this host may open and close its channels then.`;
    return outcome(obstacle.code, ...CONSEQUENCES[obstacle.code].decision, text, tuneOutData(found));
  },

  "tune-out-overtaken": ({ place }: { place: Place }) =>
    noEffect(
      "superseded",
      `Channel ${named(place.label)} isn't tuned out: its tune-out ended while this call ran. What it held goes to your inbox.`,
      placeData(place),
    ),

  "tune-out-status": (found: TunedOut) =>
    done(
      `Channel ${named(found.place.label)} is tuned out, with ${counted(found.view.held, "message")} held, and you were addressed there ${counted(found.view.wakes, "time")}. ${endsWhen(found.view)}`,
      tuneOutData(found),
    ),

  "no-tune-out": ({ place, desired, cancelling }: { place: Place; desired: Desired; cancelling: boolean }) =>
    outcome(
      cancelling ? "already" : "done",
      "done",
      "none",
      `Channel ${named(place.label)} isn't tuned out; it is set to ${desired}.`,
      { ...placeData(place), tunedOut: false, desired },
    ),

  "tune-out-ended": ({ place, desired }: { place: Place; desired: Desired }) =>
    done(
      `The tune-out of channel ${named(place.label)} is over, and the channel is set to ${desired} again. What it held is in the agent's inbox.`,
      { ...placeData(place), tunedOut: false, desired },
    ),

  "tune-out-ending": ({ place }: { place: Place }) =>
    outcome(
      "queued",
      "recorded",
      "wait",
      `The end of the tune-out of channel ${named(place.label)} is recorded. It takes effect once this host has saved what came before it.`,
      placeData(place),
    ),

  "summary-passed": ({ place }: { place: Place }) =>
    done("Your summary is in the agent's inbox.", placeData(place)),

  "summary-unconfirmed": ({ place }: { place: Place }) =>
    outcome(
      "store-unconfirmed",
      "unknown",
      "retry-later",
      "This host hasn't managed to save your summary yet, and keeps trying. Sending it again could pass it twice.",
      placeData(place),
    ),

  "summary-misplaced": ({ place, tunedOut }: { place: Place; tunedOut: Place[] }) => {
    const shown = tunedOut.slice(0, MOST_NAMED);
    const text = sentences(
      `Nothing was passed on: channel ${named(place.label)} isn't tuned out.`,
      shown.length > 0
        ? `Tuned out now: ${shown.map(({ label }) => named(label)).join(", ")}.`
        : "No channel is.",
    );
    return wrongCall("invalid-arguments", text, { tunedOut: shown });
  },
};
