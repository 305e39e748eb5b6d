import { withoutNulls } from "../../util/json.js";
import type { ContentBlock } from "../../contract/events.js";
import { invalid, notSaved, type Finding } from "../../contract/wording.js";
import { named } from "../../contract/wording/phrases.js";
import { isWithin } from "../../oversight/confinement.js";
import { keyProblem } from "../../speech/keys.js";
import type { Draft } from "../../speech/records.js";
import { confinementOf } from "./confinement.js";
import { defineTool } from "./tool.js";

function contentProblem(content: ContentBlock[]): string | undefined {
  if (content.some(({ type, text }) => type === "text" && typeof text !== "string"))
    return "a text block in content needs its text";
  const blank = content.every(({ type, text }) => type === "text" && !/\S/.test(text as string));
  return blank ? "there are no words to post" : undefined;
}

const channelPublish = defineTool({
  name: "channel_publish",
  classes: ["comms"],
  description:
    "Post to a channel, or reply to an event in its channel and thread. It opens nothing. The answer says whether the words were posted, were not, or may have been.",
  annotations: { destructiveHint: false, openWorldHint: true },
  run({ speech }, input, { idempotencyKey, cancellation, turn, turnId, traceparent }) {
    const { content: given, channelId, serverId, replyTo, threadId, whenDown, expiresInSeconds } = input;
    const content =
      typeof given === "string"
        ? [{ type: "text", text: given }]
        : given.map((block) => ({ ...withoutNulls(block), type: block.type }));
    const problem = contentProblem(content) ?? keyProblem(input.requestId, idempotencyKey);
    if (problem) return invalid(problem);
    if (channelId === undefined && replyTo === undefined) return invalid("give channelId or replyTo");
    const sending = {
      requestId: input.requestId ?? idempotencyKey,
      ack: input.ack,
      whenDown,
      expiresInSeconds,
      cancellation,
      turnId,
      traceparent,
      said: turn?.said,
    };
    return speech.publish(content, { channelId, serverId, replyTo, threadId }, sending);
  },
});

const posts = defineTool({
  name: "posts",
  classes: ["comms"],
  description: "See what became of a post, list your posts, or cancel one that is still waiting.",
  annotations: { idempotentHint: true, openWorldHint: false },
  async run({ speech }, { action, requestId, state, limit }): Promise<Finding> {
    if (action === "list") return { kind: "post-list", posts: await speech.posts.list(state, limit) };
    if (requestId === undefined) return invalid(`${action} needs a requestId`);
    const unknown = invalid(`no post with requestId ${named(requestId)} is on record`);
    if (action === "status") {
      const view = await speech.posts.status(requestId);
      return view ? { kind: "post-status", view } : unknown;
    }
    const cancelled = await speech.posts.cancel(requestId, "agent");
    if (!cancelled) return unknown;
    return cancelled.stored ? { kind: "post-cancel", ...cancelled } : notSaved("unconfirmed");
  },
});

const drafts = defineTool({
  name: "drafts",
  classes: ["comms"],
  description:
    "Your words that weren't posted, or may not have been. List or read them, resend them word for word, or dismiss them.",
  annotations: { openWorldHint: true },
  async run(agent, { action, draftIds, channelId, serverId, limit, ...resending }, call): Promise<Finding> {
    const { speech, channels } = agent;
    if (action === "resend" && agent.denies("channel_publish"))
      return { kind: "tool-denied", tool: "channel_publish" };
    const turn = await confinementOf(agent, call);
    // A turn has what it said itself, and what was meant for its channel.
    const isShown = ({ words: { turnId, replyTo }, ended: { route } }: Draft) =>
      !turn ||
      turnId === call.turnId ||
      (replyTo !== undefined && replyTo === turn.replyTo) ||
      (!!route && isWithin(channels, turn, { ...route.place, threadId: route.threadId }));
    if (action === "list") return speech.drafts.list(limit, 0, isShown);
    if (!draftIds) return invalid(`${action} needs draftIds`);
    const ids = [...new Set(draftIds)];
    if (!speech.drafts.every(ids, isShown)) return { kind: "confined" };
    if (action !== "resend") return speech.drafts[action](ids);
    const to = channelId === undefined ? undefined : { channelId, serverId };
    return speech.drafts.resend(ids, { ...resending, to, cancellation: call.cancellation });
  },
});

const speakInChannel = defineTool({
  name: "speak_in_channel",
  classes: ["comms"],
  description: "Post to a tuned-out channel that you are watching.",
  annotations: { destructiveHint: false, openWorldHint: true },
  audiences: ["reader"],
  run({ speech }, { text, requestId, ...name }, { idempotencyKey, cancellation }) {
    const content = [{ type: "text", text }];
    const problem = contentProblem(content) ?? keyProblem(requestId, idempotencyKey);
    if (problem) return invalid(problem);
    return speech.speakAsReader(content, name, { requestId: requestId ?? idempotencyKey, cancellation });
  },
});

export const SPEECH_TOOLS = [channelPublish, posts, drafts, speakInChannel];
