import { expect, onTestFinished, test } from "vitest";
import { LIMITS } from "../../contract/limits.js";
import { startRig } from "../simulator/rig.js";
import { ADDRESSED, end, expectNoWork, order, take, textsOf, workOf } from "./helpers.js";

async function start(limits: Partial<Record<keyof typeof LIMITS, number>>, threads: string) {
  const before = { ...LIMITS };
  Object.assign(LIMITS, limits);
  onTestFinished(() => void Object.assign(LIMITS, before));
  const { gateway, server } = await startRig({ channels: [{ id: "ops", initiallyOpen: true }] });
  for (const threadId of threads) await server.incoming("ops", threadId, { ...ADDRESSED, threadId });
  return gateway;
}

test("at the limit of active work none is begun, and the rest goes on once there is room", async () => {
  const gateway = await start({ activeWork: 2 }, "abcd");
  const [failed, running] = [await take(gateway), await take(gateway)];
  await end(gateway, failed, "failed", { retryInSeconds: 1000 });
  await expectNoWork(gateway, 1);
  const waiting = take(gateway);
  await end(gateway, running);
  expect(textsOf(await waiting)).toEqual(["c"]);
  await expectNoWork(gateway);
  await order(gateway, failed, "drop");
  expect(textsOf(await take(gateway))).toEqual(["d"]);
});

test("parked work stops no other conversation, and what can't be parked is tried again later", async () => {
  const gateway = await start({ activeWork: 2, parkedWork: 2 }, "abcd");
  for (let n = 0; n < 3; n++) await end(gateway, await take(gateway), "refused");
  const fourth = await take(gateway);
  expect(textsOf(fourth)).toEqual(["d"]);
  await end(gateway, fourth);
  expect(await workOf(gateway)).toMatchObject([
    { state: "parked" },
    { state: "parked" },
    { state: "waiting" },
  ]);
  expect(JSON.stringify((await gateway.admin.get("/admin/agents")).body)).toContain("No more can be");
  await expectNoWork(gateway, 60);
  await new Promise((resolve) => setTimeout(resolve, 840_000));
  expect(textsOf(await take(gateway))).toEqual(["c"]);
});
