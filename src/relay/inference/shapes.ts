import { z } from "zod";

/** The params of a server's `inference/request`. */
export const inferenceParams = z.object({
  messages: z.array(z.looseObject({ role: z.string() })).min(1),
  featureSet: z.string().nullish(),
  conversationId: z.string().nullish(),
  stream: z.boolean().nullish(),
  preferences: z.record(z.string(), z.unknown()).nullish(),
});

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
