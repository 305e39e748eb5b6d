import { z } from "zod";
import { parseJson } from "../../util/json.js";
import { agentReport, type AgentReport } from "../../contract/operator-views.js";
import type { Agent } from "../agent.js";

/** Of each heartbeat. More would keep an idle process busy, so in a larger fleet the agents take turns. */
const AGENTS_ASKED_AT_ONCE = { withPeers: 250, alone: 25 };

const replicaReport = z.object({
  url: z.string(),
  /** Each report with all the agents that it is true of, since most of a fleet's are alike. */
  agents: z.array(z.tuple([agentReport.omit({ id: true }), z.array(z.string())])),
  /** Those of its config, by the ids in their keys. */
  servers: z.array(z.string()),
  /** When it joined the store. Of two unrelated deployments, the later gives way. */
  sinceMs: z.number(),
});

/** What a replica tells the others, through the store. */
export interface ReplicaReport extends Omit<z.infer<typeof replicaReport>, "agents"> {
  agents: Map<string, Omit<AgentReport, "id">>;
}

export function readReport(text: string): ReplicaReport | undefined {
  const { data } = replicaReport.safeParse(parseJson(text));
  const agents = data?.agents.flatMap(([report, ids]) => ids.map((id) => [id, report] as const));
  return data && { ...data, agents: new Map(agents) };
}

/** This replica's report, which is written anew only when something in it has changed. */
export class OwnReport {
  /** Each agent's report as JSON. The one that was asked longest ago comes first. */
  readonly #ofAgents = new Map<string, string>();
  /** The agents that each report is true of. */
  readonly #alike = new Map<string, Set<string>>();
  readonly #due = new Set<string>();
  #last?: { text: string; servers: string[] };

  constructor(
    private readonly url: string,
    private readonly sinceMs: number,
    private readonly serving: Map<string, { agent: Agent }>,
  ) {}

  /** An agent that came or went doesn't wait for its turn. */
  askNext(agentId: string): void {
    this.#due.add(agentId);
  }

  text(servers: string[], isAlone = false): string {
    const count = AGENTS_ASKED_AT_ONCE[isAlone ? "alone" : "withPeers"];
    for (const id of this.#ofAgents.keys().take(count)) this.#due.add(id);
    for (const id of this.#due) this.#ask(id);
    this.#due.clear();
    if (this.#last?.servers === servers) return this.#last.text;
    const { url, sinceMs } = this;
    const agents = Array.from(this.#alike, ([report, ids]) => [JSON.parse(report), [...ids]]);
    this.#last = { text: JSON.stringify({ url, agents, servers, sinceMs }), servers };
    return this.#last.text;
  }

  #ask(id: string): void {
    const agent = this.serving.get(id)?.agent;
    const report = agent && JSON.stringify({ ...reportOn(agent), id: undefined });
    const earlier = this.#ofAgents.get(id);
    this.#ofAgents.delete(id);
    if (report) this.#ofAgents.set(id, report);
    if (report === earlier) return;
    this.#last = undefined;
    if (report) this.#alike.getOrInsert(report, new Set()).add(id);
    if (!earlier) return;
    const others = this.#alike.get(earlier);
    others?.delete(id);
    if (others?.size === 0) this.#alike.delete(earlier);
  }
}

export const noServers = (): AgentReport["servers"] => ({ up: 0, connecting: 0, down: 0, gone: 0 });

export function reportOn({ context, servers, channels, inbox, speech, turns }: Agent): AgentReport {
  const counts = noServers();
  const troubles = context.troubles.list();
  let degraded = troubles.some(({ level }) => level === "fail");
  const { quiesced } = context.mode;
  for (const { id, status } of servers.links) {
    counts[status.reach]++;
    degraded ||= status.reach !== "up" && !status.disconnected;
    degraded ||= !quiesced && channels.server(id)?.drift.lasting === true;
  }
  const { agentId: id } = context;
  return {
    id,
    quiesced,
    servers: counts,
    degraded,
    troubles,
    inboxLag: inbox.lag,
    outboxDepth: speech.outboxDepth,
    heldPosts: speech.heldCount,
    parkedWork: turns.parkedCount,
    drafts: speech.draftCount,
  };
}
