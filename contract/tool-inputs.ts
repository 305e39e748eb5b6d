import { z } from "zod";
import { DESIRED_STATES } from "./channel-state.js";
import { LIMITS } from "./limits.js";
import { postState, SPEECH_LIMITS } from "./posts.js";
import { agentSettings } from "./settings.js";
import { routing } from "./turns.js";

const YEAR_SECONDS = 366 * 86_400;
const readersWords = z.string().min(1).max(100_000);
const id = z.string().min(1);
const limit = z.int().min(1).max(LIMITS.pageSize).default(100);
const serverId = id.optional().describe("Needed only when two servers share the name.");
const channelId = id.describe("The channel's id or label.");
const requestId = id
  .optional()
  .describe("Your own key for this post. A call that repeats it within 24 hours never posts twice.");

/** A model may fill in with null what it doesn't use. */
const blockMember = (description: string) => z.string().nullish().describe(description);
const postedBlock = z.looseObject({
  type: z.string().describe("text, image, audio, resource or resource_link."),
  text: blockMember("For text: the words."),
  uri: blockMember("For media: its address, which may be one that this host gave."),
  data: blockMember("For media without a uri: its bytes in base64."),
  mimeType: blockMember("For media: its type, such as image/png."),
  name: blockMember("For media: its file name."),
});

const waitingTerms = {
  whenDown: z
    .enum(["refuse", "queue"])
    .optional()
    .describe('With "queue", the post waits for a server that is away, and a notice tells how it ended.'),
  expiresInSeconds: z
    .number()
    .positive()
    .max(SPEECH_LIMITS.longestExpirySeconds)
    .optional()
    .describe(
      `How long the post may wait; ${SPEECH_LIMITS.defaultExpirySeconds} by default, or a day if it needs approval.`,
    ),
};

/** The body of POST /v1/speech. */
export const speechRequest = z.strictObject({
  text: z.string(),
  replyTo: z.string().optional().describe("The id of the event it answers."),
  channelId: z.string().optional(),
  serverId: z.string().optional(),
  turnId: z.string().optional(),
  requestId: z.string().optional(),
  ack: z.string().optional().describe("An event id, acknowledged in the same write as the words."),
  routing,
  ...waitingTerms,
  whenDown: waitingTerms.whenDown.describe(
    'By default "queue" with an ack or in a handed-out turn, and otherwise "refuse".',
  ),
});

/** The arguments of the gateway's own tools. Before one is applied, nulls are dropped and numbers may come as strings. */
export const TOOL_INPUTS = {
  channel_list: z.strictObject({
    serverId: id.optional(),
    query: z.string().optional().describe("Part of a label or id."),
    state: z.enum(DESIRED_STATES).optional(),
    limit,
    cursor: z.string().optional().describe("From the previous page."),
  }),
  channel_open: z.strictObject({
    channelId,
    serverId,
    backscroll: z
      .int()
      .min(0)
      .max(LIMITS.backscrollMessages)
      .optional()
      .describe("How many earlier messages to fetch. Works on an open channel too."),
    beforeMessageId: id.optional().describe("Fetch the backscroll from before this message."),
  }),
  channel_close: z.strictObject({ channelId, serverId }),
  channel_decline: z.strictObject({
    channelId,
    serverId,
    messageId: id.describe("The message that invited you."),
    acknowledge: z
      .string()
      .min(1)
      .optional()
      .describe("A reaction, such as an emoji, to show that you saw it."),
  }),
  channel_publish: z.strictObject({
    content: z.union([z.string(), z.array(postedBlock)]).describe("Text, or content blocks."),
    channelId: channelId.optional(),
    serverId,
    replyTo: id
      .optional()
      .describe("The id (not the messageId) of the inbox event to answer, in place of channelId."),
    threadId: id.optional().describe("Only where the channel lets a thread be chosen."),
    ack: id
      .optional()
      .describe("An event's id: it and all before it are handled. Saved together with the post."),
    requestId,
    ...waitingTerms,
  }),
  posts: z.strictObject({
    action: z.enum(["status", "list", "cancel"]),
    requestId: id.optional().describe("For status and cancel."),
    state: postState.optional().describe("For list: only posts in this state."),
    limit,
  }),
  drafts: z.strictObject({
    action: z.enum(["list", "read", "resend", "dismiss"]),
    draftIds: z.array(id).min(1).max(LIMITS.pageSize).optional().describe("For all but list."),
    channelId: channelId.optional().describe("For resend: another channel than the draft's own."),
    serverId,
    confirmDuplicate: z.boolean().optional().describe("Resend a draft that may already have been posted."),
    ...waitingTerms,
    limit,
  }),
  speak_in_channel: z.strictObject({ channelId, serverId, text: z.string(), requestId }),
  inbox_read: z.strictObject({
    ackThrough: id.optional().describe("An event's id: it and all before it are handled."),
    limit,
    wait: z.number().min(0).max(25).default(0).describe("Seconds to wait if there is nothing yet."),
    until: z
      .literal("wake")
      .optional()
      .describe("Go on waiting while there is only talk that doesn't wake you."),
  }),
  resource_read: z.strictObject({
    uri: id.describe("An address that an answer gave."),
    offset: z.int().min(0).default(0).describe("From the previous page."),
  }),
  history: z.strictObject({
    channelId: channelId.optional().describe("The channel's id or label. By default, all that you may read."),
    serverId,
    threadId: id.optional(),
    query: z
      .string()
      .max(1000)
      .optional()
      .describe("Up to 20 words that must all be in its text or its author's name."),
    before: id.optional().describe("From the previous answer, or a message's id."),
    limit: z.int().min(1).max(LIMITS.pageSize).default(50),
  }),
  wake_rules: z.strictObject({ rules: agentSettings.shape.wake.optional() }),
  sleep: z.strictObject({ seconds: z.number().min(0).max(YEAR_SECONDS).describe("0 ends a sleep.") }),
  remind: z.strictObject({
    action: z.enum(["set", "list", "cancel"]).default("set"),
    note: z.string().min(1).max(LIMITS.reminderNoteChars).optional().describe("What you are told then."),
    at: z.iso
      .datetime({ offset: true })
      .optional()
      .describe("With its zone, as in 2030-01-31T09:00:00+01:00."),
    inSeconds: z.number().min(0).optional().describe("In place of at."),
    replyTo: id
      .optional()
      .describe(
        "The id of the inbox event that it is about; in a turn, by default the one you are answering.",
      ),
    reminderId: id.optional().describe("For cancel."),
    limit,
  }),
  tune_out: z.strictObject({
    channelId,
    serverId,
    mode: z.enum(["enter", "cancel", "check"]).default("enter"),
    durationSeconds: z.number().positive().max(YEAR_SECONDS).optional().describe("No time limit by default."),
    cadenceSeconds: z
      .number()
      .min(0.1)
      .max(YEAR_SECONDS)
      .optional()
      .describe("How often the channel's reader, if it has one, is woken for new messages. 1800 by default."),
    backlogCap: z
      .int()
      .min(0)
      .max(10_000)
      .optional()
      .describe("How many of the newest messages you get at the end. 200 by default."),
    maxWakes: z
      .int()
      .min(0)
      .max(1000)
      .optional()
      .describe("It ends when you are addressed there more often than this. 5 by default."),
  }),
  reader_summary: z.strictObject({
    channelId,
    serverId,
    text: readersWords,
    wake: z.boolean().default(false).describe("Wake the agent for it now."),
  }),
  cancel_tune_out: z.strictObject({
    channelId,
    serverId,
    text: readersWords.optional().describe("Why, for the agent."),
  }),
};

export type ToolName = keyof typeof TOOL_INPUTS;

export type ToolInput<Name extends ToolName> = z.output<(typeof TOOL_INPUTS)[Name]>;
