// The operator's lists of agents and servers, filtered and paged, since there can be thousands.
import { z } from "zod";
import { allInSlices } from "../util/own-turn.js";
import { NEEDS, type adminServerView, type agentView, type Need } from "../contract/operator-views.js";
import { named } from "../contract/wording/phrases.js";
import type { ServerChannels } from "../lifecycle/channel.js";
import { failureOf } from "../lifecycle/listing.js";
import type { ManagedLink } from "../reach/managed-link.js";
import type { Agent } from "./agent.js";
import type { Gateway } from "./gateway.js";
import { reportFor } from "./health.js";
import { protocolViewOf, viewOf } from "./servers.js";

export const listQuery = z.strictObject({
  query: z
    .string()
    .toLowerCase()
    .default("")
    .describe("Part of an id. An agent matches by its servers' too."),
  offset: z.coerce.number().int().min(0).default(0),
  limit: z.coerce
    .number()
    .int()
    .min(1)
    .optional()
    .describe("All by default, in the config's order. If more match, those that need attention come first."),
});
type ListQuery = z.infer<typeof listQuery>;

const matches = ({ id }: { id: string }, query: string) => id.toLowerCase().includes(query);

/** The lowest rank comes first. A list that fits on one page keeps its order, so that its rows stay in place. */
function pageOf<T>(items: T[], rankOf: (item: T) => number, { offset, limit = Infinity }: ListQuery): T[] {
  const ranks = Map.groupBy(items, items.length > limit ? rankOf : () => 0);
  return [...ranks]
    .sort(([a], [b]) => a - b)
    .flatMap(([, alike]) => alike)
    .slice(offset, offset + limit);
}

type AgentView = z.infer<typeof agentView>;

const HAS_NEED: Record<Need, (agent: AgentView) => unknown> = {
  unserved: ({ holder }) => !holder,
  degraded: ({ degraded }) => degraded,
  parked: ({ parkedWork }) => parkedWork,
  held: ({ heldPosts }) => heldPosts,
  quiesced: ({ quiesced }) => quiesced,
};

function rankOfAgent(agent: AgentView): number {
  const rank = NEEDS.findIndex((need) => HAS_NEED[need](agent));
  return rank === -1 ? NEEDS.length : rank;
}

export async function listAgents(gateway: Gateway, asked: ListQuery & { agentId?: string; need?: Need }) {
  const { heldAgents, cluster, clock } = gateway;
  const { configs } = heldAgents;
  const { agentId, need, query } = asked;
  const needs = { unserved: 0, degraded: 0, parked: 0, held: 0, quiesced: 0 };
  const found: AgentView[] = [];
  const wanted = agentId === undefined ? configs : [heldAgents.configOf(agentId) ?? []].flat();
  await allInSlices(clock, wanted, (config) => {
    const { id } = config;
    const holder = heldAgents.serving.has(id) ? "here" : cluster.holderOf(id)?.url;
    const agent = {
      id,
      ...reportFor(gateway, id),
      holder,
      refusal: holder ? undefined : heldAgents.refusalOf(id),
    };
    for (const kind of NEEDS) if (HAS_NEED[kind](agent)) needs[kind]++;
    const isNamed = matches(config, query) || config.servers.some((server) => matches(server, query));
    if (isNamed && (!need || HAS_NEED[need](agent))) found.push(agent);
  });
  return {
    agents: pageOf(found, rankOfAgent, asked),
    total: found.length,
    everyone: configs.length,
    needs,
  };
}

function driftCauseOf(server: ServerChannels | undefined): string | undefined {
  const channel = server?.adriftSinceMs.keys().find(failureOf);
  return channel && `${named(channel.label)}: ${failureOf(channel)}`;
}

function serverViewOf(
  { servers, channels, inbox, relay, context }: Agent,
  link: ManagedLink,
): z.infer<typeof adminServerView> {
  const server = channels.server(link.id);
  return {
    ...viewOf(link),
    ...protocolViewOf(link, relay),
    agentId: context.agentId,
    disconnected: link.status.disconnected,
    lastError: link.status.lastError,
    stderrTail: link.stderrTail,
    drift: server?.drift.channels ?? 0,
    driftCause: driftCauseOf(server),
    history: servers.historyOf(link.id),
    turnedAway: inbox.turnedAway(link.id),
  };
}

export const serversOf = (agent: Agent) => agent.servers.links.map((link) => serverViewOf(agent, link));

export function listServers(agent: Agent, asked: ListQuery) {
  const rankOf = ({ id, status }: ManagedLink) => {
    if (status.reach !== "up") return status.disconnected ? 2 : 0;
    return agent.channels.server(id)?.drift.channels ? 1 : 3;
  };
  const found = agent.servers.links.filter((link) => matches(link, asked.query));
  return {
    servers: pageOf(found, rankOf, asked).map((link) => serverViewOf(agent, link)),
    total: found.length,
  };
}
