import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { systemClock } from "../../src/contract/clock.js";
import { Store } from "../../src/queue/store.js";
import { Model } from "./model.js";
import { CHANNELS } from "./ports.js";
import { Rooms, type Words } from "./rooms.js";

const LONGEST_BACKOFF_MS = 30_000;

async function expectAgreement(model: Model, rooms: Rooms) {
  await rooms.settle();
  for (const id of CHANNELS) {
    const inChannel = (posts: string[]) => posts.filter((post) => post.startsWith(id));
    expect(inChannel(rooms.platform.posted)).toEqual(inChannel(model.posted));
    expect((await rooms.channel(id)).desired).toBe(model.desired.get(id) ?? "closed");
    if (!model.failing)
      expect(rooms.platform.open.has(id)).toBe(model.up && model.desired.get(id) === "open");
  }
  for (const { key, state } of model.posts.values()) {
    expect(await rooms.speech.posts.status(key)).toMatchObject({ requestId: key, state });
  }
}

function command(
  name: string,
  run: (model: Model, rooms: Rooms) => Promise<unknown>,
  check: (model: Readonly<Model>) => boolean = () => true,
): fc.AsyncCommand<Model, Rooms> {
  return {
    check,
    toString: () => name,
    run: (model, rooms) => run(model, rooms).then(() => expectAgreement(model, rooms)),
  };
}

async function restart(model: Model, rooms: Rooms) {
  model.drop();
  rooms.crash();
  await rooms.boot();
}

async function wait(model: Model, rooms: Rooms, ms: number) {
  model.wait(ms);
  rooms.clock.advance(ms);
}

const channel = fc.constantFrom(...CHANNELS);
// Few keys, so that many posts are repeats.
const words: fc.Arbitrary<Words> = fc
  .tuple(channel, fc.nat(4), fc.constantFrom(undefined, 2, 60))
  .map(([channelId, n, expiresInSeconds]) => ({ key: `${channelId}${n}`, channelId, expiresInSeconds }));

const publish = fc.tuple(words, fc.constantFrom("delivered", "refused", "timeout")).map(([words, receipt]) =>
  command(`publish(${JSON.stringify(words)}, ${receipt})`, async (model, rooms) => {
    rooms.platform.receipt = receipt;
    expect((await rooms.publish(words)).code).toMatch(model.publish(words, receipt));
    rooms.platform.receipt = "delivered";
  }),
);

const decide = fc.tuple(channel, fc.constantFrom("open", "closed")).map(([id, change]) =>
  command(`decide(${id}, ${change})`, async (model, rooms) => {
    expect((await rooms.decide(id, change)).code).toBe(model.decide(id, change));
  }),
);

const COMMANDS = [
  publish,
  publish,
  publish,
  decide,
  decide,
  words.map(({ key }) =>
    command(`cancel(${key})`, async (model, rooms) => {
      model.cancel(key);
      await rooms.speech.posts.cancel(key, "agent");
    }),
  ),
  words.map((words) =>
    command(
      `crashWhilePosting(${JSON.stringify(words)})`,
      async (model, rooms) => {
        model.publish(words, "never");
        rooms.platform.receipt = "never";
        void rooms.publish(words);
        await expect.poll(() => rooms.platform.posted.length, { interval: 1 }).toBe(model.posted.length);
        rooms.platform.receipt = "delivered";
        await restart(model, rooms);
      },
      (model) => model.up && !model.posts.has(words.key),
    ),
  ),
  fc
    .constantFrom(1000, 2000, 59_000)
    .map((ms) => command(`wait(${ms})`, (model, rooms) => wait(model, rooms, ms))),
  fc.constant(command("crash", restart)),
  fc.constant(
    command("dropOrConnect", async (model, rooms) => {
      const change = model.up ? "drop" : "connect";
      model[change]();
      await rooms.link[change]();
    }),
  ),
  fc.constant(
    command("failOrMend", async (model, rooms) => {
      model.failing = rooms.platform.failing = !model.failing;
      model.reconcile();
      if (!model.failing) await wait(model, rooms, LONGEST_BACKOFF_MS);
    }),
  ),
];

test("the lifecycle and the outbox agree with a model through decisions, posts, drops, crashes and time", async () => {
  const dataDir = mkdtempSync(join(tmpdir(), "mcpl-model-"));
  const store = await Store.open({ dataDir, durability: "strict", leaseMs: 60_000 }, systemClock, () => {});
  onTestFinished(() => store.close().then(() => rmSync(dataDir, { recursive: true })));
  let runs = 0;

  const agrees = fc.asyncProperty(
    fc.commands(COMMANDS, { maxCommands: 50, size: "max" }),
    async (commands) => {
      const rooms = new Rooms(store, `agent-${runs++}`);
      await rooms.boot();
      await rooms.link.connect();
      await rooms.settle();
      await fc
        .asyncModelRun(() => ({ model: new Model(), real: rooms }), commands)
        .finally(() => rooms.crash());
    },
  );
  await fc.assert(agrees, { seed: 6, numRuns: 40 });
});
