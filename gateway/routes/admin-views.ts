import { z } from "zod";
import { allInSlices } from "../../util/own-turn.js";
import { agentList, NEEDS, serverList } from "../../contract/operator-views.js";
import { listAgents, listQuery, serversOf } from "../fleet.js";
import { eventFrame, openEventStream } from "../http/event-stream.js";
import { askPeers } from "../replicas/ask-peers.js";
import { gatewayRoute } from "./route.js";

const PEER_WAIT_MS = 2000;
const MOST_UNREAD_TRACE_BYTES = 2 ** 20;

/** What the operator can see of the whole service. */
export const ADMIN_VIEW_ROUTES = [
  gatewayRoute({
    method: "get",
    path: "/admin/servers",
    summary: "Every server's reach, last error, stderr tail and drift.",
    answer: serverList,
    async handle(gateway, { request }) {
      const answers = await askPeers(gateway, gateway.cluster.peers, request, PEER_WAIT_MS);
      const theirs = answers.flatMap(({ body }) => serverList.safeParse(body).data?.servers ?? []);
      const ours = await allInSlices(gateway.clock, gateway.agents, serversOf);
      const views = new Map([...theirs, ...ours.flat()].map((view) => [view.id, view]));
      const ids = gateway.heldAgents.configs.flatMap(({ servers }) => servers.map(({ id }) => id));
      return {
        servers: ids.flatMap((id) => views.get(id) ?? []),
        unanswered: ids.filter((id) => !views.has(id)),
      };
    },
  }),
  gatewayRoute({
    method: "get",
    path: "/admin/agents",
    summary: "Agents' holders, modes, inbox lag and outbox depth.",
    query: listQuery.extend({
      agentId: z.string().optional().describe("That agent alone."),
      need: z.enum(NEEDS).optional(),
    }),
    answer: agentList,
    handle: async (gateway, { query }) => ({
      ...(await listAgents(gateway, query)),
      storeProblem: gateway.store.problem,
      troubles: gateway.troubles.list(),
    }),
  }),
  gatewayRoute({
    method: "get",
    path: "/admin/traces",
    summary: "This replica's traces as they happen. A reader that falls far behind misses some.",
    answer: "text/event-stream",
    handle({ telemetry, clock }, { response, signal }) {
      const stream = openEventStream(response, signal, clock);
      const stopListening = telemetry.listen((event) => {
        if (response.writableLength < MOST_UNREAD_TRACE_BYTES)
          stream.write(eventFrame(JSON.stringify(event)));
      });
      if (signal.aborted) stopListening();
      else signal.addEventListener("abort", stopListening);
    },
  }),
];
