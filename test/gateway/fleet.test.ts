import { expect, test } from "vitest";
import { until } from "../rig/until.js";
import { startRig } from "../simulator/rig.js";

// More than one heartbeat reports on, and more than one slice holds.
const IDS = Array.from({ length: 600 }, (_, n) => `a${n}`);
const agents = Object.fromEntries(IDS.map((id) => [id, { servers: id === "a599" ? ["acme"] : [] }]));

async function holdersAt(gateway) {
  const { body } = await gateway.admin.get("/admin/agents");
  return Object.groupBy(body.agents, ({ holder }) =>
    holder === "here" ? "here" : holder ? "there" : "nobody",
  );
}

test("two replicas share a fleet, each tells truly of the other's agents, and one takes all over", async () => {
  const rig = await startRig({ redis: true, agents, env: { LOG_LEVEL: "info" } });
  const [first, second] = [rig.gateway, rig.addGateway()];
  await second.start();
  await expect.poll(async () => (await holdersAt(second)).here?.length).toBe(300);
  // They move in waves, since nobody serves an agent on its way.
  const timesOf = (gateway, type) => gateway.traces(type).map(({ at }) => Date.parse(at));
  const firstTakenAtMs = timesOf(second, "lease:acquired")[0];
  expect(timesOf(first, "lease:released").filter((atMs) => atMs <= firstTakenAtMs)).toHaveLength(100);
  await expect.poll(() => first.health()).toMatchObject({ status: "ok", servers: { up: 1 } });

  const agent = (await holdersAt(first)).there!.at(-1).id;
  await second.admin.post("/admin/quiesce", { agent });
  const quiesced = async () =>
    (await holdersAt(first)).there!.filter((each) => each.quiesced).map(({ id }) => id);
  await expect.poll(quiesced).toEqual([agent]);

  await second.kill();
  await expect.poll(async () => (await holdersAt(first)).here?.length).toBe(600);
  await expect.poll(() => first.health()).toMatchObject({ status: "ok", quiescedAgents: 1 });

  const lines = (await first.admin.get("/metrics")).body.split("\n");
  const held = lines.filter((line) => line.includes("mcpl_lease_held"));
  expect(held.slice(2)).toEqual(IDS.map((id) => `mcpl_lease_held{agent="${id}"} 1`));
});

const serverless = (ids) => Object.fromEntries(ids.map((id) => [id, { servers: [] }]));

test("a joining replica that stalls for a moment still comes to serve its whole share", async () => {
  const gatewayConfig = { leaseMs: 10_000 };
  const rig = await startRig({
    redis: true,
    servers: {},
    agents: serverless(IDS.slice(0, 6)),
    gatewayConfig,
  });
  const [first, second] = [rig.gateway, rig.addGateway()];
  await second.start({ waitFor: "listening" });
  await until("the offer", () => first.traces("lease:released").length === 3);
  second.pause();
  await expect.poll(() => first.traces("lease:acquired")).toHaveLength(9);
  second.resume();
  await expect.poll(async () => (await holdersAt(second)).here?.length).toBe(3);
});
