import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { z } from "zod";
import { systemClock } from "../../src/contract/clock.js";
import { Store } from "../../src/queue/store.js";
import { ExternalRedis } from "../rig/index.js";

const dataDir = mkdtempSync(join(tmpdir(), "mcpl-"));
const redis = new ExternalRedis(join(dataDir, "redis"));
await Promise.all([redis.proxy.listen(), redis.start()]);
let aheadMs = 0;
const clock = { ...systemClock, nowMs: () => Date.now() + aheadMs };
const trace = () => {};
const shared = await Store.open(
  { dataDir, redisUrl: redis.url, durability: "strict", leaseMs: 60_000 },
  clock,
  trace,
);
const { store } = (await shared.acquire("ada", trace))!;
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
    store.persist((batch) => {
      texts.set(batch, `t${n}`, "x".repeat(1_500_000));
      marks.setSoon("last", n);
    });
  await redis.refuseWrites();
  const landed = Promise.all([1, 2, 3, 4, 5, 6, 7].map(write));
  await expect.poll(() => store.mayAct).toBe(false);

  const commands = await commandsDuring(() => redis.allowWrites().then(() => landed));
  const written = commands
    .filter(([name, key]) => name === "HSET" && key !== store.key("lease"))
    .map(([, , ...args]) => args.filter((arg) => arg.length < 10).join(" "));
  expect(written).toEqual(["t1 t2 t3", "last 3", "t4 t5 t6", "last 6", "t7", "last 7"]);
});

test("keys that are all due together are forgotten a part at a time, and newer ones stay", async () => {
  const seen = await store.seenSet({ ...spec("seen"), keepMs: 600_000 });
  for (let part = 0; part < 12; part++, aheadMs += 1000)
    await store.persist((batch) => Array.from({ length: 1000 }, (_, n) => seen.add(batch, `${part}:${n}`)));
  aheadMs += 600_000;
  await store.persist((batch) => seen.add(batch, "new"));

  const commands = await commandsDuring(() => seen.prune());
  expect(commands.filter(([name]) => name === "ZREMRANGEBYSCORE")).toSatisfy((parts) => parts.length > 1);
  expect(await redis.client.zrange(store.key("seen"), 0, "-1")).toEqual(["new"]);
});
