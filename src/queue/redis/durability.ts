import { ReplyError, type Redis } from "ioredis";

export interface RedisFacts {
  version: string;
  cluster: boolean;
  evictionPolicy: string;
  /** Undefined when Redis won't show its configuration. */
  syncsEveryWrite: boolean | undefined;
  replicas: number;
}

export async function readInfo(redis: Redis, ...sections: string[]): Promise<Map<string, string>> {
  const text = await redis.info(...sections);
  return new Map([...text.matchAll(/^(\w+):(.*?)\r?$/gm)].map(([, name = "", value = ""]) => [name, value]));
}

/** A client that only takes a snapshot is listed as a replica too, without a port. */
export function onlineReplicas(info: Map<string, string>): number {
  return [...info].filter(
    ([name, value]) => /^slave\d+$/.test(name) && /port=[1-9]\d*,state=online/.test(value),
  ).length;
}

/** Managed services often disable CONFIG. */
function unlessRefused(error: unknown): undefined {
  if (!(error instanceof ReplyError)) throw error;
  return undefined;
}

/** Throws where it can't tell for now, so that a passing state is never taken for a setting. */
export async function readRedisFacts(redis: Redis): Promise<RedisFacts> {
  const info = await readInfo(redis);
  // While it reads its log, Redis says that it keeps none.
  if (info.get("loading") === "1") throw new Error("Redis is still loading its data");
  const setting = async (name: string) => ((await redis.config("GET", name)) as string[])[1];
  const syncs = async () =>
    (await setting("appendfsync")) === "always" && (await setting("no-appendfsync-on-rewrite")) !== "yes";
  return {
    version: info.get("redis_version") ?? "0",
    cluster: info.get("cluster_enabled") === "1",
    evictionPolicy: info.get("maxmemory_policy") ?? "noeviction",
    syncsEveryWrite: info.get("aof_enabled") === "1" && (await syncs().catch(unlessRefused)),
    replicas: onlineReplicas(info),
  };
}

/** Why the gateway can't work on this Redis at all. */
export function unsupportedBecause(facts: RedisFacts): string | undefined {
  if (Number.parseInt(facts.version) < 7) return `Redis ${facts.version} is too old: use 7.0 or later.`;
  if (facts.cluster) return "Redis Cluster is not supported: use one Redis, or Sentinel.";
  return undefined;
}

/** Each way in which this Redis can lose a write that it acknowledged, with the setting to change. */
export function durabilityProblems(facts: RedisFacts): string[] {
  const problems = [];
  if (facts.evictionPolicy !== "noeviction") {
    problems.push(`Redis may evict keys (${facts.evictionPolicy}): set maxmemory-policy noeviction.`);
  }
  if (!facts.syncsEveryWrite && facts.replicas === 0) {
    const found =
      facts.syncsEveryWrite === undefined
        ? "Redis won't show whether it syncs each write (CONFIG GET is refused)"
        : "Redis acknowledges writes before they are on disk";
    problems.push(
      `${found}, and it has no replica: set appendonly yes, appendfsync always and no-appendfsync-on-rewrite no, or add a replica.`,
    );
  }
  return problems;
}
