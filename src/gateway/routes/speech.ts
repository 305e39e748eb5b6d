import type { Agent } from "../agent.js";
import type { Route } from "./route.js";

export const SPEECH_ROUTES: Route<Agent>[] = [];
