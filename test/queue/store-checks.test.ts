import { join } from "node:path";
import { expect, test } from "vitest";
import { channelTools, DONE } from "../lifecycle/channel-tools.js";
import { startRig as startRealRig } from "../rig/index.js";
import { startRig } from "../simulator/rig.js";

test.each([
  ["appendfsync always", ["--appendfsync", "everysec"]],
  ["appendonly yes", ["--appendonly", "no"]],
  ["maxmemory-policy noeviction", ["--maxmemory-policy", "allkeys-lru"]],
])("a Redis that can lose writes is refused, with the advice to set %s", async (advice, args) => {
  const { gateway, server, redis } = await startRig({ redis: args, start: false });
  const { code, stderr } = await gateway.failToStart();
  expect(code).toBe(1);
  expect(stderr).toContain(advice);
  expect(server.sessions).toEqual([]);
  expect(await redis.client.keys("*")).toEqual([]);
});

test("relaxed durability accepts such a Redis", async () => {
  const { gateway } = await startRig({
    redis: ["--appendonly", "no"],
    gatewayConfig: { durability: "relaxed" },
  });
  expect(await channelTools(gateway).open("ops")).toMatchObject(DONE);
});

test("a store in a newer format stops the boot and is left alone", async () => {
  const { gateway, server, redis } = await startRig({ redis: true });
  await gateway.stop();
  await redis.client.hset("mcpl:meta", "format", "999");
  const { code, stderr } = await gateway.failToStart();
  expect(code).toBe(1);
  expect(stderr).toMatch(/format version 999/);
  expect(await redis.client.hget("mcpl:meta", "format")).toBe("999");
  expect(server.sessions).toHaveLength(1);
});

test("an emptied store is reported while running and at boot, until the step that accepts it", async () => {
  const { gateway, server, redis, simulation } = await startRig({ redis: true, channels: ["ops", "dev"] });
  const { open } = channelTools(gateway);
  await open("ops");
  await redis.restart({ empty: true });
  await expect.poll(() => gateway.output.join("\n")).toMatch(/emptied or swapped.*store-id/);
  expect((await gateway.anonymous.get("/health")).status).toBe(503);
  expect(await open("dev")).toMatchObject({ code: "store-refused" });
  expect(server.openChannels()).toEqual(["ops"]);

  await gateway.kill();
  const idFile = join(gateway.dataDir, "store-id");
  const { code, stderr } = await gateway.failToStart();
  expect(code).toBe(1);
  expect(stderr).toMatch(/empt/);
  expect(stderr).toContain(`delete ${idFile}`);

  simulation.files.delete(idFile);
  await gateway.start();
  expect(await gateway.channel("ops")).toMatchObject({ desired: "closed" });
});

test("another gateway's store is refused as swapped", async () => {
  const [ours, theirs] = await Promise.all([startRig({ redis: true }), startRig({ redis: true })]);
  await Promise.all([ours.gateway.stop(), theirs.gateway.stop()]);
  const { code, stderr } = await ours.gateway.failToStart({ env: { REDIS_URL: theirs.redis.url } });
  expect(code).toBe(1);
  expect(stderr).toMatch(/swapped/);
  await ours.gateway.start();
});

test("a state that Redis won't let us read stops the boot, and says that starting again can help", async () => {
  const { gateway, redis } = await startRealRig({ redis: true });
  await gateway.stop();
  await redis.client.acl("SETUSER", "default", "resetkeys", "~mcpl:[^s]*");
  const { code, stderr } = await gateway.failToStart();
  expect(code).toBe(1);
  expect(stderr).toMatch(/read error.*Starting again can help/);
});
