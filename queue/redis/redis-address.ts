import { isIP } from "node:net";
import { Redis, type RedisOptions } from "ioredis";
import { systemClock } from "../../util/clock.js";
import { SCRIPTS } from "./scripts.js";
import { readSentinelUrl } from "./sentinel-url.js";

/** Opens a connection to the one Redis that this gateway uses. */
export type Connect = (options?: RedisOptions) => Redis;

// ioredis's defaults queue commands while offline and resend those in flight, which runs a write twice.
const ONCE_OR_NOT_AT_ALL: RedisOptions = {
  enableOfflineQueue: false,
  autoResendUnfulfilledCommands: false,
  maxRetriesPerRequest: 0,
  socketTimeout: 3000,
  connectTimeout: 2000,
  retryStrategy: () => 100,
  // Otherwise it waits as long as a loading Redis guesses, up to 10 s, and the lease goes to another meanwhile.
  maxLoadingRetryTime: 100,
  scripts: SCRIPTS,
};

const THROUGH_FAILOVERS: RedisOptions = {
  sentinelRetryStrategy: () => 100,
  sentinelCommandTimeout: 1000,
  failoverDetector: true,
  // A demoted master keeps our connection open.
  reconnectOnError: (error) => error.message.startsWith("READONLY"),
};

/** Makes each command cheaper than ioredis would, in writes and in memory. */
function lightenCommands(redis: Redis): void {
  const send = redis.sendCommand.bind(redis);
  redis.sendCommand = (command, via) => {
    const { stream } = redis;
    // Commands given in one go leave in one write, in their order.
    if (redis.status === "ready" && !stream.writableCorked) {
      stream.cork();
      process.nextTick(() => stream.uncork());
    }
    // V8 keeps each of ioredis's commands until a full collection, and a commit's arguments are large.
    const dropArguments = () => void (command.args = []);
    command.promise.then(dropArguments, dropArguments);
    return send(command, via);
  };
}

/** Node sends no server name unless it is given one, and managed services route by it. An address isn't a name. */
const serverName = (host: string) => (isIP(host) || host.startsWith("[") ? {} : { servername: host });

/** ioredis passes what this gives to `tls.connect`, and has no other way to name a host that it discovers. */
function namedMaster(address: string) {
  const colon = address.lastIndexOf(":");
  const host = address.slice(0, colon);
  return { host, port: Number(address.slice(colon + 1)), ...serverName(host) };
}

function tlsFor(address: string): RedisOptions | undefined {
  if (address.startsWith("rediss+sentinel://")) return { natMap: namedMaster };
  return address.startsWith("rediss://") ? { tls: serverName(new URL(address).hostname) } : undefined;
}

/** `address` is a REDIS_URL or a socket's path. */
export function connectorFor(address: string): Connect {
  const sentinel = readSentinelUrl(address);
  const tls = tlsFor(address);
  return (extra) => {
    const options = {
      ...ONCE_OR_NOT_AT_ALL,
      ...(sentinel && THROUGH_FAILOVERS),
      ...sentinel,
      ...tls,
      ...extra,
    };
    const redis = sentinel ? new Redis(options) : new Redis(address, options);
    lightenCommands(redis);
    // Each command reports its own failure; without a listener ioredis prints every retry.
    return redis.on("error", () => {});
  };
}

/** For a user who may not run INFO, which ioredis and BullMQ would ask on each connection. */
export function withoutInfo(connect: Connect): Connect {
  const askNothing = { enableReadyCheck: false, skipVersionCheck: true };
  return (extra) => connect({ ...askNothing, ...extra });
}

/** Resolves when `redis` takes commands. Rejects with its last error after `ms`, or at once on a bad password. */
export function whenReady(redis: Redis, ms: number, clock = systemClock): Promise<void> {
  if (redis.status === "ready") return Promise.resolve();
  return new Promise((resolve, reject) => {
    let lastError = new Error("it did not answer");
    const end = (error?: Error) => {
      cancelTimer();
      redis.off("ready", end).off("error", onError);
      if (error) reject(error);
      else resolve();
    };
    const onError = (error: Error) => {
      lastError = error;
      if (/^(WRONGPASS|NOAUTH)/.test(error.message)) end(error);
    };
    const cancelTimer = clock.after(ms, () => end(lastError));
    redis.once("ready", end).on("error", onError);
  });
}
