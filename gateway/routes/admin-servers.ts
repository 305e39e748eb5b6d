import { z } from "zod";
import { DESIRED_STATES } from "../../contract/channel-state.js";
import { serverPage } from "../../contract/operator-views.js";
import { outcomeSchema } from "../../contract/outcome.js";
import { outcomeOf } from "../../contract/wording.js";
import { listQuery, listServers } from "../fleet.js";
import { Problem, storeProblem } from "../http/problem.js";
import { SERVER_ORDERS, viewOf, type ServerOrder } from "../servers.js";
import { agentRoute, limit } from "./route.js";
import { serverView } from "../../contract/shapes.js";

const SUMMARIES: Record<ServerOrder, string> = {
  connect: "Connect a server. Does nothing while it is up.",
  disconnect: "Disconnect a server, also through restarts.",
  restart: "End a server's connection and make a new one.",
};

const orderRoute = (order: ServerOrder) =>
  agentRoute({
    method: "post",
    path: `/admin/servers/{serverId}/${order}`,
    summary: SUMMARIES[order],
    status: 202,
    answer: serverView,
    async handle({ servers }, { params: { serverId = "" } }) {
      const link = servers.get(serverId);
      const result = await servers.order(serverId, order);
      if (!link || !result)
        throw new Problem(503, "agent-unavailable", "The server is being added; nothing was done.");
      if (result.status !== "stored") throw storeProblem(result.status);
      return viewOf(link);
    },
  });

/** An agent's servers, for its operator. */
export const ADMIN_SERVER_ROUTES = [
  ...SERVER_ORDERS.map(orderRoute),
  agentRoute({
    method: "get",
    path: "/admin/agents/{agentId}/servers",
    summary: "One agent's servers, as /admin/servers gives them.",
    query: listQuery,
    answer: serverPage,
    handle: (agent, { query }) => listServers(agent, query),
  }),
  agentRoute({
    method: "get",
    path: "/admin/servers/{serverId}/channels",
    summary: "A server's channels, as channel_list gives them.",
    query: z.strictObject({
      query: z.string().optional(),
      state: z.enum(DESIRED_STATES).optional(),
      cursor: z.string().optional(),
      limit,
    }),
    answer: outcomeSchema,
    handle: async ({ channels, inbox }, { query, params: { serverId } }) =>
      outcomeOf(await channels.list({ ...query, serverId }, (channel) => inbox.missedIn(channel))),
  }),
];
