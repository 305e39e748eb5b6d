import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { z } from "zod";
import { sleep, systemClock } from "../../util/clock.js";
import { Blobs } from "../../queue/blobs.js";
import { EventLog, START } from "../../queue/event-log.js";
import { serverKey } from "../../queue/keys.js";
import { Store } from "../../queue/store.js";
import { ExternalRedis } from "../rig/index.js";

const dataDir = mkdtempSync(join(tmpdir(), "mcpl-"));
const redis = new ExternalRedis(join(dataDir, "redis"));
await Promise.all([redis.proxy.listen(), redis.start()]);
let aheadMs = 0;
const clock = {
  ...systemClock,
  nowMs: () => Date.now() + aheadMs,
  agoMs: (ms) => Date.now() + aheadMs - ms,
  // The sweep of pieces comes about a second after a write.
  after: (ms, callback) => systemClock.after(ms >= 1000 && ms < 2000 ? 20 : ms, callback),
};
const trace = () => {};
const shared = await Store.open(
  { dataDir, redisUrl: redis.url, durability: "strict", leaseMs: 60_000 },
  clock,
  trace,
);
const { store } = (await shared.acquire("ada", trace, ["acme"]))!;
const spec = (name) => ({ name, key: store.key(name), loses: "nothing" });

afterAll(async () => {
  store.close();
  await shared.close();
  await redis.close();
  rmSync(dataDir, { recursive: true });
});

/** The commands that Redis runs during `work`. */
async function commandsDuring(work) {
  const monitor = await redis.client.monitor();
  const commands: string[][] = [];
  monitor.on("monitor", (_, [name, ...args]) =>
    commands.push([name.toUpperCase(), ...args.map((arg) => arg.slice(0, 40))]),
  );
  await work();
  await redis.client.echo("over");
  await expect.poll(() => commands.some(([name]) => name === "ECHO")).toBe(true);
  monitor.disconnect();
  return commands;
}

test("a backlog of large writes lands in several commits, in order, each with the mark that it set", async () => {
  const texts = await store.table({ ...spec("texts"), schema: z.string() });
  const marks = await store.table({ ...spec("marks"), schema: z.number() });
  const write = (n) =>
    store.change("retry", (change) => {
      texts.set(change, `t${n}`, "x".repeat(200_000));
      marks.set(change, "last", n);
    });
  await redis.refuseWrites();
  const landed = Promise.all([1, 2, 3, 4, 5, 6, 7].map(write));
  await expect.poll(() => store.mayAct).toBe(false);

  const commands = await commandsDuring(() => redis.allowWrites().then(() => landed));
  const written = commands
    .filter(([name, key]) => name === "HSET" && key.startsWith(store.key("")))
    .map(([, , ...args]) => args.filter((arg) => arg.length < 10).join(" "));
  expect(written).toEqual(["t1 t2 t3", "last 3", "t4 t5 t6", "last 6", "t7", "last 7"]);
});

test("keys that are all due together are forgotten a part at a time, and newer ones stay", async () => {
  const seen = await store.seenSet({ ...spec("seen"), keepMs: 600_000 });
  for (let part = 0; part < 12; part++, aheadMs += 1000)
    await store.change("retry", (change) =>
      Array.from({ length: 1000 }, (_, n) => seen.add(change, `${part}:${n}`)),
    );
  aheadMs += 600_000;
  await store.change("retry", (change) => seen.add(change, "new"));

  const commands = await commandsDuring(() => seen.prune());
  expect(commands.filter(([name]) => name === "ZREMRANGEBYSCORE")).toSatisfy((parts) => parts.length > 1);
  expect(await redis.client.zrange(store.key("seen"), 0, "-1")).toEqual(["new"]);
});

test("while too much is unlanded, producers wait and callers are refused at once", async () => {
  const texts = await store.table({ ...spec("backlog"), schema: z.string() });
  const text = "x".repeat(2_000_000);
  redis.proxy.freeze();
  const landed: Promise<{ status: string }>[] = [];
  while (!store.whenRoom() && landed.length < 100)
    landed.push(store.change("retry", (change) => texts.set(change, "held", text)));
  const room = store.whenRoom();
  expect(landed).toHaveLength(32);
  expect(await store.change("refuse", (change) => texts.set(change, "asked", "x"))).toEqual({
    status: "refused",
  });
  redis.proxy.mend();
  await room;
  expect(new Set((await Promise.all(landed)).map(({ status }) => status))).toEqual(new Set(["stored"]));
});

test("a prune that overtakes held writes on a full Redis spares the record that one of them renews", async () => {
  const archive = await store.archive({
    ...spec("records"),
    schema: z.string(),
    shelves: ["all"],
    keepMs: 1000,
  });
  await store.change("retry", (change) =>
    ["old", "renewed"].forEach((id) => archive.put(change, id, "first", "all")),
  );
  aheadMs += 2000;
  await redis.refuseWrites();
  const held = store.change("retry", (change) => archive.put(change, "renewed", "second", "all"));
  await archive.prune();
  expect(await redis.client.hkeys(store.key("records"))).toEqual(["renewed"]);
  await redis.allowWrites();
  await held;
  expect(await archive.get("renewed")).toBe("second");
});

const PIECE = 256 << 10;
const LONG_TEXT = `${"é".repeat(PIECE - 2)}😀${"語".repeat(3 * PIECE)}`;
const piecesOf = async (state, key = store.key("pieces")) =>
  (await redis.client.hkeys(key)).filter((name) => name.includes(`:${state} `));
const tableOf = (name) => store.table({ ...spec(name), schema: z.string() });

test("a long value goes in pieces, comes back whole, and its pieces leave with it", async () => {
  const texts = await tableOf("long");
  const set = (text) => store.change("refuse", (change) => texts.set(change, "an id", text));
  const commands = await commandsDuring(() => set(LONG_TEXT));
  expect(commands.filter(([name, , , , , key]) => name.startsWith("EVAL") && key).length).toBeGreaterThan(2);
  expect((await tableOf("long")).get("an id") === LONG_TEXT).toBe(true);
  expect(await piecesOf("long")).toHaveLength(5);

  await set("x".repeat(PIECE));
  await expect.poll(() => piecesOf("long")).toHaveLength(2);
  expect((await tableOf("long")).get("an id")).toHaveLength(PIECE);
  await store.change("refuse", (change) => texts.delete(change, "an id"));
  await expect.poll(() => piecesOf("long")).toEqual([]);
});

test("a change with many values that each fit a piece is spread over commits too", async () => {
  const records = await store.archive({ ...spec("many"), schema: z.string(), shelves: ["all"], keepMs: 1e9 });
  const ids = Array.from({ length: 12 }, (_, n) => `${n}`);
  await store.change("refuse", (change) =>
    ids.forEach((id) => records.put(change, id, id.padEnd(100_000), "all")),
  );
  expect(await piecesOf("many")).toHaveLength(12);
  expect((await records.list("all", 12)).filter(([id, text]) => text === id.padEnd(100_000))).toHaveLength(
    12,
  );
});

test("a change that is refused after some pieces have landed shows nothing and leaves nothing", async () => {
  const texts = await tableOf("refused");
  await redis.client.set(store.key("refused"), "of the wrong type");
  const { status } = await store.change("refuse", (change) => texts.set(change, "id", LONG_TEXT));
  expect([status, texts.get("id")]).toEqual(["refused", undefined]);
  await redis.client.del(store.key("refused"));
  await expect.poll(() => piecesOf("refused")).toEqual([]);
});

test("a sweep spares the pieces of a value whose reference is still to land", async () => {
  const texts = await tableOf("late");
  await store.change("refuse", (change) => texts.set(change, "earlier", "x".repeat(PIECE)));
  // This has a sweep come soon.
  await store.change("refuse", (change) => texts.delete(change, "earlier"));
  await redis.client.set(store.key("late"), "of the wrong type");
  const landed = store.change("retry", (change) => texts.set(change, "id", LONG_TEXT));
  await expect.poll(() => store.mayAct).toBe(false);
  await sleep(systemClock, 100);
  await redis.client.del(store.key("late"));
  await landed;
  expect((await tableOf("late")).get("id") === LONG_TEXT).toBe(true);
});

test("a value that fills Redis halfway through is still taken whole", async () => {
  const texts = await tableOf("filling");
  const used = Number(/used_memory:(\d+)/.exec(await redis.client.info("memory"))![1]);
  await redis.client.config("SET", "maxmemory", used + 4e6);
  const { status } = await store.change("refuse", (change) => texts.set(change, "id", "x".repeat(8e6)));
  await redis.client.config("SET", "maxmemory", 0);
  expect(status).toBe("stored");
  await expect.poll(() => store.mayAct).toBe(true);
});

test("a value that fills Redis lets none of those behind it in", async () => {
  const texts = await tableOf("overfilling");
  const used = Number(/used_memory:(\d+)/.exec(await redis.client.info("memory"))![1]);
  await redis.client.config("SET", "maxmemory", used + 3e6);
  const writes = Array.from({ length: 8 }, (_, n) =>
    store.change("refuse", (change) => texts.set(change, `${n}`, "x".repeat(4.1e6))),
  );
  const statuses = (await Promise.all(writes)).map(({ status }) => status);
  await redis.client.config("SET", "maxmemory", 0);
  expect(statuses).toEqual(["stored", ...Array(7).fill("refused")]);
  await expect.poll(() => store.mayAct).toBe(true);
});

test("a server's long value lies with the server's state", async () => {
  const texts = await store.table({ ...spec("own"), key: serverKey("acme", "own"), schema: z.string() });
  await store.change("refuse", (change) => texts.set(change, "id", LONG_TEXT));
  expect(await piecesOf("own", serverKey("acme", "pieces"))).toHaveLength(5);
  await store.change("refuse", (change) => texts.delete(change, "id"));
  await expect.poll(() => redis.client.exists(serverKey("acme", "pieces"))).toBe(0);
});

test("a long event counts at its whole size in a page, and its pieces leave with a trim", async () => {
  const log = new EventLog(store, spec("log"));
  const entries = ["short", LONG_TEXT, LONG_TEXT, "short"].map((id, index) => ({
    at: { ...START, ms: 1, n: index + 1 },
    json: JSON.stringify({ id }),
  }));
  const [first, second, third, last] = entries.map(({ at }) => at);
  await store.change("retry", (change) => entries.forEach((entry) => log.append(change, entry)));
  const numbersAfter = async (at, bytes) => (await log.page(at, last, 10, bytes)).map(({ at }) => at.n);
  expect(await numbersAfter(START, 6 * PIECE)).toEqual([1, 2]);
  expect(await numbersAfter(first, 10)).toEqual([2]);
  expect((await log.at(third))?.json === entries[2].json).toBe(true);
  expect((await log.textsAt(["1-2", "1-3"], 10)).map((json) => json === entries[1].json)).toEqual([true]);

  await store.change("retry", (change) => log.trimThrough(change, second));
  await expect.poll(() => piecesOf("log")).toHaveLength(5);
  expect(await numbersAfter(START, 6 * PIECE)).toEqual([3, 4]);
});

test("a value that has lost a piece is refused by name", async () => {
  const [texts, blobs] = [await tableOf("torn"), await Blobs.restore(store, spec("torn-blobs"))];
  const { value: id } = await store.change("refuse", (change) => {
    texts.set(change, "id", LONG_TEXT);
    return blobs.put(change, { mimeType: "image/png", base64: "A".repeat(2 * PIECE) });
  });
  for (const state of ["torn", "torn-blobs"])
    await redis.client.hdel(store.key("pieces"), (await piecesOf(state))[0]);
  await expect(tableOf("torn")).rejects.toThrow(/the torn .* lost a piece in entry "id"/);
  await expect(blobs.get(id)).rejects.toThrow(/the torn-blobs .* lost a piece/);
});
