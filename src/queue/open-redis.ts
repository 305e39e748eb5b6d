import { mkdirSync } from "node:fs";
import type { Redis } from "ioredis";
import { messageOf } from "../contract/json.js";
import { Refusal } from "../contract/refusal.js";
import type { Trace } from "../contract/traces.js";
import { PrivateRedis } from "./private-redis.js";
import { connectorFor, whenReady, type Connect } from "./redis-address.js";

const BOOT_WAIT_MS = 10_000;

export interface RedisPlace {
  redisUrl?: string;
  dataDir: string;
}

export interface OpenRedis {
  redis: Redis;
  connect: Connect;
  close(): Promise<void>;
}

/** Connects to REDIS_URL, or starts the private Redis. A `visitor` joins a running gateway's instead. */
export async function openRedis(
  place: RedisPlace,
  trace: Trace,
  { visitor = false } = {},
): Promise<OpenRedis> {
  mkdirSync(place.dataDir, { recursive: true, mode: 0o700 });
  const own = place.redisUrl === undefined ? new PrivateRedis(place.dataDir, trace) : undefined;
  const connect = connectorFor(own?.socketPath ?? place.redisUrl ?? "");
  if (own && !(visitor && (await answers(connect)))) await own.start();
  const redis = connect();
  const close = async () => {
    redis.disconnect();
    await own?.stop();
  };
  try {
    await whenReady(redis, BOOT_WAIT_MS);
  } catch (error) {
    await close();
    throw new Refusal(
      `Can't reach Redis: ${messageOf(error)}. Check REDIS_URL; starting again can help once it answers.`,
    );
  }
  return { redis, connect, close };
}

async function answers(connect: Connect): Promise<boolean> {
  const redis = connect({ lazyConnect: true, retryStrategy: null });
  try {
    await redis.connect();
    return true;
  } catch {
    return false;
  } finally {
    redis.disconnect();
  }
}
