import { expect, onTestFinished, test } from "vitest";
import { JobBoard } from "../../queue/jobs.js";
import { systemClock } from "../../util/clock.js";
import { startRig } from "../rig/index.js";

const INFO = "\r\ninfo\r\n";

const blockedClients = async (redis) =>
  Number(/blocked_clients:(\d+)/.exec(await redis.client.info("clients"))![1]);

test("connections that break as the job queue starts freeze nothing, and the queue comes back", async () => {
  const { gateway, redis } = await startRig({ redis: true, start: false });
  // BullMQ asks for the version on each of its three connections, just after ioredis has asked whether it is ready.
  // The gateway's own connection does the same, before it reads who owns what.
  let booted = false;
  const isVersionCheck = (request, previous) =>
    (booted ||= request.includes("mcpl:ownership")) && request.endsWith(INFO) && previous.endsWith(INFO);
  for (let n = 0; n < 3; n++) void redis.proxy.dropRequest(isVersionCheck);
  await gateway.start();
  await expect.poll(() => gateway.traces("job:queue-error")).not.toEqual([]);

  await expect.poll(() => blockedClients(redis)).toBe(1);
  await gateway.call("sleep", { seconds: 0.1 });
  await expect.poll(() => gateway.events()).toMatchObject([{ type: "notice" }]);
});

test("a start drops the job queues of processes that are gone", async () => {
  const { gateway, redis } = await startRig({ redis: true, gatewayConfig: { leaseMs: 1000 } });
  const queues = async () => [
    ...new Set((await redis.client.keys("mcpl:jobs:*")).map((key) => key.split(":")[2])),
  ];
  // A busy machine can outlast so short a lease, and then a call is refused.
  await expect.poll(() => gateway.call("sleep", { seconds: 3600 })).toMatchObject({ ok: true });
  await expect.poll(queues).toHaveLength(1);
  const [first] = await queues();
  await gateway.restart();
  await expect.poll(queues).toEqual([expect.not.stringMatching(first)]);
});

test("a job queue that Redis refuses waits until writes are taken again, and no wake-up is lost", async () => {
  const { gateway, redis } = await startRig({ redis: true });
  // It must still be running when Redis begins to refuse.
  await gateway.call("sleep", { seconds: 3 });
  await redis.refuseWrites("NOREPLICAS");
  await expect.poll(() => gateway.traces("job:queue-error")).not.toEqual([]);
  await expect.poll(() => blockedClients(redis)).toBe(0);
  await redis.allowWrites();
  await expect.poll(() => blockedClients(redis)).toBe(1);
  await expect.poll(() => gateway.events()).toMatchObject([{ type: "notice" }]);
});

test("a sweep runs many overdue jobs over several turns of the event loop, each once", async () => {
  const losingQueue = () => ({ add() {}, close() {} });
  const board = new JobBoard(
    losingQueue,
    () => true,
    systemClock,
    () => {},
  );
  onTestFinished(() => board.close());
  const jobs = board.forAgent("ada", () => {});
  const ran: string[] = [];
  const ranInFirstTurn = Promise.withResolvers<number>();
  const job = jobs.define("many", (key) => {
    if (ran.push(key) === 1) setImmediate(() => ranInFirstTurn.resolve(ran.length));
  });
  const keys = Array.from({ length: 1000 }, (_, n) => `${n}`);
  for (const key of keys) job.wake(key, 0);
  jobs.start();
  expect(await ranInFirstTurn.promise).toBeLessThanOrEqual(100);
  await expect.poll(() => ran).toEqual(keys);
});
