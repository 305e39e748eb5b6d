import { expect, onTestFinished, test } from "vitest";
import { startRig } from "../rig/index.js";
import { startSentinel } from "./sentinel.js";

async function startUnderSentinel(channels: string[]) {
  const started = await startRig({ channels, start: false });
  const sentinel = await startSentinel(started.rig.dir);
  onTestFinished(sentinel.close);
  const env = { REDIS_URL: sentinel.url };
  await started.gateway.start({ env });
  return { gateway: started.gateway, server: started.server, sentinel, env };
}

test("every write that was acknowledged survives a failover, and the gateway goes on unaided", async () => {
  const channels = Array.from({ length: 200 }, (_, n) => `c${n}`);
  const { gateway, server, sentinel, env } = await startUnderSentinel(channels);
  const open = (channelId) => gateway.call("channel_open", { channelId });
  const before = await Promise.all(channels.slice(0, 100).map(open));
  const [during] = await Promise.all([Promise.all(channels.slice(100).map(open)), sentinel.master.kill()]);
  const heard = server.mention("c0", "said during the failover");
  expect(before.every(({ code }) => code === "done")).toBe(true);
  expect((await heard).result.accepted).toBe(true);
  await expect.poll(async () => (await gateway.health()).store).toBe("up");

  await gateway.restart({ env, graceful: true });
  const { data } = await gateway.call("channel_list", { state: "open", limit: 1000 });
  const stored = new Set(data.channels.map(({ channelId }) => channelId));
  for (const { effect, data } of [...before, ...during].filter(({ effect }) => effect !== "unknown")) {
    expect([data.channelId, stored.has(data.channelId)]).toEqual([data.channelId, effect !== "none"]);
  }
  expect(await gateway.heard()).toEqual(["said during the failover"]);
});

test("a write that no replica confirms is unconfirmed, and nothing is sent", async () => {
  const { gateway, server, sentinel } = await startUnderSentinel(["ops"]);
  // Paused, they take no writes from their master.
  await Promise.all(sentinel.replicas.map(({ client }) => client.call("CLIENT", "PAUSE", "60000", "WRITE")));
  const outcome = await gateway.call("channel_open", { channelId: "ops" });
  expect(`${outcome.code} ${outcome.effect}`).toMatch(/^(store-unconfirmed unknown|store-refused none)$/);
  expect(server.openChannels()).toEqual([]);
  expect((await gateway.anonymous.get("/health")).status).toBe(503);

  await Promise.all(sentinel.replicas.map(({ client }) => client.call("CLIENT", "UNPAUSE")));
  await expect.poll(async () => (await gateway.health()).store).toBe("up");
  await expect.poll(() => server.openChannels()).toEqual(outcome.effect === "unknown" ? ["ops"] : []);
});
