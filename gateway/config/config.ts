import type { z } from "zod";
import type { SettingsPatch } from "../../contract/settings.js";
import type { RunSettings } from "../../client/acp/settings.js";
import type { ServerSettings } from "../../reach/settings.js";
import type { webhook } from "./schema.js";

export type WebhookConfig = z.output<typeof webhook>;

export interface AgentConfig {
  id: string;
  /** Its earlier id, whose stored state it takes over. */
  renamedFrom?: string;
  /** Undefined when the file gives none: one is then generated and kept. */
  tokens?: string[];
  servers: ServerSettings[];
  webhook?: WebhookConfig;
  /** A program that works its turns. */
  run?: RunSettings;
  /** Globs over the names of all its tools. */
  deniedTools?: string[];
  /** What `history` reads during a turn. By default, that turn's channel. */
  historyInTurns?: "channel" | "all";
  settings: SettingsPatch;
}

export interface Config {
  agents: AgentConfig[];
  /** Left out of `agents`, but their stored state still has an owner. */
  disabledServerIds: string[];
  /** Undefined when the file gives none: one is then generated and kept. */
  operatorTokens?: string[];
  metricsTokens: string[];
  durability: "strict" | "relaxed";
  leaseMs: number;
}
