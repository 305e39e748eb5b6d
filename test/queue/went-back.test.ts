import { join } from "node:path";
import { expect, test } from "vitest";
import { freePort } from "../rig/free-port.js";
import { startRig as startRealRig } from "../rig/index.js";
import { ExternalRedis, startRig, until } from "../simulator/rig.js";

const HALTED = { status: "degraded", mode: "quiesced", troubles: ["store-went-back"] };

/** A store that can go back to when a post, which has since gone out, was still waiting. */
async function postedSinceCheckpoint(start: typeof startRealRig = startRig, durability = "strict") {
  const rig = await start({ redis: true, gatewayConfig: { leaseMs: 2000, durability } });
  const { gateway, server, redis } = rig;
  await server.drop();
  await gateway.call("channel_publish", {
    channelId: "ops",
    content: "once",
    whenDown: "queue",
    requestId: "k",
  });
  const goBack = await redis.checkpoint();
  await server.restore();
  await expect.poll(async () => (await gateway.get("/v1/posts/k")).body.state).toBe("posted");
  return { rig, gateway, server, goBack };
}

async function expectTreatedAsRestore(gateway, server) {
  await expect.poll(() => gateway.health()).toMatchObject(HALTED);
  await expect.poll(async () => (await gateway.get("/v1/posts/k")).body.state).toBe("unconfirmed");
  await gateway.admin.post("/admin/resume");
  await expect.poll(() => gateway.health()).toMatchObject({ status: "ok", mode: "serving" });
  const notices = (await gateway.events()).filter(({ code }) => code === "store-went-back");
  expect(notices).toMatchObject([{ wake: true }]);
  await gateway.call("channel_publish", { channelId: "ops", content: "next" });
  expect(server.postedTexts()).toEqual(["once", "next"]);
}

test("a store that goes back under a running gateway is treated as restored", async () => {
  const { gateway, server, goBack } = await postedSinceCheckpoint(startRealRig);
  await goBack();
  await expectTreatedAsRestore(gateway, server);
  expect(gateway.traces("store:went-back")).toHaveLength(1);
});

test("so is one that went back while the gateway was dead, and restarts neither lift nor repeat that", async () => {
  const { gateway, server, goBack } = await postedSinceCheckpoint(startRealRig, "relaxed");
  await gateway.kill();
  await goBack();
  await gateway.start();
  await gateway.restart({ graceful: true });
  await expectTreatedAsRestore(gateway, server);
});

test("a standby notices the writes that a dead holder lost, and the holder's return halts nothing again", async () => {
  const { rig, gateway, server, goBack } = await postedSinceCheckpoint();
  const standby = rig.addGateway();
  await standby.start();
  await gateway.kill();
  await goBack();
  await expectTreatedAsRestore(standby, server);
  await gateway.start();
  expect(await gateway.health()).toMatchObject({ mode: "serving" });
});

test("a new replica's writes don't hide what was lost from the one that remembers", async () => {
  const { rig, gateway, goBack } = await postedSinceCheckpoint();
  await gateway.kill();
  await goBack();
  const fresh = rig.addGateway();
  await fresh.start();
  for (let count = 0; count < 30; count++) await rig.server.push(`${count}`);
  await gateway.start({ waitFor: "ready" });
  await expect.poll(() => fresh.health()).toMatchObject(HALTED);
});

test("a store that lost only renewals of leases goes on", async () => {
  const { gateway, server, redis } = await startRig({ redis: true, gatewayConfig: { leaseMs: 1000 } });
  const beats = async () =>
    Number(Object.values(await redis.client.hgetall("mcpl:replicas"))[0].split(" ")[1]);
  const renewed = async () => {
    const before = await beats();
    await until("renewals", async () => (await beats()) > before + 3);
  };
  await renewed();
  const goBack = await redis.checkpoint();
  await renewed();
  await goBack();
  await renewed();
  await expect.poll(() => gateway.health()).toMatchObject({ status: "ok", mode: "serving" });
  expect(server.sessions).toHaveLength(1);
});

test("an unreadable record of progress stops the boot by name", async () => {
  const { gateway, simulation } = await startRig();
  await gateway.stop();
  const file = join(gateway.dataDir, "store-progress");
  simulation.files.set(file, "junk");
  expect(await gateway.failToStart()).toMatchObject({ code: 1, stderr: expect.stringContaining(file) });
});

test("a replica doesn't make up for a master that doesn't sync", async ({ onTestFinished }) => {
  const port = `${await freePort()}`;
  const quick = ["--repl-diskless-sync-delay", "0"];
  const args = ["--appendonly", "no", "--port", port, "--bind", "127.0.0.1", ...quick];
  const { rig, gateway, redis } = await startRealRig({ redis: args, start: false });
  const announced = ["--replica-announce-port", "1"];
  const replica = new ExternalRedis(join(rig.dir, "replica"), [
    "--replicaof",
    "127.0.0.1",
    port,
    ...announced,
  ]);
  onTestFinished(() => replica.close());
  await replica.start();
  await until("the replica", async () => (await redis.client.info("replication")).includes("state=online"));
  expect((await gateway.failToStart()).stderr).toContain("appendfsync always");
});

test("writes stop while a running master doesn't sync, and the log says what to set", async () => {
  const { gateway, redis } = await startRig({ redis: true });
  await redis.client.config("SET", "appendfsync", "everysec");
  await expect.poll(() => gateway.traces("store:down").at(-1)?.reason).toContain("appendfsync always");
  expect((await gateway.call("channel_open", { channelId: "ops" })).code).toBe("store-refused");
  await redis.client.config("SET", "appendfsync", "always");
  await expect.poll(async () => (await gateway.health()).status).toBe("ok");
});
