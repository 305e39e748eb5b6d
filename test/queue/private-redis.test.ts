import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import which from "which";
import { lockFolder } from "../../queue/redis/folder-lock.js";
import { DONE } from "../lifecycle/channel-tools.js";
import { startRig, until } from "../rig/index.js";
import { commandsFor } from "./commands.js";

test("it starts with only a shell and redis-server on PATH, syncs every write, listens on no port, and is logged once", async () => {
  const { rig, gateway } = await startRig({ transport: "websocket", start: false });
  const PATH = join(rig.dir, "bin");
  mkdirSync(PATH);
  for (const program of ["sh", "redis-server"]) symlinkSync(which.sync(program), join(PATH, program));
  await gateway.start({ env: { PATH } });
  await gateway.restart({ env: { PATH } });
  expect(gateway.traces("store:made")).toMatchObject([{ where: gateway.dataDir }]);
  const setting = async (name: string) => ((await rig.store().config("GET", name)) as string[])[1];
  expect(await Promise.all(["appendonly", "appendfsync", "port"].map(setting))).toEqual([
    "yes",
    "always",
    "0",
  ]);
});

test("a second gateway on the same folder is refused, even if the first one's Redis dies, and the first goes on", async () => {
  const { rig, gateway, server } = await startRig();
  const second = rig.addGateway({ DATA_DIR: gateway.dataDir });
  const refused = second.failToStart();
  await until("the second gateway", () => second.traces("gateway:listening").length > 0);
  process.kill(Number(/process_id:(\d+)/.exec(await rig.store().info("server"))![1]), "SIGKILL");
  expect(await refused).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("Another gateway is using"),
  });
  expect(second.stderr).toContain(gateway.dataDir);
  await expect.poll(async () => (await gateway.health()).status).toBe("ok");
  await expect.poll(() => gateway.call("channel_open", { channelId: "ops" })).toMatchObject(DONE);
  expect(server.sessions).toHaveLength(1);
});

test("of several that ask at once, one gets the folder", async ({ onTestFinished }) => {
  const dir = mkdtempSync(join(tmpdir(), "mcpl-"));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  const locks = await Promise.all(Array.from({ length: 6 }, () => lockFolder(dir, "none")));
  const held = locks.filter((release) => release !== undefined);
  expect(held).toHaveLength(1);
  held[0]();
});

test("doctor finds a private store that was swapped or deleted, and a deleted one is no fresh start", async () => {
  const { rig, gateway } = await startRig();
  const doctor = async () => (await commandsFor(rig)("doctor", "--url", gateway.url)).stdout;
  await gateway.stop();
  writeFileSync(join(gateway.dataDir, "store-id"), crypto.randomUUID());
  expect(await doctor()).toMatch(/fail +The store was swapped/);
  rmSync(join(gateway.dataDir, "redis"), { recursive: true });
  expect(await doctor()).toMatch(/fail +The store is empty/);
  expect((await gateway.failToStart()).stderr).toMatch(/empt/);
});
