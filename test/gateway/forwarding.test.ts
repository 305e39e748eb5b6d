// What only real sockets show of two replicas. The rest is in replicas.test.ts.
import { beforeEach, expect, test } from "vitest";
import { sharedRig, until, type Gateway } from "../rig/index.js";
import { end } from "../turns/helpers.js";

const { rig, gateway, server } = await sharedRig({ redis: true, gatewayConfig: { leaseMs: 2000 } });
const pair = [gateway, rig.addGateway()];
let holder: Gateway;
let standby: Gateway;

// Some tests kill the holder, so the two change places.
beforeEach(async () => {
  for (const replica of pair) if (!replica.running) await replica.start({ waitFor: "ready" });
  holder = await until("a holder", async () => {
    for (const replica of pair)
      if ((await replica.admin.get("/admin/agents")).body.agents[0].holder === "here") return replica;
  });
  standby = pair.find((replica) => replica !== holder)!;
  await server.ready();
  await expect.poll(() => standby.health()).toMatchObject({ status: "ok" });
});

test("a body is forwarded whole however it is sent, and a caller that leaves ends its wait", async () => {
  const send = (path: string, body: unknown, more = {}) =>
    fetch(standby.url + path, {
      method: "POST",
      headers: { authorization: `Bearer ${standby.token}` },
      body,
      ...more,
    } as RequestInit);
  const texts = ["small", "é".repeat(500_000), "in chunks"];
  const [small, large, chunked] = texts.map((content) => JSON.stringify({ channelId: "ops", content }));
  for (const body of [small, large, new Blob([chunked]).stream()]) {
    const answer = await send("/v1/tools/channel_publish", body, { duplex: "half" });
    expect(await answer.json()).toMatchObject({ code: "done" });
  }
  expect(server.postedTexts()).toEqual(texts);

  await expect(send("/v1/turns/next", '{"wait":60}', { signal: AbortSignal.timeout(200) })).rejects.toThrow(
    "timeout",
  );
  await standby.get("/v1/servers");
  await server.mention("ops", "hello");
  const turn = (await standby.post("/v1/turns/next", { wait: 5 })).body;
  expect(turn).toMatchObject({ attempt: 1 });
  await end(standby, turn);
});

test("streams and the operator's orders are forwarded, and a stream ends with its holder", async () => {
  const stream = await standby.stream("/v1/events", { origin: standby.url });
  await server.mention("ops", "hello");
  await expect.poll(() => stream.events).toMatchObject([{ content: [{ text: "hello" }] }]);
  expect((await standby.admin.post("/admin/servers/acme/disconnect")).status).toBe(202);
  expect((await holder.server()).reach).toBe("gone");
  await standby.admin.post("/admin/servers/acme/connect");
  await holder.kill();
  await stream.ended;
});

test("a forward that got no answer says so, and is not sent again", async () => {
  const held = server.hold("channels/publish", { after: true });
  const killed = held.arrived.then(() => holder.kill()).then(held.release);
  const takeovers = () => standby.traces("lease:acquired").length;
  const [takeoversBefore, postsBefore] = [takeovers(), server.posts.length];
  const post = { channelId: "ops", content: "once", requestId: "k" };
  expect(await standby.post("/v1/tools/channel_publish", post)).toMatchObject({
    status: 503,
    body: { code: "forward-unanswered", effect: "unknown" },
  });
  await killed;
  await until("the takeover", () => takeovers() > takeoversBefore);
  await server.ready();
  expect((await standby.call("channel_publish", post)).code).toBe("unconfirmed");
  expect(server.postedTexts().slice(postsBefore)).toEqual(["once"]);
});
