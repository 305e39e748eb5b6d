import { z } from "zod";
import { conversationList, draftList, timeline, whyAnswer } from "../../contract/operator-views.js";
import { draftView } from "../../contract/posts.js";
import { outcomeSchema } from "../../contract/outcome.js";
import { outcomeOf } from "../../contract/wording.js";
import { counted } from "../../contract/wording/phrases.js";
import { listConversations, readTimeline, withLabel } from "../../oversight/conversations.js";
import { boundOf } from "../../oversight/history.js";
import { explain } from "../../oversight/why.js";
import { Problem, badRequest } from "../http/problem.js";
import { agentRoute, offset } from "./route.js";

const id = z.string().optional();
const limit = z.coerce.number().int().min(1).max(500).default(100);

/** What an agent heard and said, for its operator. */
export const ADMIN_OVERSIGHT_ROUTES = [
  agentRoute({
    method: "get",
    path: "/admin/agents/{agentId}/why",
    summary: "What became of one message, step by step.",
    query: z.strictObject({
      messageId: id.describe("The platform's id."),
      eventId: id.describe("In place of messageId."),
      serverId: id,
      channelId: id.describe("Channels can share message ids."),
    }),
    answer: whyAnswer,
    async handle(agent, { query }) {
      if ((query.messageId === undefined) === (query.eventId === undefined))
        throw badRequest("In the query, give either messageId or eventId.");
      const steps = await explain(agent, query);
      if (steps.length > 0) return { steps };
      const kept = counted(agent.inbox.settings.current.retentionDays, "day");
      throw new Problem(
        404,
        "unknown-message",
        `Nothing is on record under this id. Its server may never have sent it, as from a closed channel, or it is older than ${kept}.`,
      );
    },
  }),
  agentRoute({
    method: "get",
    path: "/admin/agents/{agentId}/conversations",
    summary: "The channels in which an agent has heard or said anything, the latest first.",
    query: z.strictObject({ limit }),
    answer: conversationList,
    handle: (agent, { query }) => listConversations(agent, query.limit),
  }),
  agentRoute({
    method: "get",
    path: "/admin/agents/{agentId}/timeline",
    summary: "One channel's messages, turns and posts, in order.",
    query: z.strictObject({ serverId: z.string(), channelId: id, threadId: id, before: id, limit }),
    answer: timeline,
    handle(agent, { query }) {
      const below = boundOf(query.before);
      if (below === undefined) throw badRequest("In the query, before isn't one of ours.");
      return readTimeline(agent, query, below, query.before === undefined);
    },
  }),
  agentRoute({
    method: "get",
    path: "/admin/agents/{agentId}/drafts",
    summary: "An agent's words that weren't posted, or may not have been.",
    query: z.strictObject({ offset, limit }),
    answer: draftList,
    handle({ speech, channels }, { query }) {
      const { drafts, total } = speech.drafts.list(query.limit, query.offset);
      return { drafts: drafts.map((draft) => withLabel(channels, draft)), total };
    },
  }),
  agentRoute({
    method: "get",
    path: "/admin/agents/{agentId}/drafts/{draftId}",
    summary: "One draft, with all its words.",
    answer: draftView,
    async handle({ speech }, { params: { draftId = "" } }) {
      const found = await speech.drafts.read([draftId]);
      if (found.kind !== "draft-list")
        throw new Problem(404, "unknown-draft", "There is no draft with this id.");
      return found.drafts[0];
    },
  }),
  agentRoute({
    method: "delete",
    path: "/admin/agents/{agentId}/drafts/{draftId}",
    summary: "Dismiss a draft.",
    answer: outcomeSchema,
    handle: async ({ speech }, { params: { draftId = "" } }) =>
      outcomeOf(await speech.drafts.dismiss([draftId])),
  }),
];
