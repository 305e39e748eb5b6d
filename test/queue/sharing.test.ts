import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { z } from "zod";
import { systemClock } from "../../util/clock.js";
import { serverKey } from "../../queue/keys.js";
import { Store } from "../../queue/store.js";
import { ExternalRedis, startRig, tokenOf, until } from "../rig/index.js";

const dataDir = mkdtempSync(join(tmpdir(), "mcpl-"));
const redis = new ExternalRedis(join(dataDir, "redis"));
await Promise.all([redis.proxy.listen(), redis.start()]);
const trace = () => {};
const options = { dataDir, redisUrl: redis.url, durability: "strict", leaseMs: 60_000 } as const;
const [ours, theirs] = [
  await Store.open(options, systemClock, trace),
  await Store.open(options, systemClock, trace),
];

afterAll(async () => {
  await Promise.all([ours.close(), theirs.close()]);
  await redis.close();
  rmSync(dataDir, { recursive: true });
});

/** An agent with one table: its first server's, or else its own. */
async function hold(agentId: string, serverIds: string[] = []) {
  const { store } = (await ours.acquire(agentId, trace, serverIds))!;
  const key = serverIds[0] ? serverKey(serverIds[0], "notes") : store.key("notes");
  const table = await store.table({ name: "notes", key, schema: z.string(), loses: "them" });
  const write = async (text: string, ifCommitFails: "refuse" | "retry" = "refuse") =>
    (await store.change(ifCommitFails, (change) => table.set(change, "note", text))).status;
  return { store, key, write, stored: () => redis.client.hget(key, "note") };
}

const commitsSoFar = async () => Number(await redis.client.hget("mcpl:meta", "writes"));

test("agents share a commit, in which one's wrong-typed key or lost lease fails it alone", async () => {
  const agents = await Promise.all(["sound", "wrong-typed", "deposed", "robbed"].map((id) => hold(id, [id])));
  await redis.client.set(agents[1].key, "text");
  await redis.client.hdel("mcpl:ownership", "agent:deposed", "server:robbed");
  const before = await commitsSoFar();
  const last = await hold("last");

  const statuses = await Promise.all([...agents, last].map(({ write }) => write("x")));
  expect(statuses).toEqual(["stored", "refused", "refused", "refused", "stored"]);
  expect(agents.map(({ store }) => store.deposed)).toEqual([false, false, true, true]);
  expect([await agents[2].stored(), await agents[3].stored(), last.store.mayAct]).toEqual([null, null, true]);
  expect(await commitsSoFar()).toBe(before + 1);
});

test("an agent with a long backlog takes turns with the others", async () => {
  const [flooded, quiet] = await Promise.all([hold("flooded"), hold("quiet")]);
  let landed = 0;
  const text = "x".repeat(4_000_000);
  const flood = Array.from({ length: 8 }, () => flooded.write(text, "retry").then(() => landed++));
  await quiet.write("x");
  expect(landed).toBeLessThanOrEqual(2);
  await Promise.all(flood);
});

test("a commit that follows a refused one can't land without it", async () => {
  const { store, key, write } = await hold("eager");
  const other = await store.table({ name: "other", key: store.key("other"), schema: z.int(), loses: "it" });
  await redis.client.set(key, "text");
  redis.proxy.freeze();
  const first = write("first");
  await new Promise(setImmediate);
  const second = store.change("refuse", (change) => other.set(change, "n", 1));
  await new Promise(setImmediate);
  redis.proxy.mend();
  expect([await first, (await second).status]).toEqual(["refused", "refused"]);
  await until("the next commit", () => store.mayAct);
  expect([await redis.client.exists(store.key("other")), store.deposed]).toEqual([0, false]);
});

test("a server goes to another agent only after its last write, and takes none from the first after that", async () => {
  const first = await hold("first", ["moving"]);
  const { store: next } = (await theirs.acquire("next", trace, ["moving", "own"]))!;
  expect([next.holdsServer("moving"), next.holdsServer("own")]).toEqual([false, true]);

  await redis.refuseWrites();
  const held = first.write("held", "retry");
  const released = first.store.releaseServer("moving");
  await next.takeServers(["moving"]);
  expect(next.holdsServer("moving")).toBe(false);
  await redis.allowWrites();
  await Promise.all([held, released]);
  await next.takeServers(["moving"]);
  expect(next.holdsServer("moving")).toBe(true);

  expect(await first.write("late")).toBe("refused");
  await first.write("late", "retry");
  expect([await first.stored(), first.store.mayAct]).toEqual(['"held"', true]);
});

test("an agent whose taking was never answered is freed for other replicas", async () => {
  const [acquired] = await Promise.all([
    ours.acquire("unheard", trace),
    redis.proxy.dropReply("agent:unheard"),
  ]);
  expect(acquired).toBeUndefined();
  await until("another to take it", () => theirs.acquire("unheard", trace));
});

test("idle agents cost no connection and no write", async () => {
  const { rig, gateway, redis: store } = await startRig({ redis: true });
  const stat = async (name: string) =>
    Number(new RegExp(`${name}:(\\d+)`).exec(await store.client.info())![1]);
  const beats = async () => Number((await store.client.hvals("mcpl:replicas"))[0].split(" ")[1]);
  const cost = async () => {
    const [from, bytes] = [await beats(), await stat("aof_current_size")];
    await until("some heartbeats", async () => (await beats()) >= from + 4);
    const bytesPerBeat = ((await stat("aof_current_size")) - bytes) / ((await beats()) - from);
    return { bytesPerBeat, clients: await stat("connected_clients") };
  };
  await cost();
  const alone = await cost();
  rig.configure(({ agents }) => {
    for (let n = 0; n < 50; n++) agents[`idle${n}`] = { token: tokenOf(`idle${n}`), servers: [] };
  });
  await gateway.admin.post("/admin/reload");
  await expect.poll(() => gateway.traces("lease:acquired")).toHaveLength(51);
  await cost();
  const many = await cost();
  expect(many.clients).toBe(alone.clients);
  expect(many.bytesPerBeat).toBeLessThan(2 * alone.bytesPerBeat);
});

test("a busy state learns without Redis that a name is new, and never takes an old one for new", async () => {
  const names = (prefix: string) => Array.from({ length: 1500 }, (_, n) => `${prefix} "é" ${n}`);
  const take = async () => {
    const { store } = (await ours.acquire("busy", trace))!;
    const spec = { name: "names", loses: "them", keepMs: 60_000 };
    const seen = await store.seenSet({ ...spec, key: store.key("seen") });
    const archive = await store.archive({
      ...spec,
      key: store.key("old"),
      schema: z.int(),
      shelves: ["all"],
    });
    const add = (added: string[]) =>
      store.change("retry", (change) => {
        for (const name of added) seen.add(change, name);
        for (const name of added) archive.put(change, name, 1, "all");
      });
    const find = (name: string) =>
      store.withLookups(async (lookups) => {
        await Promise.all([seen.load(lookups, [name]), archive.load(lookups, [name])]);
        return [seen.peek(name), archive.peek(name) === 1, (await archive.get(name)) === 1];
      });
    const findAll = async (asked: string[]) => new Set((await Promise.all(asked.map(find))).flat());
    return { store, add, find, findAll };
  };
  const lookupsSoFar = async () =>
    (await redis.client.info("commandstats")).match(/cmdstat_zmscore:calls=\d+/)![0];

  const first = await take();
  await first.add(names("of the last holder"));
  await first.store.release();

  const { store, add, find, findAll } = await take();
  const uncommitted = add(names("on its way"));
  expect(await findAll(names("never added"))).toEqual(new Set([false]));
  await Promise.all([uncommitted, add(names("during the scan"))]);
  await until("a lookup that spares Redis", async () => {
    const before = await lookupsSoFar();
    await find("never added");
    return (await lookupsSoFar()) === before;
  });
  await add(names("after the scan"));
  for (const prefix of ["of the last holder", "on its way", "during the scan", "after the scan"])
    expect(await findAll(names(prefix))).toEqual(new Set([true]));
  await store.release();
});
