// What the operator is shown, which the gateway, its commands and the console share.
import { z } from "zod";
import { contentBlock } from "./events.js";
import { impact } from "./manifest-change.js";
import { draftView, postView, SPEECH_LIMITS } from "./posts.js";
import { REACHES } from "./reach.js";
import { serverView } from "./shapes.js";
import { TOOL_CLASSES } from "./tool-classes.js";
import { troubleSchema } from "./troubles.js";

const reachChange = z.object({ reach: z.enum(REACHES), at: z.string() });
export type ReachChange = z.infer<typeof reachChange>;

const reachCounts = z.record(z.enum(REACHES), z.int());

export const agentReport = z.object({
  id: z.string(),
  quiesced: z.boolean(),
  servers: reachCounts,
  degraded: z.boolean(),
  troubles: z.array(troubleSchema).default([]),
  inboxLag: z.int(),
  outboxDepth: z.int(),
  heldPosts: z.int().default(0).describe("Posts that wait for a person's approval."),
  parkedWork: z.int().default(0),
  drafts: z.int().default(0),
});
export type AgentReport = z.infer<typeof agentReport>;

export const healthSchema = z.object({
  status: z.enum(["ok", "degraded", "unavailable"]),
  store: z.enum(["up", "down"]),
  mode: z.enum(["serving", "quiesced"]).describe("Quiesced when every agent is."),
  servers: reachCounts,
  quiescedAgents: z.int(),
  troubles: z.array(z.string()).optional().describe("The code of each kind of trouble that degrades it."),
  details: z.array(troubleSchema).optional().describe("Every trouble in full, for the operator's token."),
});
export type Health = z.infer<typeof healthSchema>;

/** `authorId` is absent for the messages that had none. `name` is the author's own choice. */
const turnedAway = z.object({
  authorId: z.string().optional(),
  name: z.string().optional(),
  count: z.int(),
  lastAt: z.string(),
});
export type TurnedAway = z.infer<typeof turnedAway>;

/** What the operator is shown of a server's side of MCPL. Another replica may be older, and leave all of it out. */
export const serverProtocolView = z
  .object({
    configuredUri: z.string().describe("An `mcpl://` address as it was written."),
    canonicalUri: z.string(),
    resolvedTransport: z.string(),
    featureSets: z.array(z.object({ name: z.string(), on: z.boolean() })).describe("The first 100."),
    manifestChange: z.object({ at: z.string(), impacts: z.array(impact) }).describe("The latest receipt."),
    observes: z.array(z.looseObject({})).describe("The rules of its `tools/observe`."),
    toolClasses: z
      .array(
        z.object({
          tool: z.string(),
          classes: z.array(z.enum(TOOL_CLASSES)),
          source: z.enum(["override", "server"]),
        }),
      )
      .describe("Unclassed tools are left out."),
  })
  .partial();

export const adminServerView = serverView.extend({
  ...serverProtocolView.shape,
  agentId: z.string(),
  disconnected: z.boolean().describe("Gone because the operator asked."),
  lastError: z.string().optional(),
  stderrTail: z.array(z.string()),
  drift: z.int().describe("Listed channels that differ from their decisions."),
  driftCause: z.string().optional().describe("Why one of them does, if a request for it failed."),
  history: z.array(reachChange),
  turnedAway: z
    .array(turnedAway)
    .default([])
    .describe("Authors whom `authors.allow` kept from the agent, the latest first."),
});

export const serverList = z.object({
  servers: z.array(adminServerView),
  unanswered: z.array(z.string()).describe("Servers that no replica answered for."),
});

const matchCount = z.int().describe("How many match, on all pages.");

export const serverPage = z.object({ servers: z.array(adminServerView), total: matchCount });

/** What an agent can need its operator for, the most pressing first. */
export const NEEDS = ["unserved", "degraded", "parked", "held", "quiesced"] as const;
export type Need = (typeof NEEDS)[number];

export const agentView = agentReport.partial().extend({
  id: z.string(),
  holder: z.string().optional().describe('"here", another replica\'s URL, or absent while nobody serves it.'),
  refusal: z.string().optional().describe("Why its state can't be restored."),
});

export const agentList = z.object({
  agents: z.array(agentView),
  total: matchCount.optional(),
  everyone: z.int().optional().describe("How many agents there are."),
  needs: z
    .record(z.enum(NEEDS), z.int())
    .optional()
    .describe("How many agents have each need, whatever `query` and `need` are."),
  storeProblem: z.string().optional(),
  troubles: z
    .array(troubleSchema)
    .default([])
    .describe("Those of the replica that answers, and of the store."),
});

const heldPost = z.object({
  requestId: z.string(),
  serverId: z.string(),
  channelId: z.string(),
  channelLabel: z.string(),
  threadId: z.string().optional(),
  replyTo: z.string().optional().describe("The event that it answers."),
  turnId: z.string().optional(),
  content: z.array(contentBlock).describe("All that would be posted."),
  acceptedAt: z.string(),
  expiresAt: z.string(),
});
export type HeldPost = z.infer<typeof heldPost>;

export const heldPosts = z.object({
  posts: z.array(heldPost),
  total: z.int(),
  cursor: z.string().optional().describe("For the next page, if there is one."),
});
export type HeldPosts = z.infer<typeof heldPosts>;

export const verdictRequest = z.strictObject({
  reason: z.string().max(SPEECH_LIMITS.reasonChars).optional().describe("Passed on to the agent."),
  acceptedAt: z.iso
    .datetime()
    .optional()
    .describe("As listed. With it, a later post under the same request id isn't decided by mistake."),
});

const whyStep = z.object({
  at: z.string(),
  step: z
    .string()
    .describe("Such as arrived, withheld, refused, woke, quiet, turn, turn-ended, or a post's state."),
  text: z.string(),
  serverId: z.string().optional(),
  channelId: z.string().optional(),
  eventId: z.string().optional(),
  turnId: z.string().optional(),
  requestId: z.string().optional(),
});
export type WhyStep = z.infer<typeof whyStep>;

export const whyAnswer = z.object({ steps: z.array(whyStep).describe("Oldest first.") });

export const conversationList = z.object({
  conversations: z
    .array(
      z.object({
        serverId: z.string(),
        channelId: z.string().optional().describe("Absent for a server's events that have no channel."),
        label: z.string().optional(),
        lastAt: z.string(),
      }),
    )
    .describe("One for each channel, with its threads. The latest first."),
  more: z.boolean().describe("Some are left out."),
});
export type ConversationList = z.infer<typeof conversationList>;

const timelineEntry = z.object({
  id: z.string(),
  at: z.string(),
  kind: z.enum(["message", "post", "turn", "notice"]),
  text: z.string().describe("A message's or a post's words, or a sentence about a turn."),
  truncated: z.literal(true).optional(),
  hidden: z.literal(true).optional().describe("It was deleted since, so its words are left out."),
  detail: z.string().optional().describe("Why a message woke or didn't, or why a post failed."),
  threadId: z.string().optional(),
  eventId: z.string().optional(),
  messageId: z.string().optional(),
  author: z.object({ id: z.string().optional(), name: z.string().optional() }).optional(),
  woke: z.boolean().optional(),
  change: z.string().optional().describe("The tag of an edit, a deletion or a reaction."),
  state: z.string().optional().describe("How a post ended; for a turn, `started` or how it ended."),
  requestId: z.string().optional(),
  replyTo: z.string().optional(),
  turnId: z.string().optional(),
});
export type TimelineEntry = z.infer<typeof timelineEntry>;

export const timeline = z.object({
  entries: z.array(timelineEntry).describe("Oldest first."),
  before: z.string().optional().describe("For the page before this one, if there may be one."),
  unfinished: z.array(postView).describe("With the newest page: the posts that haven't ended."),
});
export type Timeline = z.infer<typeof timeline>;

export const labelled = { channelLabel: z.string().optional() };

export const draftList = z.object({
  drafts: z.array(draftView.extend(labelled)).describe("The newest, oldest first."),
  total: z.int(),
});
