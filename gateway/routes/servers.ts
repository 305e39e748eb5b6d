import { z } from "zod";
import { within } from "../../util/clock.js";
import { outcomeSchema } from "../../contract/outcome.js";
import { checkpointView, inferenceReply, serverView, usageTotals } from "../../contract/shapes.js";
import { outcomeOf } from "../../contract/wording.js";
import { named } from "../../contract/wording/phrases.js";
import type { Agent } from "../agent.js";
import { Problem, storeProblem } from "../http/problem.js";
import { viewOf } from "../servers.js";
import { agentRoute } from "./route.js";

const FLUSH_MS = 2000;

function stateOf(agent: Agent, serverId = "") {
  const state = agent.relay.stateOf(serverId);
  if (!state) throw new Problem(404, "unknown-server", `This agent has no server ${named(serverId)}.`);
  return state;
}

/** An agent's servers: what they ask of its runtime, and their checkpoints, reach and usage. */
export const SERVER_ROUTES = [
  agentRoute({
    method: "post",
    path: "/v1/inference/{eventId}",
    summary: "Answer an inference-request event, or send a chunk of the answer.",
    body: inferenceReply,
    answer: outcomeSchema,
    async handle(agent, { params: { eventId = "" }, body }) {
      const finding = agent.relay.inference.answer(eventId, body);
      if (finding) return outcomeOf(finding);
      const event = await agent.inbox.event(eventId);
      if (event?.type !== "inference-request") {
        throw new Problem(404, "unknown-event", `No inference-request event has the id ${named(eventId)}.`);
      }
      return outcomeOf({ kind: "inference-over", serverId: event.serverId, end: "forgotten" });
    },
  }),
  agentRoute({
    method: "get",
    path: "/v1/servers/{id}/checkpoints",
    summary: "List a server's checkpoints, the most recently current first.",
    answer: z.object({ checkpoints: z.array(checkpointView) }),
    handle: (agent, { params }) => ({ checkpoints: stateOf(agent, params.id).checkpoints.list() }),
  }),
  agentRoute({
    method: "post",
    path: "/v1/servers/{id}/rollback",
    summary: "Ask a server to roll back to a checkpoint. Chat servers delete the posts made since.",
    body: z.strictObject({
      checkpoint: z.string().min(1),
      featureSet: z.string().min(1).optional().describe("Needed only when the checkpoint doesn't settle it."),
    }),
    answer: outcomeSchema,
    handle: async (agent, { params, body }) =>
      outcomeOf(await stateOf(agent, params.id).rollBack(body.checkpoint, body.featureSet)),
  }),
  agentRoute({
    method: "get",
    path: "/v1/servers",
    summary: "Each of the agent's servers, with its reach and grant.",
    answer: z.object({ servers: z.array(serverView) }),
    handle: ({ servers }) => ({ servers: servers.links.map(viewOf) }),
  }),
  agentRoute({
    method: "get",
    path: "/v1/usage",
    summary: "Durable totals, for the agent and for each server.",
    answer: usageTotals.extend({ servers: z.array(usageTotals.extend({ serverId: z.string() })) }),
    async handle({ context: { usage, store, clock } }) {
      // Counts wait for a commit to share, so the latest aren't shown until one is made.
      const barrier = store.mayAct ? await within(clock, FLUSH_MS, store.change("retry")) : undefined;
      if (barrier?.status !== "stored") throw storeProblem("refused");
      return usage.totals();
    },
  }),
];
