import { z } from "zod";
import { ADMIN_ORDER_ROUTES } from "./admin-orders.js";
import { ADMIN_OVERSIGHT_ROUTES } from "./admin-oversight.js";
import { ADMIN_POST_ROUTES } from "./admin-posts.js";
import { ADMIN_SERVER_ROUTES } from "./admin-servers.js";
import { ADMIN_TURN_ROUTES } from "./admin-turns.js";
import { ADMIN_VIEW_ROUTES } from "./admin-views.js";
import { HEALTH_ROUTES, METRICS_ROUTES } from "./health.js";
import { INBOX_ROUTES } from "./inbox.js";
import { PAGE_ROUTES } from "./pages.js";
import type { Route } from "./route.js";
import { SERVER_ROUTES } from "./servers.js";
import { SPEECH_ROUTES } from "./speech.js";
import { TOOL_ROUTES } from "./tools.js";
import { TURN_ROUTES } from "./turns.js";

const ignoringQuery = <Subject>(route: Route<Subject>): Route<Subject> => ({ ...route, ignoresQuery: true });

let document: object | undefined;
const openApiRoute: Route<unknown> = {
  method: "get",
  path: "/openapi.json",
  summary: "This document.",
  answer: z.looseObject({ openapi: z.string() }),
  // Loaded on first use, since many gateways are never asked.
  handle: async (): Promise<object> => (document ??= (await import("../openapi.js")).openApiOf(ROUTES)),
};

/** Every route, by who may call it. */
export const ROUTES = {
  agent: [...TOOL_ROUTES, ...SPEECH_ROUTES, ...TURN_ROUTES, ...INBOX_ROUTES, ...SERVER_ROUTES],
  open: [...HEALTH_ROUTES, ...PAGE_ROUTES, openApiRoute].map(ignoringQuery),
  metrics: METRICS_ROUTES.map(ignoringQuery),
  operator: [...ADMIN_VIEW_ROUTES, ...ADMIN_ORDER_ROUTES],
  operatorOnAgent: [
    ...ADMIN_SERVER_ROUTES,
    ...ADMIN_POST_ROUTES,
    ...ADMIN_TURN_ROUTES,
    ...ADMIN_OVERSIGHT_ROUTES,
  ],
};
