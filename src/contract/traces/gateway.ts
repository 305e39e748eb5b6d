import type { Levels } from "./level.js";

export type GatewayTrace = never;

export const GATEWAY_LEVELS: Levels<GatewayTrace> = {};
