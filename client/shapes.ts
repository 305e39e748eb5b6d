import type { z } from "zod";
import type { Audience, ContentBlock } from "../contract/events.js";
import type { Settings } from "../contract/settings.js";
import type { serverView, UsageTotals, toolList, turnStart } from "../contract/shapes.js";
import type { speechRequest } from "../contract/tool-inputs.js";
import type { TurnEnd, TurnUsage } from "../contract/turns.js";

export interface CallOptions {
  signal?: AbortSignal;
}

export interface AudienceOptions extends CallOptions {
  /** "reader" is for the watcher of tuned-out channels. */
  audience?: Audience;
}

export type Speech = z.input<typeof speechRequest>;

export interface InboxQuery {
  audience?: Audience;
  after?: string;
  consumer?: string;
  limit?: number;
  /** Seconds, up to 60. */
  wait?: number;
  until?: "wake";
}

export type TurnStart = z.input<typeof turnStart>;

export interface Turn {
  turnId: string;
  injections: {
    serverId: string;
    position: "system" | "beforeUser" | "afterUser";
    content: string | ContentBlock[];
  }[];
}

export type { TurnEnd };

export type InferenceReply =
  | {
      content: string;
      model?: string;
      finishReason?: "end_turn" | "max_tokens" | "stop_sequence";
      usage?: TurnUsage;
    }
  | { delta: string; index?: number }
  | { error: string };

export type SettingsView = Settings & { warnings: string[] };

export type Server = z.output<typeof serverView>;
export type Totals = UsageTotals;
export type Usage = Totals & { servers: (Totals & { serverId: string })[] };

export type ToolList = z.output<typeof toolList>;
