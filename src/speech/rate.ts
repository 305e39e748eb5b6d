import type { Stop } from "../contract/wording/post.js";
import type { Channel } from "../lifecycle/channel.js";

/** When each channel's latest posts were accepted, oldest first. */
const acceptedAtMs = new WeakMap<Channel, number[]>();

/** The brake on agents that answer each other for ever. Undefined while there is room for a post. */
export function rateStop(channel: Channel): Stop | undefined {
  const { link, context } = channel.server;
  const rate = link.settings.postRate;
  const oldestMs = rate && acceptedAtMs.get(channel)?.at(-rate.posts);
  if (!rate || oldestMs === undefined) return undefined;
  const waitMs = oldestMs + rate.seconds * 1000 - context.clock.monotonicMs();
  return waitMs > 0
    ? { code: "rate-limited", ...rate, retryAfterSeconds: Math.ceil(waitMs / 1000) }
    : undefined;
}

export function countTowardsRate(channel: Channel): void {
  const { link, context } = channel.server;
  const rate = link.settings.postRate;
  if (!rate) return;
  const times = acceptedAtMs.get(channel) ?? [];
  acceptedAtMs.set(channel, times);
  if (times.push(context.clock.monotonicMs()) > 2 * rate.posts) times.splice(0, rate.posts);
}
