import { isObject } from "../contract/json.js";
import type { Obstacle } from "../contract/obstacle.js";
import type { Finding } from "../contract/wording.js";
import type { Acknowledgment } from "../contract/wording/decline.js";
import { hindrance } from "../reach/hindrance.js";
import type { Channel } from "./channel.js";
import { carryOut, record } from "./decide.js";

/** Answers an invitation. It stands once recorded, whatever becomes of its acknowledgment and its close. */
export async function decline(channel: Channel, messageId: string, value?: string): Promise<Finding> {
  const { server, serverId, id: channelId } = channel;
  const refusal = await channel.deciding(async (): Promise<Finding | undefined> => {
    const { desired, place } = channel;
    if (desired === "closed") return record(channel, channel.draft("closed", "decline"));
    if (desired === "tuned-out") return { kind: "channel-tuned-out", place };
    const mayClose =
      !server.hasLifecycle || (server.link.connection?.grant.has("channels.lifecycle") ?? true);
    return { kind: "decline-of-open-channel", place, mayClose };
  });
  if (refusal) return refusal;
  const [acknowledgment] = await Promise.all([
    value === undefined
      ? ({ state: "not-asked" } as const)
      : acknowledge(channel, messageId, "seen-not-opening", value),
    carryOut(channel, "close"),
  ]);
  server.context.trace({
    type: "channel:declined",
    serverId,
    channelId,
    messageId,
    acknowledgment: acknowledgment.state,
  });
  const { place, desired, listed } = channel;
  return {
    kind: "declined",
    place,
    acknowledgment,
    listed,
    replacedBy: desired === "closed" ? undefined : desired,
  };
}

/** Marks a message as seen on its channel, once. Only `true` is posted, and only `false` is not. */
export async function acknowledge(
  channel: Channel,
  messageId: string,
  intent: string,
  value?: string,
): Promise<Acknowledgment> {
  const { context, link } = channel.server;
  const { removedBy } = channel;
  const blocked = (): Obstacle | undefined =>
    removedBy ? { code: "channel-unlisted", removedBy } : hindrance(context, link, "channels.acknowledge");
  const reply = blocked()
    ? undefined
    : await link.connection?.request("channels/acknowledge", {
        channelId: channel.id,
        messageId,
        intent,
        value,
      });
  if (!reply || reply.kind === "not-sent") return { state: "not-posted", obstacle: blocked() };
  const receipt = reply.kind === "result" && isObject(reply.result) ? reply.result : {};
  if (receipt.acknowledged === true) return { state: "posted" };
  if (receipt.acknowledged !== false) return { state: "unknown" };
  const words = typeof receipt.reason === "string" ? receipt.reason : undefined;
  return { state: "not-posted", obstacle: { code: "server-refused", words } };
}
