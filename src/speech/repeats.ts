import { outcomeOf, type Finding } from "../contract/wording.js";
import type { Submission } from "./admission.js";
import { isRoute } from "./destinations.js";
import { outcomesOf, type Answer, type Known } from "./endings.js";
import { Post } from "./post.js";
import { hasFailed, type Failed } from "./records.js";

/** Whether a submission is the words and the channel that its id already stands for. */
export function isRepeat({ identity, route }: Submission, known: Known): boolean {
  const first = known instanceof Post ? known.record : known;
  if (first.identity.print !== identity.print) return false;
  if (first.identity.aim === identity.aim || !first.route) return true;
  // Such as the speech of a turn that we no longer know.
  if (!isRoute(route)) return route.kind === "no-destination";
  return (
    route.place.serverId === first.route.place.serverId &&
    route.place.channelId === first.route.place.channelId &&
    route.threadId === first.route.threadId
  );
}

/** Only words that certainly weren't posted, and weren't given up, are tried again by a repeat. */
export const isRetried = (known: Known): known is Failed =>
  !(known instanceof Post) && hasFailed(known) && known.ending.state === "not-posted";

/** A repeat that has lost its way goes where the first try was meant to. */
export function retryOf(submission: Submission, earlier: Failed): Submission {
  const { route } = submission;
  const lost = !isRoute(route) && route.kind === "no-destination";
  return { ...submission, earlier, route: lost ? (earlier.route ?? route) : route };
}

export async function keyReused(requestId: string, originals: Answer[]): Promise<Finding> {
  const parts = await outcomesOf(originals);
  const [first] = parts;
  const original = first && parts.length === 1 ? first : outcomeOf({ kind: "post-parts", parts, requestId });
  return { kind: "key-reused", requestId, original };
}
