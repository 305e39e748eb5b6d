import type { Levels } from "./level.js";

export type InboxTrace = never;

export const INBOX_LEVELS: Levels<InboxTrace> = {};
