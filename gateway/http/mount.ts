import type { Express, NextFunction, Request, Response } from "express";
import { messageOf } from "../../util/json.js";
import { named } from "../../contract/wording/phrases.js";
import { StoreUnavailable } from "../../queue/agent-store.js";
import { UnreadableState } from "../../queue/restore.js";
import { TurnNotOpen } from "../../turns/turns.js";
import type { Gateway } from "../gateway.js";
import type { Route } from "../routes/route.js";
import { ROUTES } from "../routes/table.js";
import { ANY_TURN } from "../routes/turns.js";
import { dispatch } from "./dispatch.js";
import { runRoute } from "./run-route.js";
import { authenticate, checkSite, wrongToken, type Site } from "./guard.js";
import { Problem, sendProblem, storeProblem, badRequest } from "./problem.js";

const PARAMETER = /\{(\w+)\}/g;

const TURN_IN_PATH = /(?<=^\/v1\/turns\/)[\da-f-]{36}(?=\/)/;

type Handler = (request: Request, response: Response) => Promise<void>;

/**
 * Puts each route of the table behind the checks that its group asks for. Gives the server's listener, which
 * looks the busiest paths up in a map first: Express's router costs a tenth of a tool call.
 */
export function mountRoutes(app: Express, site: Site, current: () => Gateway | undefined) {
  const exact = new Map<string, { handler: Handler; method: string; params: Record<string, string> }>();
  const mount = <Subject>(
    routes: Route<Subject>[],
    serve: (route: Route<Subject>, request: Request, response: Response) => Promise<void>,
  ) => {
    for (const route of routes) {
      const handler: Handler = async (request, response) => {
        try {
          checkSite(request, site);
          await serve(route, request, response);
        } catch (error) {
          fail(error, request, response);
        }
      };
      app[route.method](route.path.replace(PARAMETER, ":$1"), handler);
      for (const params of route.usualParams ?? []) {
        const path = route.path.replace(PARAMETER, (_, name: string) => params[name] ?? "");
        exact.set(path, { handler, method: route.method.toUpperCase(), params });
      }
    }
  };

  const fail = (error: unknown, request: Request, response: Response) => {
    const problem = problemOf(error);
    if (problem.status === 500 || error instanceof UnreadableState) {
      current()?.trace({ type: "http:failed", path: request.path, error: messageOf(error) });
    }
    if (response.headersSent) response.destroy();
    else sendProblem(response, problem);
  };

  const admit = (request: Request, response: Response) => {
    const gateway = current();
    if (!gateway) throw new Problem(503, "starting", "The gateway is starting, so nothing was done.");
    if (gateway.phase === "stopping") response.setHeader("Connection", "close");
    return (request.admission = { gateway, bearer: authenticate(request, gateway.bearers) });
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
  app.use((error: unknown, request: Request, response: Response, _next: NextFunction) =>
    fail(error, request, response),
  );

  return (request: Request, response: Response): void => {
    const turnId = TURN_IN_PATH.exec(request.url)?.[0];
    const found = exact.get(turnId ? request.url.replace(turnId, ANY_TURN.turnId) : request.url);
    if (found?.method !== request.method) return void app(request, response);
    request.params = turnId ? { turnId } : found.params;
    void found.handler(request, response);
  };
}

function agentNamedIn({ params: { agentId, serverId } }: Request, { heldAgents }: Gateway): string {
  const agent =
    agentId === undefined
      ? heldAgents.configWithServer(String(serverId))
      : heldAgents.configOf(String(agentId));
  if (agent) return agent.id;
  const what = agentId === undefined ? "server" : "agent";
  throw new Problem(404, `unknown-${what}`, `There is no ${what} ${named(String(agentId ?? serverId))}.`);
}

function problemOf(error: unknown): Problem {
  if (error instanceof Problem) return error;
  if (error instanceof TurnNotOpen)
    return error.end === "unknown"
      ? new Problem(404, "unknown-turn", error.message)
      : new Problem(409, "turn-ended", error.message);
  if (error instanceof StoreUnavailable) return storeProblem("refused");
  if (error instanceof UnreadableState) {
    return new Problem(
      503,
      "state-unreadable",
      "A stored record can't be read. The gateway's log says which.",
      // It may be the record of this very post, or have been met halfway through several.
      "unknown",
    );
  }
  if (error instanceof URIError) return badRequest("The path isn't validly percent-encoded.");
  return new Problem(500, "internal", "The gateway failed. Its log says why.", "unknown");
}
