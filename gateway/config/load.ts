import { dirname, resolve } from "node:path";
import { isObject } from "../../util/json.js";
import { inOneGo, type Steps } from "../../util/steps.js";
import type { AgentConfig, Config } from "./config.js";
import { ownershipProblems } from "./ownership.js";
import { type Problem, refusalFor, wordIssue } from "./problems.js";
import { readJsonc } from "./read.js";
import { type ConfigFile, fileSchema } from "./schema.js";
import { fillVariables } from "./variables.js";

/** Reads and checks a config file. Throws a `Refusal` that lists what to fix. */
export function loadConfig(path: string, env = process.env): Config {
  return inOneGo(loadConfigInSteps(path, env));
}

/** For a process that is serving: a fleet's config takes a third of a second. */
export function* loadConfigInSteps(path: string, env = process.env): Steps<Config> {
  const file = resolve(path);
  const folder = dirname(file);
  const document = yield* readJsonc(file);
  const serversKey = renameServersKey(document, file);
  const refusal = (problems: Problem[]) => refusalFor(file, problems.map(asWritten));
  const asWritten = ({ path, message }: Problem) => ({
    path: path[0] === "mcpServers" ? path.with(0, serversKey) : path,
    message,
  });
  const disabled = removeDisabledServers(document);

  yield;
  const { filled, filledValues, problems } = fillVariables(document, env, folder);
  if (problems.length > 0) throw refusal(problems);

  yield;
  const { data, error } = fileSchema(folder).safeParse(filled, { error: wordIssue });
  if (error) throw refusal(error.issues);
  yield;
  const conflicts = [...ownershipProblems(data, disabled)];
  if (conflicts.length > 0) throw refusal(conflicts);

  return {
    agents: agentsOf(data, filledValues),
    disabledServerIds: [...disabled],
    operatorTokens: data.operatorToken,
    metricsTokens: data.metricsToken ?? [],
    durability: data.durability,
    leaseMs: data.leaseMs,
  };
}

/** VS Code says `servers` for `mcpServers`. Gives the key that the file uses. */
function renameServersKey(document: unknown, file: string): string {
  if (!isObject(document) || !("servers" in document)) return "mcpServers";
  if ("mcpServers" in document)
    throw refusalFor(file, [{ path: ["servers"], message: 'says the same as "mcpServers". Keep one.' }]);
  document.mcpServers = document.servers;
  delete document.servers;
  return "servers";
}

/** They go first, so that the variables of a server that is switched off needn't be set. */
function removeDisabledServers(document: unknown): Set<string> {
  const servers = isObject(document) && isObject(document.mcpServers) ? document.mcpServers : {};
  const ids = Object.entries(servers).flatMap(([id, server]) =>
    isObject(server) && server.disabled === true ? [id] : [],
  );
  for (const id of ids) delete servers[id];
  return new Set(ids);
}

function agentsOf({ agents, mcpServers }: ConfigFile, filled: Map<unknown, string[]>): AgentConfig[] {
  const servers = [...mcpServers].map(([id, server]) => ({ id, ...server, filledValues: filled.get(id) }));
  if (!agents) return [{ id: "default", servers, settings: {} }];
  const owners = new Map([...agents].flatMap(([id, agent]) => agent.servers.map((server) => [server, id])));
  const owned = Map.groupBy(servers, ({ id }) => owners.get(id));
  return [...agents].map(([id, agent]) => ({
    id,
    renamedFrom: agent.renamedFrom,
    tokens: agent.token,
    servers: owned.get(id) ?? [],
    webhook: agent.webhook,
    run: agent.run,
    deniedTools: agent.tools?.deny,
    historyInTurns: agent.historyInTurns,
    settings: agent.settings,
  }));
}
