// The API's shapes for servers, tools, usage, checkpoints and inference, which the gateway and its client share.
import { z } from "zod";
import { REACHES } from "./reach.js";
import { routing, turnModel } from "./turns.js";

export const serverView = z.object({
  id: z.string(),
  reach: z.enum(REACHES),
  since: z.string(),
  grant: z.array(z.string()).describe("Empty unless the server is up."),
  nextAttemptAt: z.string().optional(),
});

export const checkpointView = z.object({
  featureSet: z.string().describe("Empty when the server didn't say which."),
  checkpoint: z.string(),
  parent: z.string().nullable(),
  at: z.string(),
  current: z.boolean(),
  hostManaged: z.boolean(),
});

const count = z.number().min(0).default(0);
export const usageTotals = z.object({
  messages: count,
  posts: count,
  toolCalls: count,
  inputTokens: count,
  outputTokens: count,
});
export type UsageTotals = z.infer<typeof usageTotals>;

const tokens = z.int().min(0).default(0);

/** What the runtime sends for an `inference-request` event. */
export const inferenceReply = z
  .strictObject({
    content: z.string().optional().describe("The whole answer, also after chunks. It ends the request."),
    model: z.string().optional(),
    finishReason: z.enum(["end_turn", "max_tokens", "stop_sequence"]).optional(),
    usage: z.object({ inputTokens: tokens, outputTokens: tokens }).optional(),
    delta: z.string().optional().describe("A chunk, for an event with `stream`."),
    index: z.int().min(0).optional().describe("The chunk's number, from 0. With it, a repeat is safe."),
    error: z.string().min(1).optional().describe("Why there will be no answer. It ends the request."),
  })
  .refine(
    ({ content, delta, error }) => [content, delta, error].filter((v) => v !== undefined).length === 1,
    {
      message: "give exactly one of content, delta and error",
    },
  );
export type InferenceReply = z.infer<typeof inferenceReply>;

export const toolList = z.object({
  instructions: z.string(),
  tools: z.array(
    z.looseObject({
      name: z.string(),
      description: z.string().optional(),
      inputSchema: z.looseObject({}),
      annotations: z.looseObject({}).optional(),
    }),
  ),
});

/** A turn that a runtime begins by itself. */
export const turnStart = z.strictObject({
  replyTo: z.string().optional().describe("The id of the event it answers."),
  routing,
  userMessage: z.string().optional(),
  model: turnModel.optional(),
});
