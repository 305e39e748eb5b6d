import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { FORMAT_VERSION } from "../../queue/identity.js";
import { startRig } from "../rig/index.js";
import { end, take, workOf } from "../turns/helpers.js";
import { LONG_TEXT, PICTURE, SAMPLE, WAKE_RULES, WORK_SAMPLE } from "./formats/sample.js";

const FORMATS = Array.from({ length: FORMAT_VERSION }, (_, index) => index + 1);

async function rigOn(saved: string, options) {
  const rig = await startRig({ ...options, start: false });
  await rig.redis.kill();
  copyFileSync(join(import.meta.dirname, "formats", `${saved}.rdb`), join(rig.redis.dir, "dump.rdb"));
  await rig.redis.start();
  return rig;
}

test.each(FORMATS)("a store saved in format %i opens whole", async (format) => {
  const { gateway, server, redis } = await rigOn(`${format}`, SAMPLE);
  const admin = gateway.withToken(JSON.parse((await redis.client.hget("mcpl:tokens", "operator"))!));
  await gateway.start();
  const get = async (path) => (await gateway.get(path)).body;

  expect(await gateway.health()).toMatchObject({ status: "ok", mode: "quiesced", servers: { gone: 1 } });
  expect(await get("/v1/settings")).toMatchObject({ wake: WAKE_RULES, inlineMaxChars: 5000 });
  expect(await get("/v1/usage")).toMatchObject({ messages: 5, posts: 1, toolCalls: 1 });
  expect((await get("/v1/servers/acme/checkpoints")).checkpoints).toMatchObject([{ checkpoint: "c1" }]);
  expect((await get("/v1/tools")).tools.map(({ name }) => name)).toContain("acme__note");
  expect((await gateway.call("channel_list")).data.channels).toMatchObject([
    { channelId: "a:b __proto__ 频道", desired: "open" },
    { channelId: "closed", desired: "closed", missed: 1 },
    { channelId: "open", desired: "open" },
    { channelId: "quiet", desired: "tuned-out" },
  ]);

  // The waiting post's deadline has passed since it was saved, or soon will.
  expect((await get("/v1/posts/waiting")).state).toMatch(/^(queued|expired)$/);
  expect((await gateway.call("drafts", { action: "list" })).data.drafts).toContainEqual(
    expect.objectContaining({ id: "draft", text: "a draft" }),
  );

  await admin.post("/admin/resume");
  await admin.post("/admin/servers/acme/connect");
  await expect.poll(() => server.openChannels()).toEqual(["a:b __proto__ 频道", "open", "quiet"]);
  const repeat = await gateway.call("channel_publish", {
    channelId: "open",
    content: "posted",
    requestId: "posted",
  });
  expect(repeat.code).toBe("done");
  expect(server.postedTexts()).not.toContain("posted");

  const [unread, status, picture] = await gateway.events();
  expect([unread.content, status.content]).toMatchObject([[{ text: "unread" }], [{ text: "status" }]]);
  const blob = await fetch(gateway.url + picture.content[0].uri, {
    headers: { authorization: `Bearer ${gateway.token}` },
  });
  expect(PICTURE.equals(Buffer.from(await blob.arrayBuffer()))).toBe(true);
  await gateway.call("tune_out", { channelId: "quiet", mode: "cancel" });
  const backlog = (await gateway.events()).find(({ type }) => type === "backlog");
  expect(backlog.messages).toMatchObject([{ content: [{ text: "held" }] }]);
});

test.each(FORMATS.slice(1))(
  "turns, history, reminders and held posts of format %i open whole",
  async (format) => {
    const { gateway, server, redis } = await rigOn(`${format}-work`, WORK_SAMPLE);
    // History and held posts last for days, so the gateway starts just after the save, on what seems another machine.
    const time = (await redis.client.hget("mcpl:meta", "time"))!;
    await redis.client.hset("mcpl:meta", "time", time.replace(/"bootId":"[^"]*"/, '"bootId":"another"'));
    await gateway.setClockOffset(parseInt(time) - Date.now());
    await gateway.start();

    const { messages } = (await gateway.call("history")).data;
    expect(messages.map(({ content }) => content[0].text)).toEqual(["parked", "running", "said once"]);
    expect((await gateway.call("remind", { action: "list" })).data.reminders).toMatchObject([
      { note: "later" },
    ]);
    expect((await gateway.get("/v1/posts/held")).body).toMatchObject({ state: "held", text: "held" });
    const [parked, running] = await workOf(gateway);
    expect(parked).toMatchObject({ state: "parked", conversation: { channelId: "dev" } });

    await end(gateway, running, "failed", { retryInSeconds: 0 });
    const retry = await take(gateway);
    expect(retry).toMatchObject({ attempt: 2, earlier: [{ tool: "speech", result: { code: "done" } }] });
    expect(await gateway.speak({ text: "said once", turnId: retry.turnId })).toMatchObject({ code: "done" });
    expect(server.postedTexts()).toEqual([]);
  },
);

test.each(FORMATS.slice(1))("values that format %i stored in pieces open whole", async (format) => {
  const { gateway, redis } = await rigOn(`${format}-pieces`, WORK_SAMPLE);
  expect(await redis.client.hlen("mcpl:agent:ada:pieces")).toBe(6);
  await gateway.start();
  const [event] = await gateway.events();
  const { drafts } = (await gateway.call("drafts", { action: "read", draftIds: ["draft"] })).data;
  expect([event.content[0].text === LONG_TEXT, drafts[0].text === LONG_TEXT]).toEqual([true, true]);
});
