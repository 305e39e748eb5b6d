import type { Levels } from "./level.js";

export type RelayTrace = never;

export const RELAY_LEVELS: Levels<RelayTrace> = {};
