import { z } from "zod";
import { healthSchema } from "../../contract/operator-views.js";
import type { Gateway } from "../gateway.js";
import { healthOf, isReady } from "../health.js";
import { bearerOf } from "../http/guard.js";
import { Problem } from "../http/problem.js";
import { sendJsonText } from "../http/respond.js";
import { gatewayRoute, type Route } from "./route.js";

export const HEALTH_ROUTES: Route<Gateway | undefined>[] = [
  {
    method: "get",
    path: "/health",
    summary: "The whole service's health. 503 when the store can't take a write.",
    answer: healthSchema,
    async handle(gateway, { request, response }) {
      const withDetails = gateway && bearerOf(request, gateway.bearers)?.role === "operator";
      const health = await healthOf(gateway, { withDetails });
      const unavailable = health.status === "unavailable";
      if (unavailable) response.setHeader("Retry-After", "1");
      sendJsonText(response, unavailable ? 503 : 200, JSON.stringify(health));
    },
  },
  {
    method: "get",
    path: "/health/live",
    summary: "The process runs.",
    answer: z.object({ live: z.literal(true) }),
    handle: () => ({ live: true }),
  },
  {
    method: "get",
    path: "/health/ready",
    summary: "State is restored, and calls are served or forwarded.",
    answer: z.object({ ready: z.literal(true) }),
    handle(gateway) {
      if (isReady(gateway)) return { ready: true };
      throw new Problem(
        503,
        "not-ready",
        "The gateway is starting or stopping, or no agent is being served.",
      );
    },
  },
];

export const METRICS_ROUTES = [
  gatewayRoute({
    method: "get",
    path: "/metrics",
    summary: "This replica's metrics, for Prometheus.",
    answer: "text/plain",
    async handle(gateway, { response }) {
      // prom-client is slow to load, and many gateways are never scraped.
      const { scrape } = await import("../scrape.js");
      const { contentType, text } = await scrape(gateway);
      response.writeHead(200, { "Content-Type": contentType }).end(text);
    },
  }),
];
