import { expect, test } from "vitest";
import { startRig } from "../rig/index.js";

const usedBytes = async (redis) => Number(/used_memory:(\d+)/.exec(await redis.client.info("memory"))![1]);

test("health is degraded from 80% of maxmemory", async () => {
  const { gateway, redis } = await startRig({ redis: true });
  await redis.client.setrange("ballast", 30_000_000, "x");
  await redis.client.config("SET", "maxmemory", Math.round((await usedBytes(redis)) / 0.85));
  await expect
    .poll(() => gateway.health())
    .toMatchObject({ status: "degraded", troubles: ["store-nearly-full"] });
  await redis.client.del("ballast");
  await expect.poll(async () => (await gateway.health()).status).toBe("ok");
});

test.each(["running", "restarted"])("acknowledging frees a full Redis under a %s gateway", async (how) => {
  const { gateway, server, redis } = await startRig({ redis: true });
  // Each is long enough to be stored in pieces.
  for (let count = 0; count < 20; count++) await server.push(`${count} `.padEnd(500_000, "x"));
  await redis.client.config("SET", "maxmemory", (await usedBytes(redis)) - 4_000_000);
  if (how === "restarted") await gateway.restart({ graceful: true, waitFor: "ready" });
  const held = how === "running" ? server.push("held") : undefined;
  await expect.poll(async () => (await gateway.health()).status).toBe("unavailable");

  for (let more = true; more;) {
    const page = await gateway.inbox();
    await gateway.ack(page.cursor);
    more = page.more;
  }
  await expect.poll(async () => (await gateway.health()).status).toBe("ok");
  await (held ?? server.push("held"));
  expect(await gateway.events()).toMatchObject([{ content: [{ text: "held" }] }]);
});
