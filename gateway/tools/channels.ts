import type { Finding } from "../../contract/wording.js";
import { isPinnedOpen } from "../../inbox/attention/rule-calls.js";
import { Channel } from "../../lifecycle/channel.js";
import { decide } from "../../lifecycle/decide.js";
import { decline } from "../../lifecycle/decline.js";
import type { ChannelName } from "../../lifecycle/lookup.js";
import { isWithin } from "../../oversight/confinement.js";
import type { Agent } from "../agent.js";
import { confinementOf } from "./confinement.js";
import { defineTool } from "./tool.js";

/** Acts on the channel that `name` names, or says why it names none. */
export async function onChannel(
  agent: Agent,
  name: ChannelName,
  act: (channel: Channel) => Finding | Promise<Finding>,
) {
  const found = await agent.channels.find(name);
  return found instanceof Channel ? act(found) : found;
}

const channelList = defineTool({
  name: "channel_list",
  classes: ["comms"],
  description:
    "List your channels: what you decided for each, what its server last confirmed, and what you missed.",
  annotations: { readOnlyHint: true },
  run: ({ channels, inbox }, query) => channels.list(query, (channel) => inbox.missedIn(channel)),
});

const channelOpen = defineTool({
  name: "channel_open",
  classes: ["comms"],
  description:
    "Open a channel, so that all its messages reach your inbox. The decision lasts until you change it, and is carried out later if the server is away.",
  annotations: { destructiveHint: false, idempotentHint: true },
  async run(agent, { backscroll: limit, beforeMessageId, ...name }, call) {
    const { channels, inbox } = agent;
    const channel = await channels.find(name);
    if (!(channel instanceof Channel)) return channel;
    const turn = limit ? await confinementOf(agent, call) : undefined;
    if (turn && !isWithin(channels, turn, channel.place)) return { kind: "confined" };
    const finding = await decide(channel, "open", limit ? { limit, beforeMessageId } : undefined);
    if (finding.kind !== "decision-holds" || finding.backscroll?.kind !== "fetched") return finding;
    const shown = await inbox.presentHistory(channel, finding.backscroll.messages);
    const messages = shown.messages.filter(
      (message) => !turn || isWithin(channels, turn, { ...message, ...channel.place }),
    );
    return { ...finding, backscroll: { ...finding.backscroll, ...shown, messages } };
  },
});

const channelClose = defineTool({
  name: "channel_close",
  classes: ["comms"],
  description:
    "Close a channel. Only messages that address you will still arrive, and you can still post there.",
  annotations: { destructiveHint: false, idempotentHint: true },
  run: (agent, name) =>
    onChannel(agent, name, (channel) =>
      channel.desired !== "closed" && isPinnedOpen(agent.inbox.settings, channel)
        ? { kind: "pinned-open", place: channel.place }
        : decide(channel, "closed"),
    ),
});

const channelDecline = defineTool({
  name: "channel_decline",
  classes: ["comms"],
  description:
    "Turn down an invitation: you were addressed in a closed channel and choose to keep it closed.",
  annotations: { destructiveHint: false },
  run: (agent, { messageId, acknowledge, ...name }) =>
    onChannel(agent, name, (channel) => decline(channel, messageId, acknowledge)),
});

export const CHANNEL_TOOLS = [channelList, channelOpen, channelClose, channelDecline];
