import type { Agent } from "../agent.js";
import type { Route } from "./route.js";

export const INBOX_ROUTES: Route<Agent>[] = [];
