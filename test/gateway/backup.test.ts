import { rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { commandsFor } from "../queue/commands.js";
import { startRig } from "../rig/index.js";

const IN_PIECES = "Before the backup. ".repeat(20_000).trim();

test.each([
  ["the private Redis", false],
  ["an external Redis", true],
])(
  "a backup of %s restores quiesced, and what was waiting or unposted is never posted again",
  async (_, redis) => {
    const { rig, gateway, server } = await startRig({ redis });
    const run = commandsFor(rig);
    await gateway.call("channel_open", { channelId: "ops" });
    await server.incoming("ops", IN_PIECES);
    await server.drop();
    await gateway.call("channel_publish", {
      channelId: "ops",
      content: "waiting",
      whenDown: "queue",
      requestId: "k",
    });
    const retry = () =>
      gateway.call("channel_publish", { channelId: "ops", content: "retried", requestId: "r" });
    const resend = () => gateway.call("drafts", { action: "resend", draftIds: ["d"], channelId: "ops" });
    await retry();
    await gateway.speak({ text: "resent", requestId: "d" });
    expect(await run("backup", "backup.rdb")).toMatchObject({ code: 0 });
    expect(statSync(join(rig.dir, "backup.rdb")).mode & 0o777).toBe(0o600);
    await server.restore();
    await expect.poll(() => server.postedTexts()).toEqual(["waiting"]);
    expect([await retry(), await resend()]).toMatchObject([{ code: "done" }, { code: "done" }]);
    await gateway.stop();

    expect(await run("restore", "backup.rdb")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("not empty"),
    });
    if (redis) await rig.redis.restart({ empty: true });
    else rmSync(gateway.dataDir, { recursive: true });
    expect(await run("restore", "backup.rdb")).toMatchObject({ code: 0 });

    await gateway.start();
    expect((await gateway.health()).mode).toBe("quiesced");
    await gateway.admin.post("/admin/resume");
    await expect.poll(() => server.openChannels()).toEqual(["ops"]);
    expect((await gateway.get("/v1/posts/k")).body.state).toBe("unconfirmed");
    for (const answer of [await retry(), await resend()])
      expect(answer).toMatchObject({ code: "unconfirmed", effect: "unknown" });
    expect((await gateway.get("/v1/posts?state=not-posted")).body.posts).toEqual([]);
    expect((await gateway.heard()).map((text) => text === IN_PIECES)).toEqual([true]);
    await gateway.call("channel_publish", { channelId: "ops", content: "after" });
    expect(server.postedTexts()).toEqual(["waiting", "retried", "resent", "after"]);
  },
);

test("a file that is no backup, and a store with nothing in it, are refused", async () => {
  const { rig } = await startRig({ start: false });
  const run = commandsFor(rig);
  writeFileSync(join(rig.dir, "notes.txt"), "not a snapshot at all");
  expect(await run("restore", "notes.txt")).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(
      /^notes.txt was not restored: Redis can't load it as a backup: (?!.*WARNING)/,
    ),
  });
  expect(await run("restore", "missing.rdb")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("no file"),
  });
  expect(await run("backup", "empty.rdb", "--config", "gateway.json")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("no store"),
  });
});
