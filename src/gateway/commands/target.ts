import { existsSync } from "node:fs";
import { join } from "node:path";
import { type Environment, readEnvironment } from "../config/environment.js";

export const DEFAULT_CONFIG = "gateway.json";

/** The gateway that a command is about. */
export interface Target {
  configPath: string;
  environment: Environment;
}

/** The demo has a store of its own, so that it can never touch a real gateway's. */
export function demoTarget(): Target {
  const environment = readEnvironment();
  const dataDir = join(environment.dataDir, "demo");
  return {
    configPath: join(dataDir, DEFAULT_CONFIG),
    environment: { ...environment, dataDir, redisUrl: undefined, advertiseUrl: undefined },
  };
}

/** The file that was named; else gateway.json; else the demo, if it has run here. */
export function findTarget(configPath: string | undefined): Target {
  if (configPath === undefined && !existsSync(DEFAULT_CONFIG)) {
    const demo = demoTarget();
    if (existsSync(demo.configPath)) return demo;
  }
  return { configPath: configPath ?? DEFAULT_CONFIG, environment: readEnvironment() };
}
