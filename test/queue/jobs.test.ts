import { expect, test } from "vitest";
import { startRig, tokenOf } from "../rig/index.js";

const INFO = "\r\ninfo\r\n";

const blockedClients = async (redis) =>
  Number(/blocked_clients:(\d+)/.exec(await redis.client.info("clients"))![1]);

test("connections that break as an agent's job queue starts freeze nothing, and the queue comes back", async () => {
  const { rig, gateway, redis } = await startRig({ redis: true });
  await expect.poll(() => blockedClients(redis)).toBe(1);
  // BullMQ asks for the version on each of its three connections, just after ioredis has asked whether it is ready.
  const isVersionCheck = (request, previous) => request.endsWith(INFO) && previous.endsWith(INFO);
  for (let n = 0; n < 3; n++) void redis.proxy.dropRequest(isVersionCheck);
  rig.configure(({ agents }) => (agents.bob = { token: tokenOf("bob"), servers: [] }));
  await gateway.admin.post("/admin/reload");
  await expect.poll(() => gateway.traces("job:queue-error")).not.toEqual([]);

  await expect.poll(() => blockedClients(redis)).toBe(2);
  const bob = gateway.as("bob");
  await bob.call("sleep", { seconds: 0.1 });
  await expect.poll(() => bob.events()).toMatchObject([{ type: "notice" }]);
});

test("a job queue that Redis refuses waits until writes are taken again, and no wake-up is lost", async () => {
  const { gateway, redis } = await startRig({ redis: true });
  await gateway.call("sleep", { seconds: 0.5 });
  await redis.refuseWrites("NOREPLICAS");
  await expect.poll(() => gateway.traces("job:queue-error")).not.toEqual([]);
  await expect.poll(() => blockedClients(redis)).toBe(0);
  await redis.allowWrites();
  await expect.poll(() => blockedClients(redis)).toBe(1);
  await expect.poll(() => gateway.events()).toMatchObject([{ type: "notice" }]);
});
