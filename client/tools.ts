import type { z } from "zod";
import type { Desired, Observed, Place } from "../contract/channel-state.js";
import type { InboxPage } from "../contract/events.js";
import type { Outcome } from "../contract/outcome.js";
import type { DraftView, PostView } from "../contract/posts.js";
import type { Reach } from "../contract/reach.js";
import type { TOOL_INPUTS, ToolName } from "../contract/tool-inputs.js";
import type { ResourcePage } from "../contract/wording/resources.js";
import { path, type Call } from "./connection.js";

export type { ToolName };
export type ToolArguments = { [Name in ToolName]: z.input<(typeof TOOL_INPUTS)[Name]> };

export interface ChannelRow extends Place {
  direction: string;
  desired: Desired;
  source: string;
  observed: Observed;
  listed: boolean;
  missed: number;
  reach: Reach;
}

export interface PostData {
  requestId: string;
  messageId: string;
  draftId: string;
}

export interface SpeechData extends PostData {
  parts: Outcome[];
  /** Whether its `ack` is stored. */
  acked: boolean;
}

interface ToolData {
  channel_list: { channels: ChannelRow[]; total: number; cursor: string };
  channel_open: { history: unknown[]; historyTruncated: boolean };
  channel_decline: { acknowledgment: "posted" | "not-posted" | "unknown" | "not-asked" };
  channel_publish: PostData & Pick<SpeechData, "acked">;
  speak_in_channel: PostData;
  posts: PostView & { posts: PostView[] };
  drafts: { drafts: DraftView[] };
  inbox_read: InboxPage;
  resource_read: ResourcePage;
}

/** Which fields `data` has depends on the code, so each is optional. */
export type OutcomeWith<Data> = Outcome & { data: Partial<Data & { retryAfterSeconds: number }> };
export type ToolOutcome<Name> = OutcomeWith<Name extends keyof ToolData ? ToolData[Name] : unknown>;

const KEYED = new Set<string>(["channel_publish", "speak_in_channel"] satisfies ToolName[]);
const IDEMPOTENT = new Set<string>([
  "channel_list",
  "channel_open",
  "channel_close",
  "history",
  "posts",
  "inbox_read",
  "resource_read",
  "wake_rules",
] satisfies ToolName[]);

/** Whether its `requestId` keeps a repeat from posting twice. */
export const isKeyed = (name: string) => KEYED.has(name);

/** Never a server's own tool, whatever that server says of it. */
function isRepeatable(name: string, { action, mode }: { action?: unknown; mode?: unknown }): boolean {
  if (name === "drafts") return action === "list" || action === "read";
  if (name === "tune_out") return mode === "check";
  if (name === "remind") return action === "list";
  return KEYED.has(name) || IDEMPOTENT.has(name);
}

export const toolCall = (name: string, body: object): Call => ({
  method: "POST",
  path: path`/v1/tools/${name}`,
  body,
  repeatable: isRepeatable(name, body),
  // Only a server's tool has this in its name.
  mayRunLong: name.includes("__"),
});
