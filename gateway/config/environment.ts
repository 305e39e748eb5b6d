import { existsSync, realpathSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { z } from "zod";
import { Refusal } from "../../util/refusal.js";
import { storeIdFile } from "../../queue/identity.js";
import { readSentinelUrl } from "../../queue/redis/sentinel-url.js";
import { formatPath, wordIssue } from "./problems.js";
import { pathFrom } from "./read.js";
import { checkedString, httpUrlProblem, usableString } from "./shapes.js";

export const DEFAULT_CONFIG = "gateway.json";
export const DATA_FOLDER = ".mcpl-gateway";

const LOG_LEVELS = ["trace", "debug", "info", "warn", "error", "fatal", "silent"] as const;

export interface Environment {
  /** 0 takes any free port. */
  port: number;
  host: string;
  redisUrl?: string;
  /** Absolute. */
  dataDir: string;
  advertiseUrl?: string;
  logLevel: (typeof LOG_LEVELS)[number];
}

function portProblem(text: string): string | undefined {
  return /^\d+$/.test(text) && Number(text) <= 65_535 ? undefined : "must be a number from 0 to 65535.";
}

const decodable = usableString(decodeURIComponent, "");

function redisUrlProblem(url: string): string | undefined {
  const direct = /^rediss?:\/\/./.test(url) && URL.canParse(url);
  if (decodable.safeParse(url).success && (direct || readSentinelUrl(url))) return undefined;
  return (
    "must be redis://host:port or redis+sentinel://host:port,host:port/MASTER[?sentinelPassword=…], " +
    "with rediss for TLS and any password percent-encoded."
  );
}

const variables = z.object({
  PORT: checkedString(portProblem).default("7411"),
  HOST: z.string().default("127.0.0.1"),
  REDIS_URL: checkedString(redisUrlProblem).optional(),
  DATA_DIR: z.string().optional(),
  ADVERTISE_URL: checkedString(httpUrlProblem).optional(),
  LOG_LEVEL: z.string().toLowerCase().pipe(z.enum(LOG_LEVELS)).default("info"),
});

/** Reads the process's settings. An empty variable counts as unset, as compose files leave them. */
export function readEnvironment(configPath: string, env: NodeJS.ProcessEnv = process.env): Environment {
  const given = Object.keys(variables.shape).map((name) => [name, env[name]?.trim() || undefined]);
  const { data, error } = variables.safeParse(Object.fromEntries(given), { error: wordIssue });
  if (error) {
    const lines = error.issues.map(({ path, message }) => `The variable ${formatPath(path)} ${message}`);
    throw new Refusal(lines.join("\n"));
  }
  return {
    port: Number(data.PORT),
    host: data.HOST,
    redisUrl: data.REDIS_URL,
    dataDir: data.DATA_DIR === undefined ? defaultDataDir(configPath) : pathFrom(".", data.DATA_DIR),
    advertiseUrl: data.ADVERTISE_URL?.replace(/\/+$/, ""),
    logLevel: data.LOG_LEVEL,
  };
}

const holdsStore = (dataDir: string) => existsSync(storeIdFile(dataDir));

/** Beside the config, so that the same config finds the same store from any working folder. */
function defaultDataDir(configPath: string): string {
  const beside = join(dirname(resolve(configPath)), DATA_FOLDER);
  const here = resolve(DATA_FOLDER);
  if (!holdsStore(here)) return beside;
  if (holdsStore(beside)) {
    const belongsToAnotherConfig = existsSync(DEFAULT_CONFIG);
    if (belongsToAnotherConfig || realpathSync(here) === realpathSync(beside)) return beside;
  }
  throw new Refusal(
    `There is a store in the working folder, at ${here}, but this config's store belongs beside it. If that store is this config's, stop its gateway and move it to ${beside}, or set DATA_DIR=${here}. If it isn't, start from another folder, or set DATA_DIR=${beside}.`,
  );
}
