import { existsSync } from "node:fs";
import { join, sep } from "node:path";
import which from "which";
import { Refusal } from "../../util/refusal.js";
import type { Health } from "../../contract/operator-views.js";
import type { Trouble } from "../../contract/troubles.js";
import { counted } from "../../contract/wording/phrases.js";
import { checkStore, type Diagnosis } from "../../queue/checkup.js";
import type { ServerSettings } from "../../reach/settings.js";
import type { Config } from "../config/config.js";
import { loadConfig } from "../config/load.js";
import { rosterOf } from "../roster.js";
import {
  operatorToken,
  readAgents,
  readHealth,
  readServers,
  type AgentList,
  type ServerRow,
} from "./ask-gateway.js";
import { gatewayUrl, findTarget, type Target } from "./target.js";
import { printable } from "./terminal.js";

const STDERR_LINES_SHOWN = 3;

export async function doctor(options: { config?: string; url?: string }): Promise<void> {
  const target = findTarget(options.config);
  const config = loadConfig(target.configPath);

  const diagnoses: Diagnosis[] = [
    { level: "ok", text: `${target.configPath} is valid.` },
    ...config.agents.flatMap((agent) => agent.servers).flatMap(commandDiagnoses),
    ...(await checkStore(target.environment, rosterOf(config), config.durability === "strict")),
    ...(await gatewayDiagnoses(options.url, target, config)),
  ];
  for (const { level, text, details = [] } of diagnoses) {
    console.log(level.padEnd(6) + [text, ...details].map(printable).join("\n      "));
  }
  if (diagnoses.some(({ level }) => level === "fail")) process.exitCode = 1;
}

const isOnPath = (command: string, path?: string) => which.sync(command, { nothrow: true, path }) !== null;

function commandDiagnoses({ id, endpoint }: ServerSettings): Diagnosis[] {
  if (endpoint.kind !== "stdio") return [];
  const { command, cwd, env } = endpoint;
  const fail = (text: string, fix: string): Diagnosis[] => [
    { level: "fail", text: `Server ${JSON.stringify(id)} can't start: ${text}`, details: [fix] },
  ];
  if (!existsSync(join(cwd, sep))) return fail(`${cwd} is not a folder.`, 'Create it, or change "cwd".');
  if (isOnPath(command, env.PATH)) return [];
  return fail(
    `${command} was not found, or is not executable.`,
    'Install it, or give its full path in "command".',
  );
}

async function gatewayDiagnoses(
  givenUrl: string | undefined,
  target: Target,
  config: Config,
): Promise<Diagnosis[]> {
  const diagnoses: Diagnosis[] = [];
  try {
    const url = gatewayUrl(givenUrl, target.environment);
    diagnoses.push(healthDiagnosis(url, await readHealth(url)));
    const token = await operatorToken(target);
    const agents = await readAgents(url, token);
    diagnoses.push(...agentDiagnoses(agents));
    const { servers, unanswered } = await readServers(url, token);
    for (const server of servers) {
      const quiesced = agents.agents.find(({ id }) => id === server.agentId)?.quiesced;
      diagnoses.push(...serverDiagnoses(server, quiesced), ...ownerDiagnoses(server, config));
    }
    diagnoses.push(...unanswered.map(unansweredDiagnosis));
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    diagnoses.push({
      level: "fail",
      text: "The servers' reach and grants could not be checked.",
      details: [error.message],
    });
  }
  return diagnoses;
}

const HEALTH_FIXES = {
  ok: undefined,
  degraded: "The findings below say why.",
  unavailable: "Its store can't take a write: check that Redis runs, and has memory and disk.",
};

function healthDiagnosis(url: string, { status }: Health): Diagnosis {
  const fix = HEALTH_FIXES[status];
  return {
    level: fix ? "fail" : "ok",
    text: `The gateway at ${url} is ${status}.`,
    details: fix ? [fix] : [],
  };
}

const troubleDiagnosis = ({ level, text, fix }: Trouble): Diagnosis => ({ level, text, details: [fix] });

export function* agentDiagnoses({ agents, storeProblem, troubles }: AgentList): Generator<Diagnosis> {
  if (storeProblem !== undefined) yield { level: "fail", text: storeProblem };
  // The store's own check lists these, whether or not a gateway runs.
  yield* troubles.filter(({ code }) => code !== "state-unowned").map(troubleDiagnosis);
  for (const { id, holder, refusal, quiesced, troubles = [] } of agents) {
    yield* troubles.map(troubleDiagnosis);
    const name = `Agent ${JSON.stringify(id)}`;
    if (holder === undefined) {
      const fix = refusal ?? "A replica takes it over within seconds, once Redis answers.";
      yield { level: "fail", text: `${name} is not being served.`, details: [fix] };
    } else if (quiesced) {
      const details = ["To go on: POST /admin/resume"];
      yield { level: "warn", text: `${name} is quiesced, so nothing is posted or delivered.`, details };
    }
  }
}

function unansweredDiagnosis(serverId: string): Diagnosis {
  return {
    level: "fail",
    text: `No replica answered for server ${JSON.stringify(serverId)}.`,
    details: ["If its agent is being served, check that the replicas reach each other at ADVERTISE_URL."],
  };
}

function ownerDiagnoses({ id, agentId }: ServerRow, { agents }: Config): Diagnosis[] {
  const owner = agents.find(({ servers }) => servers.some((server) => server.id === id));
  if (!owner || owner.id === agentId) return [];
  const [server, running, configured] = [id, agentId, owner.id].map((name) => JSON.stringify(name));
  return [
    {
      level: "fail",
      text: `Server ${server} runs for agent ${running}, but this config gives it to ${configured}.`,
      details: ["Give every replica this config, and reload: POST /admin/reload"],
    },
  ];
}

export function serverDiagnoses(server: ServerRow, quiesced = false): Diagnosis[] {
  const name = `Server ${JSON.stringify(server.id)}`;
  const route = `POST /admin/servers/${encodeURIComponent(server.id)}`;
  const evidence = [
    ...(server.lastError === undefined ? [] : [`Last error: ${server.lastError}`]),
    ...server.stderrTail.slice(-STDERR_LINES_SHOWN).map((line) => `Its stderr: ${line}`),
  ];
  const found = (level: Diagnosis["level"], text: string, fix: string): Diagnosis => ({
    level,
    text: `${name} ${text}`,
    details: [...evidence, fix],
  });

  if (server.reach === "connecting") {
    const fix = "If this lasts, check that it speaks MCP on this transport (some need --stdio).";
    return [found("fail", "is still connecting.", fix)];
  }
  if (server.reach === "down") {
    const fix = `Fix its command, URL or credentials and reload, or retry now: ${route}/restart`;
    return [found("fail", "is down, and is being retried.", fix)];
  }
  if (server.reach === "gone") {
    const connect = `To connect it: ${route}/connect`;
    if (server.disconnected)
      return [found("warn", "is disconnected, and nothing will reconnect it.", connect)];
    const fix = `If it refused the policy, widen its "grant" and reload. ${connect}`;
    return [found("fail", "has left, and nothing will reconnect it.", fix)];
  }

  const widen = 'Widen its "grant", or list under "assume" what it uses without advertising.';
  const granted: Diagnosis =
    server.grant.length > 0
      ? { level: "ok", text: `${name} is up, and granted ${server.grant.join(", ")}.` }
      : found("fail", "is up, but granted nothing.", widen);
  if (server.drift === 0) return [granted];
  const trying = quiesced
    ? "Nothing is tried until its agent is resumed."
    : "The gateway keeps trying. If this lasts, /console shows which channels, and the log what each attempt met.";
  const fix = server.grant.includes("channels.lifecycle")
    ? trying
    : 'Add "channels.lifecycle" to its "grant", so that they can be opened and closed.';
  return [granted, found("warn", `has ${counted(server.drift, "channel")} not yet as decided.`, fix)];
}
