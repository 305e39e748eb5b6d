import { existsSync, mkdtempDisposableSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import type { Redis } from "ioredis";
import { systemClock } from "../../util/clock.js";
import { messageOf } from "../../util/json.js";
import { Refusal } from "../../util/refusal.js";
import { WHO_RUNS } from "../heartbeat.js";
import { MODE_ENTRY, MODE_STATE, type ModeRecord } from "../host-mode.js";
import {
  FORMAT_VERSION,
  ID_ENTRY,
  isReadable,
  readIdentity,
  rememberId,
  RESTORE_UNDER_WAY,
  resumeTime,
  TIME_ENTRY,
} from "../identity.js";
import { keysOf } from "../inventory.js";
import {
  agentKey,
  FORMAT_1_LEASE_STATE,
  FORMAT_1_OWNERS_KEY,
  JOBS_PREFIX,
  KEY_PREFIX,
  META_KEY,
} from "../keys.js";
import { Names } from "../names.js";
import { readInfo } from "../redis/durability.js";
import { visitRedis, type RedisPlace } from "../redis/open-redis.js";
import { PrivateRedis } from "../redis/private-redis.js";
import { connectorFor, whenReady } from "../redis/redis-address.js";
import { readStoredNames } from "../registry.js";

const CONNECT_WAIT_MS = 10_000;

const PAGE = 200;

type Copy = (from: Redis, to: Redis, key: string) => Promise<void>;

const COPIES: Record<string, Copy> = {
  async hash(from, to, key) {
    for await (const page of from.hscanBufferStream(key, { count: PAGE }) as AsyncIterable<Buffer[]>) {
      if (page.length > 0) await to.hset(key, page);
    }
  },
  async zset(from, to, key) {
    for await (const page of from.zscanStream(key, { count: PAGE }) as AsyncIterable<string[]>) {
      // A scan gives member then score; ZADD takes score then member.
      if (page.length > 0) await to.zadd(key, ...page.toReversed());
    }
  },
  async list(from, to, key) {
    for (let at = 0, length = await from.llen(key); at < length; at += PAGE) {
      await to.rpush(key, ...(await from.lrangeBuffer(key, at, at + PAGE - 1)));
    }
  },
  async stream(from, to, key) {
    for (let after = "-"; ;) {
      const page = await from.xrange(key, after, "+", "COUNT", PAGE);
      const last = page.at(-1);
      if (!last) return;
      await Promise.all(page.map(([id, fields]) => to.xadd(key, id, ...fields)));
      after = `(${last[0]}`;
    }
  },
};

/** In pages and by value: DUMP is bounded in size, and tied to the version of Redis that made it. */
async function copyKey(from: Redis, to: Redis, key: string): Promise<void> {
  const type = await from.type(key);
  const copy = COPIES[type];
  if (!copy) throw new Error(`${key} is a ${type}, which this version never stores`);
  await copy(from, to, key);
}

/** A snapshot holds every database of its Redis. Ours is the one we are restoring to, or the only one. */
async function findOurs(backup: Redis, preferred: number): Promise<number> {
  const ours: number[] = [];
  for (const name of (await readInfo(backup, "keyspace")).keys()) {
    const db = Number(name.slice("db".length));
    await backup.select(db);
    if (await backup.exists(META_KEY)) ours.push(db);
  }
  const db = ours.length === 1 ? ours[0] : ours.find((candidate) => candidate === preferred);
  if (db !== undefined) return db;
  throw new Error(
    ours.length === 0
      ? "the file holds no gateway's store"
      : `the file holds a store in each of the databases ${ours.join(", ")}; end REDIS_URL with the one you want`,
  );
}

/** Gives the store's id. The id goes in last, so no gateway serves a store that is half copied. */
async function copyStore(backup: Redis, target: Redis, agentIds: string[]): Promise<string> {
  const { id, format } = await readIdentity(backup);
  if (!id || !isReadable(format)) throw new Error("its format is not one that this version reads");
  if ((await target.exists(META_KEY)) && (await target.hget(META_KEY, "format")) !== RESTORE_UNDER_WAY) {
    throw new Error("the store is not empty. Move DATA_DIR aside, or point REDIS_URL at an empty database");
  }
  await target.hset(META_KEY, "format", RESTORE_UNDER_WAY);
  for (const key of await keysOf(target, `${KEY_PREFIX}*`)) if (key !== META_KEY) await target.unlink(key);

  const { records, inventory } = await readStoredNames(backup);
  const names = new Names(records);
  const stored = [...inventory.agent.keys()];
  const leases = stored.map((agentId) => agentKey(agentId, FORMAT_1_LEASE_STATE));
  const passing = new Set([META_KEY, ...WHO_RUNS.map(({ key }) => key), FORMAT_1_OWNERS_KEY, ...leases]);
  for (const key of await keysOf(backup, `${KEY_PREFIX}*`)) {
    if (!passing.has(key) && !key.startsWith(JOBS_PREFIX)) await copyKey(backup, target, key);
  }
  // All that the backup holds must count as older than the restore, whatever this machine's clock says.
  await resumeTime(backup, systemClock);
  const nowMs = systemClock.nowMs();
  const time = await backup.hget(META_KEY, TIME_ENTRY);
  if (time) await target.hset(META_KEY, TIME_ENTRY, time);
  const mode = JSON.stringify({ quiesced: true, restoredAtMs: nowMs } satisfies ModeRecord);
  for (const agentId of new Set([...stored, ...agentIds.map((name) => names.stored("agent", name))]))
    await target.hset(agentKey(agentId, MODE_STATE), MODE_ENTRY, mode);
  await target.hset(META_KEY, ID_ENTRY, id, "epoch", nowMs, "format", FORMAT_VERSION);
  return id;
}

/** Copies a snapshot into an empty store, with every agent quiesced. */
export async function restoreBackup(place: RedisPlace, file: string, agentIds: string[]): Promise<void> {
  if (!existsSync(file)) throw new Refusal(`Nothing was restored: there is no file ${file}.`);
  using scratchDir = mkdtempDisposableSync(join(tmpdir(), "mcpl-"));
  const scratch = new PrivateRedis(scratchDir.path, () => {}, resolve(file));
  const backup = connectorFor(scratch.socketPath)();
  try {
    await scratch.start();
    await whenReady(backup, CONNECT_WAIT_MS);
    await using opened = await visitRedis(place, { visitor: false });
    await backup.select(await findOurs(backup, opened.redis.options.db ?? 0));
    rememberId(place.dataDir, await copyStore(backup, opened.redis, agentIds));
  } catch (error) {
    throw new Refusal(`${file} was not restored: ${messageOf(error).replace(/\.$/, "")}.`);
  } finally {
    backup.disconnect();
    await scratch.stop();
  }
}
