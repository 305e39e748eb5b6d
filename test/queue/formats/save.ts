// Saves stores that hold every kind of state. Run it for each new format, and never delete a released
// format's files: npx tsx test/queue/formats/save.ts
import { copyFileSync, existsSync } from "node:fs";
import { join } from "node:path";
import { FORMAT_VERSION } from "../../../queue/identity.js";
import { Rig, type RigOptions } from "../../rig/rig.js";
import { LONG_TEXT, PICTURE, SAMPLE, WAKE_RULES, WORK_SAMPLE } from "./sample.js";

async function save(name: string, options: RigOptions, fill: (rig: Rig) => Promise<void>) {
  const file = join(import.meta.dirname, `${name}.rdb`);
  if (existsSync(file)) return;
  const rig = await new Rig(options).start();
  try {
    await fill(rig);
    await rig.gateway.stop();
    await rig.redis.client.save();
    copyFileSync(join(rig.redis.dir, "dump.rdb"), file);
    console.log((await rig.redis.client.keys("mcpl:*")).sort().join("\n"));
  } finally {
    await rig.close();
  }
}

await save(`${FORMAT_VERSION}`, SAMPLE, async ({ gateway, server, redis }) => {
  const token = JSON.parse((await redis.client.hget("mcpl:tokens", "operator"))!);
  await gateway.request("PATCH", "/v1/settings", { wake: WAKE_RULES, inlineMaxChars: 5000 });
  await gateway.call("channel_open", { channelId: "open" });
  await gateway.call("channel_open", { channelId: "a:b __proto__ 频道" });
  await gateway.call("channel_close", { channelId: "closed" });
  await gateway.call("tune_out", { channelId: "quiet" });

  await server.mention("closed", "acknowledged");
  await gateway.ack((await gateway.inbox()).cursor);
  await server.incoming("open", "unread");
  await server.incoming("closed", "missed");
  await server.incoming("quiet", "held");
  await server.push("status", { coalesce: { key: "status" } });
  const picture = { type: "image", mimeType: "image/png", data: PICTURE.toString("base64") };
  await server.incoming("open", "", { content: [picture] });

  await gateway.call("acme__note");
  await gateway.call("channel_publish", { channelId: "open", content: "posted", requestId: "posted" });
  await gateway.speak({ text: "a draft", requestId: "draft" });
  await gateway.post("/v1/turns", { model: { id: "a-model", vendor: "a-vendor" } });
  await gateway.call("sleep", { seconds: 3600 });
  await gateway.withToken(token).post("/admin/quiesce");
  await gateway.call("channel_publish", {
    channelId: "open",
    content: "waiting",
    requestId: "waiting",
    whenDown: "queue",
  });
  await gateway.withToken(token).post("/admin/servers/acme/disconnect");
});

await save(`${FORMAT_VERSION}-work`, WORK_SAMPLE, async ({ gateway, server }) => {
  const take = async () => (await gateway.post("/v1/turns/next", { wait: 30 })).body.turnId;
  await server.mention("dev", "parked");
  await gateway.post(`/v1/turns/${await take()}/end`, { phase: "refused" });
  await server.mention("ops", "running");
  await gateway.speak({ text: "said once", turnId: await take() });
  await gateway.call("remind", { note: "later", inSeconds: 300 * 86_400 });
  await gateway.call("channel_publish", { channelId: "press", content: "held", requestId: "held" });
});

await save(`${FORMAT_VERSION}-pieces`, WORK_SAMPLE, async ({ gateway, server }) => {
  await server.mention("ops", LONG_TEXT);
  await gateway.speak({ text: LONG_TEXT, requestId: "draft" });
});
