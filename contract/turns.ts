// The turn API's shapes, which the gateway and its client share.
import { z } from "zod";
import { contentBlock, inboxEvent } from "./events.js";
import { outcomeSchema } from "./outcome.js";

/** The header by which a tool call names its turn, over REST and MCP alike. */
export const TURN_HEADER = "Mcpl-Turn";

export const TURN_LIMITS = {
  /** Of one piece of work, before it is parked. */
  attempts: 5,
  /** Between the attempts at work that would be parked, were there room. */
  unparkedRetrySeconds: 900,
  defaultSilenceSeconds: 600,
  longestSilenceSeconds: 86_400,
  longestRetrySeconds: 7 * 86_400,
  /** Of a conversation's events that don't wake, how many are kept for its next turn. */
  quietEvents: 200,
  /** Of one turn's events as JSON. The waking one is always given. */
  eventChars: 4 << 20,
} as const;

const seconds = z.number().min(0);

export const routing = z
  .boolean()
  .optional()
  .describe("False makes >>target lines plain text. True lets them lead out of a private conversation too.");

export const turnModel = z
  .union([z.string(), z.record(z.string(), z.unknown())])
  .describe("Its id, or {id, vendor, contextWindow, capabilities}.");

export const nextTurnRequest = z.strictObject({
  wait: seconds.max(60).default(0).describe("Seconds to wait for work."),
  silenceSeconds: seconds
    .min(1)
    .max(TURN_LIMITS.longestSilenceSeconds)
    .default(TURN_LIMITS.defaultSilenceSeconds)
    .describe("The turn fails after this long without a call."),
  model: turnModel.optional(),
  routing,
  requestId: z
    .string()
    .min(1)
    .max(256)
    .optional()
    .describe("New for each turn wanted. If the answer is lost, a repeat with it gets the same turn."),
});
export type NextTurnRequest = z.input<typeof nextTurnRequest>;

export const conversation = z.object({
  id: z.string().describe("Opaque, and safe in a path. It stays the same through restarts and renames."),
  serverId: z.string().optional().describe("Absent for the gateway's own notices that concern no server."),
  channelId: z.string().optional(),
  threadId: z.string().optional(),
});
export type Conversation = z.infer<typeof conversation>;

const earlierCall = z.object({
  tool: z.string().describe("A tool's name, or `speech`."),
  arguments: z.record(z.string(), z.unknown()),
  result: z
    .union([outcomeSchema, z.string()])
    .describe("Its outcome, or a line in its place if that is withheld or was never known."),
  withheld: z.literal(true).optional(),
});
export type EarlierCall = z.infer<typeof earlierCall>;

export const injection = z.object({ serverId: z.string(), position: z.string(), content: z.unknown() });

/** One attempt at a piece of work, as its worker gets it. */
export const takenTurn = z.object({
  turnId: z.string(),
  workId: z.string().describe("The same in every attempt."),
  attempt: z.int().min(1),
  conversation,
  events: z.array(inboxEvent).describe("Oldest first. `completed` acknowledges exactly these."),
  omitted: z.int().describe("How many events that didn't wake were passed over since the last turn here."),
  replyTo: z.string().optional().describe("The event that the turn's speech answers."),
  prompt: z.array(contentBlock).describe("The events, for a model."),
  earlier: z.array(earlierCall).describe("What earlier attempts did."),
  injections: z.array(injection).describe("What servers' context hooks add."),
});
export type TakenTurn = z.infer<typeof takenTurn>;

/** `refused`: the model's provider refused. */
export const turnPhase = z.enum(["completed", "failed", "aborted", "refused"]);
export type TurnPhase = z.infer<typeof turnPhase>;

export const turnUsage = z.object({
  inputTokens: z.int().min(0).optional(),
  outputTokens: z.int().min(0).optional(),
});
export type TurnUsage = z.infer<typeof turnUsage>;

export const turnEnd = z.strictObject({
  phase: turnPhase,
  retryInSeconds: seconds
    .max(TURN_LIMITS.longestRetrySeconds)
    .optional()
    .describe("When to hand the work out again. By default, after a backoff from 1 s."),
  usage: turnUsage.optional(),
});
export type TurnEnd = z.infer<typeof turnEnd>;

export const turnEnded = z.object({ turnId: z.string(), phase: turnPhase });

export const workState = z.enum(["running", "waiting", "parked"]);
export type WorkState = z.infer<typeof workState>;

/** A piece of work, as the operator sees it. */
export const workView = z.object({
  workId: z.string(),
  state: workState,
  conversation,
  attempt: z.int().describe("How many turns it has had."),
  eventIds: z.array(z.string()),
  turnId: z.string().optional().describe("While it runs."),
  retryAt: z.string().optional().describe("While it waits after a turn."),
  lastEnd: z
    .enum([...turnPhase.options, "silent"])
    .optional()
    .describe("How its last turn ended."),
  earlier: z.array(earlierCall).describe("What its turns did, with withheld results in full."),
});
export type WorkView = z.infer<typeof workView>;
