import type { Agent } from "../agent.js";
import type { Route } from "./route.js";

export const RELAY_ROUTES: Route<Agent>[] = [];
