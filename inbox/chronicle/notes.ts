// What is kept of the things that leave no event in the inbox.
import { z } from "zod";
import { REFUSAL_REASONS } from "../../contract/events.js";
import { ENDED_STATES } from "../../contract/posts.js";

const where = {
  serverId: z.string().optional(),
  channelId: z.string().optional(),
  threadId: z.string().optional(),
};

/** A message that didn't reach the inbox. Its words aren't kept. */
const dropped = z.object({
  type: z.literal("dropped"),
  ...where,
  messageId: z.string(),
  authorId: z.string().optional(),
  reason: z.enum([...REFUSAL_REASONS, "closed", "author", "retracted"]),
});

/** A message whose media was stored for backscroll, and goes if the message is deleted. */
const backscrolled = z.object({ type: z.literal("backscrolled"), ...where, messageId: z.string() });

/** One end of a post. A post that is tried again, or gets a late receipt, has several. */
const post = z.object({
  type: z.literal("post"),
  ...where,
  label: z.string().optional(),
  requestId: z.string(),
  state: z.enum(ENDED_STATES),
  messageId: z.string().optional(),
  replyTo: z.string().optional(),
  turnId: z.string().optional(),
  text: z.string(),
  truncated: z.literal(true).optional(),
  /** What the agent was told, unless it was posted. */
  told: z.string().optional(),
  /** A person let it go out. */
  approved: z.literal(true).optional(),
  tookMs: z.number(),
  /** Of the call that made it. */
  traceparent: z.string().optional(),
});

const turn = z.object({
  type: z.literal("turn"),
  ...where,
  /** Absent for what happens to its work between turns. */
  turnId: z.string().optional(),
  workId: z.string(),
  attempt: z.int(),
  /** `started`, or how it ended. Between turns, `retried` or `dropped`. */
  phase: z.string(),
  /** At its end. */
  tookMs: z.number().optional(),
  /** Its work is parked now. */
  parked: z.literal(true).optional(),
});

export const noteSchema = z.discriminatedUnion("type", [dropped, backscrolled, post, turn]);

export type Note = z.infer<typeof noteSchema>;
export type DroppedNote = z.infer<typeof dropped>;
export type BackscrolledNote = z.infer<typeof backscrolled>;
export type PostNote = z.infer<typeof post>;
export type TurnNote = z.infer<typeof turn>;
