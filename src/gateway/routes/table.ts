import { ADMIN_AGENT_ROUTES } from "./admin-agent.js";
import { ADMIN_ORDER_ROUTES } from "./admin-orders.js";
import { ADMIN_VIEW_ROUTES } from "./admin-views.js";
import { HEALTH_ROUTES } from "./health.js";
import { INBOX_ROUTES } from "./inbox.js";
import { METRICS_ROUTES } from "./metrics.js";
import { PAGE_ROUTES } from "./pages.js";
import { RELAY_ROUTES } from "./relay.js";
import { SPEECH_ROUTES } from "./speech.js";
import { STATUS_ROUTES } from "./status.js";
import { TOOL_ROUTES } from "./tools.js";

/** Every route, by who may call it. */
export const ROUTES = {
  agent: [...TOOL_ROUTES, ...SPEECH_ROUTES, ...INBOX_ROUTES, ...RELAY_ROUTES, ...STATUS_ROUTES],
  open: [...HEALTH_ROUTES, ...PAGE_ROUTES],
  metrics: METRICS_ROUTES,
  operator: [...ADMIN_VIEW_ROUTES, ...ADMIN_ORDER_ROUTES],
  operatorOnAgent: ADMIN_AGENT_ROUTES,
};
