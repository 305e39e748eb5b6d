import type { Levels } from "./level.js";

export type LifecycleTrace = never;

export const LIFECYCLE_LEVELS: Levels<LifecycleTrace> = {};
