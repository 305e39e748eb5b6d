import type { Desired, Place } from "../channel-state.js";
import type { Obstacle } from "../obstacle.js";
import { done, wrongCall } from "../outcome.js";
import { causeOf, CONSEQUENCES, DECIDED_TO } from "./obstacles.js";
import { named, placeData, sentences } from "./phrases.js";

export type Acknowledgment =
  | { state: "not-asked" | "posted" }
  /** Without an obstacle, the server is up but isn't reading what we send. */
  | { state: "not-posted"; obstacle?: Obstacle }
  | { state: "not-posted"; needsApproval: true }
  | { state: "unknown" };

export interface Declined {
  place: Place;
  acknowledgment: Acknowledgment;
  /** A later decision that replaced the decline. */
  replacedBy?: Desired;
  listed: boolean;
}

function acknowledgmentSentences({ place, acknowledgment, replacedBy, listed }: Declined): string {
  switch (acknowledgment.state) {
    case "not-asked":
      return "";
    case "posted":
      return "Your acknowledgment was posted.";
    case "unknown":
      return "Your acknowledgment may or may not have been posted, so declining again could post it twice.";
    case "not-posted": {
      if ("needsApproval" in acknowledgment)
        return "Your acknowledgment wasn't posted: what you say there needs a person's approval, which only a post can wait for.";
      const { obstacle } = acknowledgment;
      const isUpToOperator = obstacle && CONSEQUENCES[obstacle.code].post[1] === "ask-operator";
      const repeatCanHelp = !replacedBy && listed && !isUpToOperator;
      const cause = obstacle
        ? causeOf(obstacle, place.serverId, "post acknowledgments")
        : `server ${named(place.serverId)} isn't taking requests`;
      return sentences(
        `Your acknowledgment wasn't posted: ${cause}.`,
        repeatCanHelp && "You can decline again later to retry it.",
      );
    }
  }
}

export const DECLINE_WORDING = {
  declined: (found: Declined) => {
    const { place, acknowledgment, replacedBy } = found;
    const text = sentences(
      replacedBy
        ? `You declined channel ${named(place.label)}, but a later decision to ${DECIDED_TO[replacedBy]} has replaced that.`
        : `You declined channel ${named(place.label)}, and it is recorded as closed.`,
      acknowledgmentSentences(found),
    );
    return done(text, {
      ...placeData(place),
      acknowledgment: acknowledgment.state,
    });
  },

  "decline-of-open-channel": ({ place, mayClose }: { place: Place; mayClose: boolean }) =>
    wrongCall(
      "channel-open",
      sentences(
        `Nothing changed: channel ${named(place.label)} is set to open, so there is no invitation to decline.`,
        mayClose ? "To leave it, use channel_close." : "This host isn't allowed to close it.",
      ),
      placeData(place),
    ),
};
