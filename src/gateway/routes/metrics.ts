import type { Gateway } from "../gateway.js";
import type { Route } from "./route.js";

export const METRICS_ROUTES: Route<Gateway>[] = [];
