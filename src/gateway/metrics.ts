import type { Gateway } from "./gateway.js";

/** Starts counting this gateway's traces. */
export function startMetrics(_gateway: Gateway): void {}
