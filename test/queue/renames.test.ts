import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { planNames } from "../../queue/renaming.js";
import { startRig as startRealRig } from "../rig/index.js";
import { startRig, tokenOf, type Rig } from "../simulator/rig.js";
import { commandsFor, troublesOf } from "./commands.js";
import { SAMPLE } from "./formats/sample.js";

const post = (api, requestId: string, more = {}) =>
  api.call("channel_publish", { channelId: "ops", content: requestId, requestId, ...more });

/** Leaves a decision, an unread event, a used key and a waiting post. */
async function useState({ gateway, server }: Rig, api = gateway) {
  await api.call("channel_open", { channelId: "ops" });
  await server.push("pushed", { eventId: "e" });
  await server.mention("ops", "unread");
  await post(api, "posted");
  await gateway.admin.post("/admin/quiesce");
  await post(api, "waiting", { whenDown: "queue" });
}

async function expectState({ gateway, server }: Rig, api, serverId: string) {
  await gateway.admin.post("/admin/resume");
  await expect.poll(() => server.postedTexts()).toEqual(["posted", "waiting"]);
  await expect.poll(() => server.openChannels()).toEqual(["ops"]);
  expect(await post(api, "posted")).toMatchObject({ code: "done" });
  await server.push("pushed", { eventId: "e" });
  const events = (await api.events()).filter(({ type }) => type !== "notice");
  expect(events).toMatchObject([{ serverId }, { serverId, content: [{ text: "unread" }] }]);
  await api.speak({ text: "a reply", replyTo: events[1].id });
  expect(server.postedTexts()).toEqual(["posted", "waiting", "a reply"]);
  expect((await api.get("/v1/usage")).body.servers).toMatchObject([{ serverId, posts: 3 }]);
  expect(await troublesOf(gateway)).not.toContain("state-unowned");
}

function renameServer(rig: Rig, from: string, to: string, more = {}) {
  rig.configure(({ mcpServers, agents }) => {
    const entry = mcpServers[from];
    delete mcpServers[from];
    mcpServers[to] = { ...entry, ...more };
    agents.ada.servers = [to];
  });
}

const renameAgent = (rig: Rig, more = {}) =>
  rig.configure((config) => (config.agents = { eve: { token: tokenOf("ada"), servers: ["acme"], ...more } }));

test("a first agents block is refused until it names the default agent, whose state and token it then has", async () => {
  const rig = await startRealRig({ gatewayConfig: { agents: undefined }, start: { waitFor: "ready" } });
  const { gateway, server } = rig;
  const token = (await commandsFor(rig)("token", "--agent", "default")).stdout.trim();
  const api = gateway.withToken(token);
  await expect.poll(() => api.channel("ops")).toBeDefined();
  await useState(rig, api as any);
  await gateway.stop();
  rig.configure((config) => (config.agents = { ada: { servers: ["acme"] } }));
  const { code, stderr } = await gateway.failToStart();
  expect([code, server.sessions.length]).toEqual([1, 1]);
  expect(stderr).toContain('"renamedFrom": "default"');
  rig.configure(({ agents }) => (agents.ada.renamedFrom = "default"));
  await gateway.start({ waitFor: "ready" });
  await expectState(rig, api, "acme");
});

test("a reload renames an agent, and the setting can go afterwards", async () => {
  const rig = await startRig();
  const { gateway } = rig;
  await useState(rig);
  renameAgent(rig, { renamedFrom: "a typo" });
  expect(await gateway.admin.post("/admin/reload")).toMatchObject({
    status: 400,
    body: { detail: expect.stringContaining('"renamedFrom": "ada"') },
  });
  renameAgent(rig, { renamedFrom: "ada" });
  expect((await gateway.admin.post("/admin/reload")).status).toBe(200);
  expect(gateway.traces("store:renamed")).toMatchObject([{ from: "ada", to: "eve" }]);
  renameAgent(rig);
  await gateway.restart();
  await expectState(rig, gateway, "acme");
});

test.each(["reload", "restart"])("a server renamed twice by a %s keeps all its state", async (how) => {
  const rig = await startRig();
  const { gateway } = rig;
  await useState(rig);
  const apply = () =>
    how === "reload" ? gateway.admin.post("/admin/reload") : gateway.restart({ waitFor: "ready" });
  renameServer(rig, "acme", "birch");
  expect((await gateway.admin.post("/admin/reload")).body.detail).toContain('"renamedFrom": "acme"');
  renameServer(rig, "birch", "birch", { renamedFrom: "acme" });
  await apply();
  renameServer(rig, "birch", "cedar", { renamedFrom: "birch" });
  await apply();
  await expectState(rig, gateway, "cedar");
});

test("replicas on either side of a rename share the agent, and the newer takes it over", async () => {
  const rig = await startRig({ redis: true });
  const older = rig.gateway;
  await useState(rig);
  renameServer(rig, "acme", "birch", { renamedFrom: "acme" });
  const newer = rig.addGateway();
  renameAgent(rig, { renamedFrom: "ada", servers: ["birch"] });
  await newer.start({ waitFor: "ready" });
  expect((await newer.get("/v1/posts/waiting")).body.state).toBe("queued");
  expect(rig.server.sessions).toHaveLength(1);
  await older.stop();
  await expect.poll(() => newer.traces("server:reach").at(-1)?.reach).toBe("up");
  await expectState({ gateway: newer, server: rig.server } as Rig, newer, "birch");
});

test("a server's rename is noticed in a store of the first format, which has no record of its endpoint", async () => {
  const { rig, gateway, redis } = await startRealRig({ ...SAMPLE, start: false });
  await redis.kill();
  copyFileSync(join(import.meta.dirname, "formats", "1.rdb"), join(redis.dir, "dump.rdb"));
  await redis.start();
  renameServer(rig, "acme", "birch");
  expect((await gateway.failToStart()).stderr).toContain('"renamedFrom": "acme"');
});

test("a server that has only told us its tools can be replaced in one step, though their list lies in pieces", () => {
  const server = { id: "birch", agentId: "ada", endpoint: "new" };
  const { problems } = planNames(
    { agent: [{ id: "ada" }], server: [server], disabledServerIds: [] },
    {
      records: new Map([["server:acme", { endpoint: "old" }]]),
      inventory: { agent: new Map([["ada", []]]), server: new Map([["acme", ["tools", "pieces"]]]) },
      owners: new Map([["acme", "ada"]]),
    },
  );
  expect(problems).toEqual([]);
});

test("an id that was renamed away can't be given to a second agent, and two states aren't merged", async () => {
  const rig = await startRig({ agents: { ada: { servers: ["acme"] }, bob: { servers: [] } } });
  const { gateway } = rig;
  await useState(rig);
  const reload = async (agents) => {
    rig.configure((config) => (config.agents = agents));
    return (await gateway.admin.post("/admin/reload")).body.detail;
  };
  expect(await reload({ bob: { servers: ["acme"], renamedFrom: "ada" } })).toContain("can't be merged");
  expect(await reload({ eve: { servers: ["acme"], renamedFrom: "ada" } })).toBeUndefined();
  expect(await reload({ eve: { servers: ["acme"] }, ada: { servers: [] } })).toContain(
    "share one stored state",
  );
});

test("removed state is listed until it is purged, and disabled or running state can't be", async () => {
  const rig = await startRealRig({
    servers: { a: {}, b: {}, off: {} },
    agents: { ada: { servers: ["a", "off"] }, bob: { servers: ["b"] } },
  });
  const { gateway, servers } = rig;
  const run = commandsFor(rig);
  await gateway.as("bob").call("channel_open", { channelId: "ops" });
  await servers.b.push("unread");
  const bobsKeys = async () => (await rig.store().keys("*")).filter((key) => /bob|:b:/.test(key));
  rig.configure(({ mcpServers, agents }) => {
    mcpServers.off.disabled = true;
    delete mcpServers.b;
    delete agents.bob;
  });
  expect((await run("purge", "--agent", "bob")).stderr).toContain("still runs");
  expect((await run("purge", "--server", "b")).stderr).toContain("still runs");
  expect((await gateway.admin.post("/admin/reload")).status).toBe(200);
  expect(await troublesOf(gateway)).toEqual(["state-unowned", "state-unowned"]);
  expect((await gateway.health()).status).toBe("ok");

  const added = await rig.addServer("c");
  rig.configure(({ mcpServers, agents }) => {
    mcpServers.c = added.endpoint;
    agents.cy = { servers: ["c"] };
  });
  expect((await gateway.admin.post("/admin/reload")).status).toBe(200);
  expect((await run("doctor", "--url", gateway.url)).stdout.match(/purge --.*/g)).toEqual([
    'purge --agent "bob"',
    'purge --server "b"',
  ]);
  expect((await run("purge", "--server", "off")).code).toBe(1);
  expect((await run("purge", "--agent", "ada")).code).toBe(1);
  expect(await bobsKeys()).not.toEqual([]);
  expect([await run("purge", "--agent", "bob"), await run("purge", "--server", "b")]).toMatchObject([
    { code: 0 },
    { code: 0 },
  ]);
  expect(await bobsKeys()).toEqual([]);
  await expect.poll(() => troublesOf(gateway)).toEqual([]);
});

test("a backup carries a rename", async () => {
  const rig = await startRealRig({ redis: ["--repl-diskless-sync-delay", "0"] });
  const { gateway } = rig;
  const run = commandsFor(rig);
  await rig.server.push("unread");
  renameAgent(rig, { renamedFrom: "ada" });
  await gateway.admin.post("/admin/reload");
  renameAgent(rig);
  await run("backup", "backup.rdb");
  await gateway.stop();
  await rig.redis.restart({ empty: true });
  await run("restore", "backup.rdb");
  await gateway.start();
  expect(await gateway.health()).toMatchObject({ status: "ok", mode: "quiesced" });
  await gateway.admin.post("/admin/resume");
  expect(await gateway.events()).toMatchObject([{ content: [{ text: "unread" }] }]);
});
