import { collectDefaultMetrics, Registry, type Metric } from "prom-client";
import { REACHES } from "../contract/reach.js";
import { TRACE_LEVELS, type TraceEvent } from "../contract/traces.js";
import type { Agent } from "./agent.js";
import type { Gateway } from "./gateway.js";
import { isStoreUp } from "./health.js";
import { LATENCY_BOUNDS_MS, startMetrics, type CallCounts, type Tally } from "./metrics.js";
import { nextTurn, type Clock } from "../util/clock.js";
import { allInSlices } from "../util/own-turn.js";
import { PACKAGE } from "../util/package.js";

type Labels = Record<string, string | number>;
interface Sample {
  labels: Labels;
  value: number;
  metricName?: string;
}

/** A fleet has very many samples, so they are given as an iterator, and each is made when its turn comes. */
interface Family {
  name: string;
  help: string;
  type: string;
  samples: Iterable<Sample>;
}

const SAMPLES_PER_SLICE = 500;
const HELP_AND_TYPE = /^[^\n]*\n[^\n]*/;
const LATENCY = "mcpl_call_duration_seconds";
const TRACE_TYPES = Object.keys(TRACE_LEVELS) as TraceEvent["type"][];

const processMetrics = new Registry();
collectDefaultMetrics({ register: processMetrics });
// Gauges with a counter's name, which promtool rejects. Each is the sum of a gauge that stays.
for (const what of ["handles", "requests", "resources"]) {
  processMetrics.removeSingleMetric(`nodejs_active_${what}_total`);
}

const family =
  (type: string) =>
  (name: string, help: string, samples: Iterable<Sample>): Family => ({ name, help, type, samples });
const [gauge, counter, histogram] = [family("gauge"), family("counter"), family("histogram")];
const sample = (labels: Labels, value: number | boolean = 0): Sample => ({ labels, value: Number(value) });

function agentMetrics({ heldAgents, agents }: Gateway) {
  const configured = (value: (agentId: string) => boolean) =>
    heldAgents.configs.values().map(({ id }) => sample({ agent: id }, value(id)));
  const ofAgents = (name: string, help: string, value: (agent: Agent) => number | boolean) => {
    const samples = agents.values().map((agent) => sample({ agent: agent.context.agentId }, value(agent)));
    return gauge(name, help, samples);
  };
  return [
    gauge(
      "mcpl_lease_held",
      "1 while this replica holds the agent's lease and serves it.",
      configured((id) => heldAgents.serving.has(id)),
    ),
    ofAgents("mcpl_agent_quiesced", "1 while the agent is quiesced.", (agent) => agent.context.mode.quiesced),
    ofAgents(
      "mcpl_inbox_lag_events",
      "Events that the agent has not acknowledged.",
      (agent) => agent.inbox.lag,
    ),
    ofAgents(
      "mcpl_inbox_nearly_full",
      "1 from 80% of the inbox's limit on events or bytes.",
      (agent) => agent.inbox.nearlyFull,
    ),
    ofAgents(
      "mcpl_outbox_depth_posts",
      "Posts that are waiting or being sent.",
      (agent) => agent.speech.outboxDepth,
    ),
    ofAgents(
      "mcpl_held_posts",
      "Posts that wait for a person's approval.",
      (agent) => agent.speech.heldCount,
    ),
    ofAgents(
      "mcpl_drafts",
      "Words that weren't posted, and are kept as drafts.",
      (agent) => agent.speech.draftCount,
    ),
  ];
}

async function serverMetrics({ agents, clock }: Gateway, tally: Tally) {
  const byAgent = await allInSlices(clock, agents, ({ servers, channels, context }) => {
    const usage = new Map(context.usage.totals().servers.map((totals) => [totals.serverId, totals]));
    return servers.links.map(({ id, status }) => ({
      labels: { agent: context.agentId, server: id },
      status,
      drift: channels.server(id)?.drift.channels,
      connections: tally.connections.get(id),
      ...usage.get(id),
    }));
  });
  const rows = byAgent.flat();
  const each = (field: "drift" | "connections" | "messages" | "posts") =>
    rows.values().map((row) => sample(row.labels, row[field]));
  const reach = rows
    .values()
    .flatMap(({ labels, status }) =>
      REACHES.map((reach) => sample({ ...labels, reach }, status.reach === reach)),
    );
  const disconnected = rows.values().map(({ labels, status }) => sample(labels, status.disconnected));
  return [
    gauge("mcpl_server_reach", "1 for the server's present reach, 0 for the others.", reach),
    gauge("mcpl_server_disconnected", "1 while the operator has disconnected the server.", disconnected),
    gauge("mcpl_server_drift_channels", "Listed channels that differ from their decisions.", each("drift")),
    counter("mcpl_server_connections_total", "Times that the server came up.", each("connections")),
    counter("mcpl_server_messages_total", "Messages and events stored from the server.", each("messages")),
    counter("mcpl_server_posts_total", "Posts made through the server.", each("posts")),
  ];
}

async function troubleSamples({ troubles, agents, clock }: Gateway): Promise<Sample[]> {
  const sources = [{ agentId: "", troubles }, ...agents.map(({ context }) => context)];
  const bySource = await allInSlices(clock, sources, ({ agentId: agent, troubles }) => {
    const alike = Map.groupBy(troubles.list(), ({ code, level }) => `${code} ${level}`);
    return [...alike.values()].map((all) =>
      sample({ agent, code: all[0]!.code, level: all[0]!.level }, all.length),
    );
  });
  return bySource.flat();
}

function latencySamples(labels: Labels, { byLatency, totalMs }: CallCounts): Sample[] {
  let calls = 0;
  const buckets = LATENCY_BOUNDS_MS.map((boundMs, index) => ({
    metricName: `${LATENCY}_bucket`,
    labels: { ...labels, le: boundMs === Infinity ? "+Inf" : boundMs / 1000 },
    value: (calls += byLatency[index] ?? 0),
  }));
  return [
    ...buckets,
    { metricName: `${LATENCY}_sum`, labels, value: totalMs / 1000 },
    { metricName: `${LATENCY}_count`, labels, value: calls },
  ];
}

function traceMetrics({ calls, traces }: Tally) {
  const rows = [...calls].flatMap(([agent, byTool]) =>
    [...byTool].map(([tool, counts]) => ({ labels: { agent, tool }, counts })),
  );
  const outcomes = rows
    .values()
    .flatMap(({ labels, counts }) =>
      [...counts.byCode].map(([code, count]) => sample({ ...labels, code }, count)),
    );
  const latencies = rows.values().flatMap(({ labels, counts }) => latencySamples(labels, counts));
  // From zero, so that increase() sees the first of a rare trace.
  const raised = TRACE_TYPES.map((type) => sample({ type }, traces.get(type)));
  return [
    counter("mcpl_outcomes_total", "Calls by their outcome's code; failed means no outcome.", outcomes),
    histogram(LATENCY, "Time from a call's start to its outcome, waits included.", latencies),
    counter("mcpl_traces_total", "Traces raised, by type.", raised),
  ];
}

async function textOf({ samples, ...about }: Family, clock: Clock): Promise<string> {
  const values: Sample[] = [];
  const texts: string[] = [];
  // As much of a metric as a registry reads. prom-client's own classes hash each sample's labels, which is slow.
  const registry = new Registry();
  registry.registerMetric({ name: about.name, get: () => ({ ...about, values }) } as unknown as Metric);
  const endSlice = async () => {
    const text = await registry.getSingleMetricAsString(about.name);
    texts.push(texts.length === 0 ? text : text.replace(HELP_AND_TYPE, ""));
    values.length = 0;
    await nextTurn(clock);
  };
  for (const each of samples) if (values.push(each) === SAMPLES_PER_SLICE) await endSlice();
  await endSlice();
  return texts.join("");
}

/** This replica's metrics. An agent's series come from its holder alone, so sums count each once. */
export async function scrape(gateway: Gateway): Promise<{ contentType: string; text: string }> {
  const [storeUp, ofProcess] = await Promise.all([isStoreUp(gateway), processMetrics.metrics()]);
  const tally = startMetrics(gateway);
  const families = [
    gauge("mcpl_build_info", "The gateway's version.", [sample({ version: PACKAGE.version }, 1)]),
    gauge("mcpl_store_up", "1 while the store takes writes.", [sample({}, storeUp)]),
    counter("mcpl_log_lines_dropped_total", "Log lines that couldn't be written.", [
      sample({}, gateway.telemetry.output.droppedLines),
    ]),
    gauge("mcpl_troubles", "Lasting troubles that doctor would list.", await troubleSamples(gateway)),
    ...agentMetrics(gateway),
    ...(await serverMetrics(gateway, tally)),
    ...traceMetrics(tally),
  ];
  const texts: string[] = [];
  for (const metric of families) texts.push(await textOf(metric, gateway.clock));
  return { contentType: processMetrics.contentType, text: [...texts, ofProcess].join("\n\n") };
}
