import type { History } from "../history.js";
import { checkDecisions } from "./decisions.js";
import { checkInbound } from "./inbound.js";
import { checkPosts } from "./posts.js";

/** Judges a round that has ended, and leaves in each channel what the next round starts from. */
export function check(history: History) {
  checkPosts(history);
  const undelivered = checkInbound(history);
  for (const channel of history.channels) {
    const counted = undelivered.filter((message) => message.channel === channel);
    channel.possible = checkDecisions(history, channel, counted);
  }
  return history.violations;
}
