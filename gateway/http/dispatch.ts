import type { Request, Response } from "express";
import { sleep } from "../../util/clock.js";
import type { Agent } from "../agent.js";
import type { Gateway } from "../gateway.js";
import { FORWARDED_HEADER } from "../replicas/forwarder.js";
import type { Route } from "../routes/route.js";
import { runRoute } from "./run-route.js";
import { Problem, storeProblem } from "./problem.js";

// Long enough to ride out an orderly handover.
const HOLDER_WAIT_MS = 2000;
const HOLDER_POLL_MS = 50;
const RENEWAL_WAIT_MS = 200;

/** Runs an agent's route here, or passes the call to the replica that holds the agent. */
export async function dispatch(
  gateway: Gateway,
  agentId: string,
  route: Route<Agent>,
  request: Request,
  response: Response,
): Promise<void> {
  const { heldAgents, cluster, clock } = gateway;
  const { spans } = gateway.telemetry;
  // The console asks all the time.
  const startSpan =
    spans && !route.path.startsWith("/admin/")
      ? spans.startCall.bind(spans, agentId, route.path, request, response)
      : undefined;
  for (let waitedMs = 0; waitedMs <= HOLDER_WAIT_MS; waitedMs += HOLDER_POLL_MS) {
    const holding = heldAgents.serving.get(agentId);
    if (holding?.agent.context.store.mayBeOutdated) {
      // If the store is there, the next renewal tells whose the agent is.
      if (waitedMs < RENEWAL_WAIT_MS) {
        await sleep(clock, HOLDER_POLL_MS);
        continue;
      }
      if (!route.runsTools) throw storeProblem("refused");
    }
    if (holding) {
      holding.enter();
      try {
        return await runRoute(route, holding.agent, request, response, holding.agent, startSpan);
      } finally {
        holding.leave();
      }
    }
    const holder = cluster.holderOf(agentId);
    if (holder && !request.headers[FORWARDED_HEADER])
      return cluster.forwarder.forward(holder, request, response);
    if (holder || gateway.phase === "stopping") break;
    if (heldAgents.refusalOf(agentId)) {
      throw new Problem(
        503,
        "state-unreadable",
        "This agent's stored state can't be restored. The gateway's log says why.",
      );
    }
    await sleep(clock, HOLDER_POLL_MS);
  }
  throw new Problem(
    503,
    "agent-unavailable",
    "No replica is serving this agent at the moment, so nothing was done.",
  );
}
