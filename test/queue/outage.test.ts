import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { asked, channelTools, DONE, refused } from "../lifecycle/channel-tools.js";
import { startRig as startRealRig } from "../rig/index.js";
import { startRig } from "../simulator/rig.js";

const OUTAGE_SECONDS = 15;

test("through 15 s without Redis, health is 503, no message is lost or doubled, and reconciling resumes", async () => {
  const { gateway, server, redis } = await startRig({ redis: true, channels: ["ops", "dev"] });
  const { open, close } = channelTools(gateway);
  await open("ops");
  const mend = server.fail("channels/open");
  await open("dev");
  await redis.kill();
  await expect.poll(async () => (await gateway.anonymous.get("/health")).status).toBe(503);
  expect(await close("ops")).toMatchObject(refused("store-refused", "retry-later"));
  const askedBefore = asked(server, "dev");
  mend();

  const texts = Array.from({ length: OUTAGE_SECONDS }, (_, second) => `at ${second} s`);
  const answers = [];
  let answered = 0;
  for (const text of texts) {
    answers.push(server.incoming("ops", text).finally(() => answered++));
    await sleep(1000);
    expect((await gateway.anonymous.get("/health")).status).toBe(503);
  }
  expect((await gateway.anonymous.get("/health/live")).status).toBe(200);
  expect(answered).toBe(0);
  expect(asked(server, "dev")).toEqual(askedBefore);

  await redis.start();
  for (const { result } of await Promise.all(answers))
    expect(result.results).toMatchObject([{ accepted: true }]);
  await expect.poll(() => server.openChannels()).toEqual(["dev", "ops"]);
  await expect.poll(() => gateway.health()).toMatchObject({ status: "ok", store: "up" });
  expect(await gateway.heard()).toEqual(texts);
  expect(server.sessions).toHaveLength(1);
});

test("a server that reconnects while Redis is away has its channels opened when Redis returns", async () => {
  const { gateway, server, redis } = await startRig({ redis: true });
  await channelTools(gateway).open("ops");
  await redis.kill();
  await expect.poll(() => gateway.health()).toMatchObject({ store: "down" });
  server.chat.put([{ id: "new", initiallyOpen: true }]);
  server.kill();
  await expect.poll(() => server.received("featureSets/update").length).toBe(2);
  expect(server.openChannels()).toEqual([]);
  await redis.start();
  await expect.poll(() => server.openChannels()).toEqual(["new", "ops"]);
});

test("the private Redis is started again if it dies", async () => {
  const { rig, gateway } = await startRealRig({ channels: ["ops", "dev"] });
  const { open } = channelTools(gateway);
  await open("ops");
  const pid = async () => Number(/process_id:(\d+)/.exec(await rig.store().info("server"))![1]);
  const first = await pid();
  process.kill(first, "SIGKILL");
  await expect.poll(pid).not.toBe(first);
  await expect.poll(() => gateway.call("channel_open", { channelId: "dev" })).toMatchObject(DONE);
  expect(await gateway.channel("ops")).toMatchObject({ desired: "open" });
  await expect.poll(() => gateway.traces("store:up")).toHaveLength(1);
  expect(await open("ops")).toMatchObject({ code: "already" });
});
