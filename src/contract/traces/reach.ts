import type { Reach } from "../reach.js";
import type { Levels } from "./level.js";

export type ReachTrace = { type: "server:reach"; serverId: string; reach: Reach; reason?: string };

export const REACH_LEVELS: Levels<ReachTrace> = { "server:reach": "info" };
