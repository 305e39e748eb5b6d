import { expect, test } from "vitest";
import { startRig } from "../simulator/rig.js";

const MARK = "third piece";
const TEXT = `${"é".repeat(600_000)}${MARK}${"x".repeat(600_000)}`;
const PIECES = "mcpl:agent:ada:pieces";
const SWEEP = { timeout: 90_000, interval: 5000 };

async function startWithOps() {
  const rig = await startRig({ redis: true, channels: ["ops"] });
  await rig.gateway.call("channel_open", { channelId: "ops" });
  return rig;
}

test("a crash halfway through a long message shows none of it, and its pieces are swept", async () => {
  const { gateway, server, redis } = await startWithOps();
  const dropped = redis.proxy.dropRequest(MARK);
  server.incoming("ops", TEXT).catch(() => {});
  await dropped;
  await gateway.kill();
  const left = await redis.client.hkeys(PIECES);
  expect([left.length > 0, await redis.client.xlen("mcpl:agent:ada:inbox")]).toEqual([true, 0]);

  await gateway.start();
  await expect.poll(() => redis.client.hkeys(PIECES), SWEEP).not.toContain(left[0]);
  // Catch-up has fetched it again.
  expect((await gateway.heard()).map((text) => text === TEXT)).toEqual([true]);
  expect(await redis.client.hlen(PIECES)).toBe(5);
});

test.each(["dropRequest", "dropReply"] as const)(
  "a long message is stored once and whole through a %s among its pieces",
  async (fault) => {
    const { gateway, server, redis } = await startWithOps();
    await Promise.all([redis.proxy[fault](MARK), server.incoming("ops", TEXT)]);
    await gateway.restart();
    expect((await gateway.heard()).map((text) => text === TEXT)).toEqual([true]);
  },
);

test("a long post that waits through a restart goes out whole, and leaves no piece", async () => {
  const { gateway, server, redis } = await startWithOps();
  await gateway.admin.post("/admin/quiesce");
  await gateway.call("channel_publish", { channelId: "ops", content: TEXT, whenDown: "queue" });
  await gateway.restart();
  await gateway.admin.post("/admin/resume");
  await expect.poll(() => server.postedTexts().map((text) => text === TEXT)).toEqual([true]);
  await expect.poll(() => redis.client.hlen(PIECES), SWEEP).toBe(0);
});
