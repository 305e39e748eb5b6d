import { expect, test } from "vitest";
import { startRig, tokenOf, until } from "../simulator/rig.js";

const holdersSeenBy = async (gateway) =>
  (await gateway.admin.get("/admin/agents")).body.agents.map(({ holder }) =>
    holder === "here" ? gateway.url : holder,
  );

async function startPair(options = {}) {
  const started = await startRig({ redis: true, gatewayConfig: { leaseMs: 2000 }, ...options });
  const standby = started.rig.addGateway();
  await standby.start();
  return {
    rig: started.rig,
    server: started.server,
    servers: started.servers,
    holder: started.gateway,
    standby,
  };
}

test("replicas spread the agents, and each answers for all of them", async () => {
  const ids = ["a", "b", "c", "d"];
  const { holder, standby, servers } = await startPair({
    servers: Object.fromEntries(ids.map((id) => [id, {}])),
    agents: Object.fromEntries(ids.map((id) => [id, { servers: [id] }])),
  });
  const pair = [holder, standby];
  await expect
    .poll(async () => (await holdersSeenBy(holder)).toSorted())
    .toEqual(pair.flatMap(({ url }) => [url, url]).toSorted());
  for (const replica of pair) {
    await expect.poll(() => replica.health()).toMatchObject({ status: "ok", servers: { up: 4 } });
    expect((await replica.admin.get("/admin/servers")).body.servers.map(({ id }) => id)).toEqual(ids);
    for (const id of ids)
      await replica.as(id).call("channel_publish", { channelId: "ops", content: replica.url });
  }
  for (const id of ids) {
    expect(servers[id].postedTexts()).toEqual([holder.url, standby.url]);
    expect(servers[id].sessions.filter(({ closed }) => !closed)).toHaveLength(1);
  }
  expect((await standby.admin.post("/admin/quiesce")).body.agents.toSorted()).toEqual(ids);
  await expect.poll(async () => (await holder.health()).mode).toBe("quiesced");
});

test("on SIGTERM the lease is given up, not waited out", async () => {
  const { holder, standby, server } = await startPair({ gatewayConfig: { leaseMs: 60_000 } });
  await holder.call("channel_open", { channelId: "ops" });
  await holder.stop();
  await expect.poll(() => [server.sessions.length, server.openChannels()]).toEqual([2, ["ops"]]);
  expect(await holdersSeenBy(standby)).toEqual([standby.url]);
});

test("a holder that wakes from a pause changes nothing, hands over what it heard, and drops its links", async () => {
  const { holder, standby, server } = await startPair({ transport: "websocket" });
  const [stale] = server.sessions;
  holder.pause();
  const heardLate = server.mention("ops", "said during the pause");
  const askedLate = holder.post("/v1/tools/channel_publish", { channelId: "ops", content: "from the past" });
  const forwarded = await standby.post("/v1/tools/channel_list");
  expect(forwarded.body).toMatchObject({ code: "forward-unanswered", effect: "unknown" });
  await until("the takeover", () => server.sessions.length === 2);
  await server.ready();

  holder.resume();
  await until("the stale link to drop", () => stale.closed);
  await heardLate;
  const { body } = await askedLate;
  expect(server.postedTexts()).toEqual(body.effect === "done" ? ["from the past"] : []);
  expect(holder.traces("lease:lost")).toHaveLength(1);
  await expect.poll(() => holder.heard()).toEqual(["said during the pause"]);
  expect(await holdersSeenBy(holder)).toEqual([standby.url]);
});

test("a server that moves to an agent on another replica waits until the first has let it go", async () => {
  const { rig, holder, standby, server } = await startPair({
    agents: { ada: { servers: ["acme"] }, bob: { servers: [] } },
  });
  await expect
    .poll(async () => new Set(await holdersSeenBy(holder)))
    .toEqual(new Set([holder.url, standby.url]));
  const [adas, bobs] =
    (await holdersSeenBy(holder))[0] === holder.url ? [holder, standby] : [standby, holder];
  await server.ready();
  rig.configure(({ agents }) => ([agents.ada.servers, agents.bob.servers] = [[], ["acme"]]));
  bobs.signal("SIGHUP");
  await until("its reload", () => bobs.traces("gateway:reloaded").length > 0);
  expect((await bobs.as("bob").get("/v1/servers")).body.servers).toEqual([]);
  expect((await bobs.health()).status).toBe("degraded");
  await adas.call("channel_open", { channelId: "ops" });

  adas.signal("SIGHUP");
  await expect.poll(async () => (await bobs.as("bob").server("acme"))?.reach).toBe("up");
  expect(await bobs.as("bob").channel("ops")).toMatchObject({ desired: "open", source: "agent" });
  expect(server.sessions.filter(({ closed }) => !closed)).toHaveLength(1);
});

test("a holder that wakes to find its server given to an agent that it doesn't know lets go of it", async () => {
  const { rig, gateway: old, server } = await startRig({ redis: true, gatewayConfig: { leaseMs: 1000 } });
  await old.call("channel_open", { channelId: "ops" });
  old.pause();
  const [seconds] = await rig.store().time();
  await until("its lease to end", async () => (await rig.store().time())[0] > Number(seconds) + 1);
  rig.configure((config) => (config.agents = { bob: { token: tokenOf("bob"), servers: ["acme"] } }));
  const renamed = rig.addGateway();
  await renamed.start();

  old.resume();
  await until("it to stand back", () => old.traces("server:held-elsewhere").length > 0);
  await expect.poll(() => server.sessions.map(({ closed }) => closed)).toEqual([true, false]);
  await expect.poll(() => old.call("channel_close", { channelId: "ops" })).toMatchObject({ effect: "none" });
  expect(await renamed.channel("ops")).toMatchObject({ desired: "open" });
  expect((await old.health()).status).toBe("degraded");
});

test("a post that hangs through a handover is unconfirmed on both replicas", async () => {
  const { holder, standby, server } = await startPair({ gatewayConfig: { leaseMs: 60_000 } });
  server.mute("channels/publish");
  const posting = holder.call("channel_publish", { channelId: "ops", content: "stuck", requestId: "k" });
  await until("the post", () => server.received("channels/publish").length > 0);
  const stopped = holder.stop();
  expect((await posting).code).toBe("unconfirmed");
  await stopped;
  await until("the takeover", () => standby.traces("lease:acquired").length > 0);
  expect((await standby.get("/v1/posts/k")).body.state).toBe("unconfirmed");
});

test("two replicas that give a new server to different agents at one moment don't both connect it", async () => {
  const { rig, holder, standby } = await startPair({
    agents: { ada: { servers: ["acme"] }, bob: { servers: [] } },
  });
  await expect
    .poll(async () => new Set(await holdersSeenBy(holder)))
    .toEqual(new Set([holder.url, standby.url]));
  const holders = await holdersSeenBy(holder);
  const added = await rig.addServer("added");
  // Each has read its own version of the file by the time that Redis answers either.
  rig.redis.proxy.freeze();
  for (const [index, agentId] of ["ada", "bob"].entries()) {
    rig.configure(({ mcpServers, agents }) => {
      mcpServers.added = added.endpoint;
      [agents.ada.servers, agents.bob.servers] = [["acme"], []];
      agents[agentId].servers.push("added");
    });
    const replica = holders[index] === holder.url ? holder : standby;
    replica.signal("SIGHUP");
    await replica.anonymous.get("/health/live");
    await replica.anonymous.get("/health/live");
  }
  rig.redis.proxy.mend();
  const traces = (type) => [holder, standby].flatMap((replica) => replica.traces(type));
  await until("both reloads", () => traces("gateway:reloaded").length === 2);
  await until("the server", () => traces("channels:registered").some(({ serverId }) => serverId === "added"));
  expect(traces("server:held-elsewhere")).not.toEqual([]);
  expect(added.sessions).toHaveLength(1);
});
