import type { Express, NextFunction, Request, Response } from "express";
import { messageOf } from "../../contract/json.js";
import { named } from "../../contract/wording/phrases.js";
import { StoreUnavailable } from "../../queue/agent-store.js";
import { UnreadableState } from "../../queue/restore.js";
import type { Gateway } from "../gateway.js";
import type { Route } from "../routes/route.js";
import { ROUTES } from "../routes/table.js";
import { dispatch } from "./dispatch.js";
import { runRoute } from "./exchange.js";
import { authenticate, checkSite, wrongToken, type Site } from "./guard.js";
import { Problem, sendProblem, storeProblem } from "./problem.js";

/** Puts each route of the table behind the checks that its group asks for. */
export function mountRoutes(app: Express, site: Site, current: () => Gateway | undefined): void {
  const mount = <Subject>(
    routes: Route<Subject>[],
    serve: (route: Route<Subject>, request: Request, response: Response) => Promise<void>,
  ) => {
    for (const route of routes) {
      app[route.method](route.path.replace(/\{(\w+)\}/g, ":$1"), (request, response) => {
        checkSite(request, site);
        return serve(route, request, response);
      });
    }
  };

  const admit = (request: Request, response: Response) => {
    const gateway = current();
    if (!gateway) throw new Problem(503, "starting", "The gateway is starting, so nothing was done.");
    if (gateway.phase === "stopping") response.setHeader("Connection", "close");
    return { gateway, bearer: authenticate(request, gateway.bearers) };
  };
  const admitOperator = (request: Request, response: Response) => {
    const { gateway, bearer } = admit(request, response);
    if (bearer.role !== "operator") throw wrongToken("the operator's");
    return gateway;
  };

  // Express tries routes in order, and these are the busy ones.
  mount(ROUTES.agent, (route, request, response) => {
    const { gateway, bearer } = admit(request, response);
    if (bearer.role !== "agent") throw wrongToken("an agent's");
    return dispatch(gateway, bearer.agentId, route, request, response);
  });
  mount(ROUTES.open, (route, request, response) => runRoute(route, current(), request, response));
  mount(ROUTES.metrics, (route, request, response) => {
    const { gateway, bearer } = admit(request, response);
    if (bearer.role === "agent") throw wrongToken("the operator's or the metrics");
    return runRoute(route, gateway, request, response);
  });
  mount(ROUTES.operator, (route, request, response) =>
    runRoute(route, admitOperator(request, response), request, response),
  );
  mount(ROUTES.operatorOnAgent, (route, request, response) => {
    const gateway = admitOperator(request, response);
    return dispatch(gateway, agentNamedIn(request, gateway), route, request, response);
  });

  app.use((request: Request) => {
    checkSite(request, site);
    throw new Problem(
      404,
      "not-found",
      `There is no route ${request.method} ${named(request.path)}. See /openapi.json.`,
    );
  });
  app.use((error: unknown, request: Request, response: Response, _next: NextFunction) => {
    const problem = problemOf(error);
    if (problem.status === 500 || error instanceof UnreadableState) {
      current()?.trace({ type: "http:failed", path: request.path, error: messageOf(error) });
    }
    if (response.headersSent) response.destroy();
    else sendProblem(response, problem);
  });
}

function agentNamedIn({ params: { agentId, serverId } }: Request, { holdings }: Gateway): string {
  const agent = holdings.configs.find(
    ({ id, servers }) => id === agentId || servers.some(({ id }) => id === serverId),
  );
  if (agent) return agent.id;
  const what = agentId === undefined ? "server" : "agent";
  throw new Problem(404, `unknown-${what}`, `There is no ${what} ${named(String(agentId ?? serverId))}.`);
}

function problemOf(error: unknown): Problem {
  if (error instanceof Problem) return error;
  if (error instanceof StoreUnavailable) return storeProblem("refused");
  if (error instanceof UnreadableState) {
    return new Problem(
      503,
      "state-unreadable",
      "A stored record can't be read. The gateway's log says which.",
    );
  }
  if (error instanceof URIError)
    return new Problem(400, "invalid-request", "The path isn't validly percent-encoded.");
  return new Problem(500, "internal", "The gateway failed. Its log says why.", "unknown");
}
