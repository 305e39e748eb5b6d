import { z } from "zod";

export const POST_STATES = [
  "queued",
  "sending",
  "posted",
  "not-posted",
  "unconfirmed",
  "expired",
  "cancelled",
] as const;

export const postState = z.enum(POST_STATES);
export type PostState = z.infer<typeof postState>;

/** What became of a post, without its words. */
export const postView = z.object({
  requestId: z.string(),
  state: postState,
  serverId: z.string().optional().describe("Absent for words that had nowhere to go."),
  channelId: z.string().optional(),
  messageId: z.string().optional(),
  acceptedAt: z.string(),
  expiresAt: z.string().optional().describe("While it waits."),
  endedAt: z.string().optional(),
});

export type PostView = z.infer<typeof postView>;
