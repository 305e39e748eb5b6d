import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { startRig, type Connector } from "../simulator/rig.js";
import { alreadyOpen } from "../speech/helpers.js";
import { ADDRESSED, AMBIENT, end, expectNoWork, promptOf, take, textsOf } from "./helpers.js";

const start = () => startRig({ channels: ["ops", "dev"].map(alreadyOpen) });

function chatter(server: Connector, count: number) {
  const messages = Array.from({ length: count }, (_, n) => server.chat.write("ops", `talk ${n}`, AMBIENT));
  return server.request("channels/incoming", { messages });
}

test("talk past a conversation's newest 200 is passed over and counted, once the agent takes turns", async () => {
  const { gateway, server } = await start();
  await server.incoming("dev", "elsewhere", AMBIENT);
  await chatter(server, 250);
  await sleep(6000);
  expect(await gateway.heard()).toHaveLength(251);
  await expectNoWork(gateway);
  await expect.poll(() => gateway.heard()).toHaveLength(201);
  await gateway.restart();
  await chatter(server, 10);
  await expect.poll(async () => (await gateway.heard()).slice(0, 2)).toEqual(["elsewhere", "talk 60"]);
  await server.incoming("ops", "hello", ADDRESSED);
  const turn = await take(gateway);
  expect([turn.events.length, turn.omitted]).toEqual([201, 60]);
  expect(promptOf(turn)).toContain("60 earlier events");
  await end(gateway, turn, "failed");
  await end(gateway, await take(gateway));
  await server.incoming("ops", "again", ADDRESSED);
  expect(await take(gateway)).toMatchObject({ omitted: 0, events: [{ wake: true }] });
});

test("talk older than 7 days is passed over, and a waking message never is", async () => {
  const { gateway, server } = await start();
  await expectNoWork(gateway);
  await server.incoming("ops", "old talk", AMBIENT);
  await server.incoming("dev", "old talk before a question", AMBIENT);
  await server.incoming("dev", "old question", ADDRESSED);
  await gateway.stop();
  await sleep(7 * 86_400_000 + 60_000);
  await gateway.start();
  await expect.poll(() => gateway.heard("ops")).toEqual([]);
  await server.incoming("ops", "new question", ADDRESSED);
  const turns = [await take(gateway), await take(gateway)];
  expect(turns.map((turn) => [textsOf(turn), turn.omitted])).toEqual([
    [["old question"], 1],
    [["new question"], 1],
  ]);
});

test("a turn's events are bounded in size, the oldest giving way", async () => {
  const { gateway, server } = await start();
  for (const letter of "abc") await server.incoming("ops", letter.repeat(1_500_000), AMBIENT);
  await server.incoming("ops", "hello", ADDRESSED);
  const turn = await take(gateway);
  expect([textsOf(turn).map((text) => text[0]), turn.omitted]).toEqual([["b", "c", "h"], 1]);
});

test("an event that is replaced before its turn is neither handed out nor counted", async () => {
  const { gateway, server } = await start();
  await expectNoWork(gateway);
  for (const text of ["first", "second"]) await server.push(text, { ...ADDRESSED, coalesce: { key: "k" } });
  const turn = await take(gateway);
  expect([textsOf(turn), turn.omitted]).toEqual([["second"], 0]);
  await server.push("third", { ...ADDRESSED, coalesce: { key: "k" } });
  await end(gateway, turn);
  expect(await gateway.heard()).toEqual(["third"]);
});

test("a debounced burst wakes each thread that it was in", async () => {
  const { gateway, server } = await start();
  await gateway.call("wake_rules", { rules: [{ wake: true, debounceMs: 2000 }] });
  for (const threadId of ["a", "b"]) await server.incoming("ops", threadId, { ...ADDRESSED, threadId });
  const turns = [await take(gateway), await take(gateway)];
  expect(turns.map(textsOf).sort((a, b) => a[0].localeCompare(b[0]))).toEqual([
    ["a", "burst-ended"],
    ["b", "burst-ended"],
  ]);
});

test("a worker finds the work behind a backlog that was left unsorted while another was busy", async () => {
  const { gateway, server } = await start();
  for (let sent = 0; sent < 3500; sent += 500) {
    const messages = Array.from({ length: 500 }, () => server.chat.write("ops", "again", ADDRESSED));
    await server.request("channels/incoming", { messages });
  }
  await server.incoming("dev", "last", ADDRESSED);
  await take(gateway);
  await gateway.restart();
  const { body } = await gateway.post("/v1/turns/next", { wait: 0 });
  expect(textsOf(body)).toEqual(["last"]);
});
