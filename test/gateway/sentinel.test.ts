import { execFileSync } from "node:child_process";
import { statSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { CLI } from "../rig/gateway.js";
import { startRig } from "../rig/index.js";
import { startGuardedSentinel, startSentinel } from "./sentinel.js";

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

test("it serves and is backed up through a Sentinel that needs TLS and a password of its own", async () => {
  const { rig, gateway, server } = await startRig({ start: false });
  const { port, certificate, close } = await startGuardedSentinel(rig.dir, {
    master: "m@1",
    sentinel: "s+&2",
  });
  onTestFinished(close);
  const env = {
    REDIS_URL: `rediss+sentinel://:m%401@127.0.0.1:${port}/main?sentinelPassword=s+%262`,
    NODE_EXTRA_CA_CERTS: certificate,
  };
  await gateway.start({ env });
  expect((await gateway.call("channel_open", { channelId: "ops" })).code).toBe("done");
  expect(server.openChannels()).toEqual(["ops"]);

  const file = join(rig.dir, "backup.rdb");
  execFileSync(process.execPath, [CLI, "backup", file], {
    env: { ...env, PATH: process.env.PATH, DATA_DIR: gateway.dataDir },
  });
  expect(statSync(file).size).toBeGreaterThan(0);
});
