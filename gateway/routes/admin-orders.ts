import { z } from "zod";
import { messageOf } from "../../util/json.js";
import { Refusal } from "../../util/refusal.js";
import { named } from "../../contract/wording/phrases.js";
import { UnreadableState } from "../../queue/restore.js";
import type { Gateway } from "../gateway.js";
import { Problem, storeProblem } from "../http/problem.js";
import { askPeers } from "../replicas/ask-peers.js";
import { FORWARDED_HEADER } from "../replicas/forwarder.js";
import { gatewayRoute } from "./route.js";

// Quiesce waits for requests in flight, which end by their own timeouts.
const PEER_WAIT_MS = 120_000;

const modeAnswer = z.object({ mode: z.enum(["serving", "quiesced"]), agents: z.array(z.string()) });

function agentsNamed({ heldAgents }: Gateway, agent: string | undefined): Set<string> {
  const ids = new Set(heldAgents.configs.map(({ id }) => id));
  if (agent === undefined) return ids;
  if (ids.has(agent)) return new Set([agent]);
  throw new Problem(404, "unknown-agent", `There is no agent ${named(agent)}.`);
}

function reloadProblem(error: unknown): Problem {
  const detail = `The running config stays. ${messageOf(error)}`;
  if (error instanceof UnreadableState)
    return new Problem(503, error.passing ? "store-refused" : "state-unreadable", detail);
  if (error instanceof Refusal) return new Problem(400, "invalid-config", detail);
  return new Problem(503, "store-refused", `The running config stays: the store can't take a write.`);
}

const modeRoute = (path: string, mode: "serving" | "quiesced", summary: string) =>
  gatewayRoute({
    method: "post",
    path,
    summary,
    body: z.strictObject({ agent: z.string().optional().describe("All agents by default.") }),
    answer: modeAnswer,
    async handle(gateway, { request, body }) {
      const wanted = agentsNamed(gateway, body.agent);
      const here = gateway.agents.filter(({ context }) => wanted.has(context.agentId));
      const peers = here.length === wanted.size ? [] : gateway.cluster.peers;
      const [statuses, answers] = await Promise.all([
        Promise.all(here.map((agent) => agent.setQuiesced(mode === "quiesced"))),
        askPeers(gateway, peers, request, PEER_WAIT_MS, body),
      ]);
      if (answers.length === 0 && here.length > 0 && statuses.every((status) => status === "refused")) {
        throw storeProblem("refused");
      }
      const agents = [
        ...here.filter((_, index) => statuses[index] === "stored").map(({ context }) => context.agentId),
        ...answers.flatMap((answer) => modeAnswer.safeParse(answer.body).data?.agents ?? []),
      ];
      const missing = [...wanted.difference(new Set(agents))];
      if (missing.length === 0 || request.headers[FORWARDED_HEADER]) return { mode, agents };
      const detail = `Not confirmed for ${missing.map(named).join(", ")}. Repeating the call is safe.`;
      throw new Problem(503, "mode-unconfirmed", detail, "unknown");
    },
  });

/** What the operator can order of the whole service. */
export const ADMIN_ORDER_ROUTES = [
  modeRoute(
    "/admin/quiesce",
    "quiesced",
    "Record everything and do nothing. Answers once work in flight has ended.",
  ),
  modeRoute("/admin/resume", "serving", "End a quiesce."),
  gatewayRoute({
    method: "post",
    path: "/admin/reload",
    summary: "Have every replica read its config file again. A bad file keeps the running config.",
    answer: z.object({
      needsRestart: z.array(z.string()).describe("Changed settings that only a restart applies."),
      refusedAgents: z.array(z.string()).describe("Agents whose state can't be restored."),
      failedReplicas: z.array(z.string()),
    }),
    async handle(gateway, { request }) {
      const { heldAgents, cluster } = gateway;
      const needsRestart = await gateway.reload().catch((error: unknown) => {
        throw reloadProblem(error);
      });
      const answers = await askPeers(gateway, cluster.peers, request, PEER_WAIT_MS);
      return {
        needsRestart,
        refusedAgents: heldAgents.configs.map(({ id }) => id).filter((id) => heldAgents.refusalOf(id)),
        failedReplicas: answers.filter(({ ok }) => !ok).map(({ peer }) => peer.url),
      };
    },
  }),
];
