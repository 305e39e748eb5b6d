import { existsSync } from "node:fs";
import { isIPv6 } from "node:net";
import { join } from "node:path";
import { Refusal } from "../../util/refusal.js";
import { storeIdFile } from "../../queue/identity.js";
import { DEFAULT_CONFIG, readEnvironment, type Environment } from "../config/environment.js";
import { httpUrlProblem } from "../config/shapes.js";

/** The gateway that a command is about. */
export interface Target {
  configPath: string;
  environment: Environment;
}

/** The demo has a store of its own, so that it can never touch a real gateway's. */
export function demoTarget(): Target {
  const environment = readEnvironment(DEFAULT_CONFIG);
  const dataDir = join(environment.dataDir, "demo");
  return {
    configPath: join(dataDir, DEFAULT_CONFIG),
    environment: { ...environment, dataDir, redisUrl: undefined, advertiseUrl: undefined },
  };
}

/** The demo stands in only where it has run and there is no sign of a real gateway. */
export function findTarget(configPath: string | undefined): Target {
  const environment = readEnvironment(configPath ?? DEFAULT_CONFIG);
  const demo = demoTarget();
  const isReal =
    configPath !== undefined ||
    environment.redisUrl !== undefined ||
    [DEFAULT_CONFIG, storeIdFile(environment.dataDir)].some(existsSync);
  if (isReal || !existsSync(demo.configPath))
    return { configPath: configPath ?? DEFAULT_CONFIG, environment };
  console.error(`There is no ${DEFAULT_CONFIG} here, so this is about the demo.`);
  return demo;
}

/** Where a gateway started with this environment listens, unless the operator said otherwise. */
export function gatewayUrl(given: string | undefined, { host, port }: Environment): string {
  if (given !== undefined) {
    const problem = httpUrlProblem(given);
    if (problem) throw new Refusal(`--url ${problem}`);
    return given.replace(/\/+$/, "");
  }
  if (port === 0) throw new Refusal("With PORT=0 the gateway's port isn't known. Give --url.");
  const reachable = ["0.0.0.0", "::"].includes(host) ? "127.0.0.1" : host;
  return `http://${isIPv6(reachable) ? `[${reachable}]` : reachable}:${port}`;
}

/** For a command that acts as an agent, and has no config file. */
export function agentAccess(givenUrl: string | undefined): { url: string; token: string } {
  const token = process.env.MCPL_TOKEN?.trim();
  if (!token || !/^[ -~]+$/.test(token))
    throw new Refusal('Set MCPL_TOKEN to an agent\'s token. The command "mcpl-gateway token" shows it.');
  return { url: gatewayUrl(givenUrl, readEnvironment(DEFAULT_CONFIG)), token };
}
