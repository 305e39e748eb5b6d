import type { Levels } from "./level.js";

export type QueueTrace = never;

export const QUEUE_LEVELS: Levels<QueueTrace> = {};
