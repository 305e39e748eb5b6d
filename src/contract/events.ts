import { z } from "zod";

export const AUDIENCES = ["agent", "reader"] as const;
export type Audience = (typeof AUDIENCES)[number];

export const contentBlock = z.looseObject({ type: z.string() });
export type ContentBlock = z.infer<typeof contentBlock>;

const common = {
  id: z.string().describe("Opaque."),
  at: z.string(),
  wake: z.boolean(),
  audience: z.literal("reader").optional(),
};

const fromServer = { serverId: z.string(), tags: z.array(z.string()), content: z.array(contentBlock) };
const inChannel = { serverId: z.string(), channelId: z.string(), channelLabel: z.string() };

export const messageEvent = z.object({
  ...common,
  type: z.literal("message"),
  ...fromServer,
  ...inChannel,
  messageId: z.string().optional(),
  threadId: z.string().optional(),
  author: z.object({ id: z.string().optional(), name: z.string().optional() }).optional(),
  invitation: z.string().optional(),
  recovered: z.literal(true).optional(),
});

export const inboxEvent = z.discriminatedUnion("type", [
  messageEvent,
  z.object({ ...common, type: z.literal("event"), ...fromServer }),
  z.object({
    ...common,
    type: z.literal("notice"),
    code: z.string(),
    text: z.string(),
    serverId: z.string().optional(),
    channelId: z.string().optional(),
    data: z.record(z.string(), z.unknown()).optional(),
  }),
  z.object({
    ...common,
    type: z.literal("backlog"),
    ...inChannel,
    text: z.string(),
    messages: z.array(messageEvent),
  }),
  z.object({
    ...common,
    type: z.literal("inference-request"),
    serverId: z.string(),
    messages: z.array(z.looseObject({ role: z.string() })),
    conversationId: z.string().optional(),
    preferences: z.record(z.string(), z.unknown()).optional(),
  }),
]);

export type InboxEvent = z.infer<typeof inboxEvent>;

/** An event before the inbox gives it its id and time. */
export type EventDraft<Type extends InboxEvent["type"] = InboxEvent["type"]> = {
  [T in Type]: Omit<Extract<InboxEvent, { type: T }>, "id" | "at">;
}[Type];
