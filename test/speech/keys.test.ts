import { expect, test } from "vitest";
import { sharedRig } from "../simulator/rig.js";
import { publish, PUBLISH } from "./helpers.js";

const { rig, gateway, server } = await sharedRig({ channels: ["ops", "dev", "crowd"] });

test("fifty concurrent calls with one key make one post and get one outcome, as does a repeat after a restart", async () => {
  const call = () =>
    gateway.call("channel_publish", { channelId: "crowd", content: "once" }, { "Idempotency-Key": "k" });
  const answers = await Promise.all(Array.from({ length: 50 }, call));
  expect(answers[0]).toMatchObject({ code: "done", data: { requestId: "k" } });
  await gateway.restart();
  answers.push(await call(), await publish(gateway, "#Crowd", "once", { requestId: "k" }));
  expect(new Set(answers.map((answer) => JSON.stringify(answer))).size).toBe(1);
  expect(server.postedTexts("crowd")).toEqual(["once"]);
});

test("fifty concurrent speeches with one key post each part once", async () => {
  await server.add("a", "b");
  const call = () => gateway.speak({ text: ">>a one\n>>b two\n>>a three", requestId: "speech" });
  const answers = await Promise.all(Array.from({ length: 50 }, call));
  expect(new Set(answers.map((answer) => JSON.stringify(answer))).size).toBe(1);
  expect(server.postedTexts().slice(-4)).toEqual(["once", "one", "two", "three"]);
  expect((await gateway.get("/v1/posts/speech")).body).toMatchObject({
    state: "posted",
    parts: { length: 3 },
  });
});

test("a key with other words or another channel is refused with the original's outcome", async () => {
  const requestId = "__proto__ ключ/1";
  const original = await publish(gateway, "ops", "mine", { requestId });
  const reused = { code: "key-reused", effect: "none", next: "none", data: { original } };
  expect(await publish(gateway, "ops", "other", { requestId })).toMatchObject(reused);
  expect(await publish(gateway, "dev", "mine", { requestId })).toMatchObject(reused);
  expect(await publish(gateway, "nowhere", "mine", { requestId })).toMatchObject(reused);
  expect(await gateway.speak({ text: ">>ops a\n>>dev b", requestId })).toMatchObject(reused);
  await gateway.speak({ text: ">>ops c\n>>ops d", requestId: "two" });
  expect(await publish(gateway, "dev", "e", { requestId: "two" })).toMatchObject({ code: "key-reused" });
  expect(await gateway.speak({ text: ">>skip_reply", requestId: "two" })).toMatchObject({
    code: "key-reused",
  });
  expect(server.postedTexts("dev")).toEqual([]);
});

test("a repeat tries again only what certainly wasn't posted", async () => {
  await server.add("again");
  const call = () => gateway.speak({ text: ">>again a\n>>again b", requestId: "again" });
  server.once(PUBLISH, () => ({ delivered: false }));
  expect(await call()).toMatchObject({ code: "partial", effect: "unknown", next: "check-first" });
  expect(await call()).toMatchObject({ code: "done" });
  expect(server.postedTexts("again")).toEqual(["b", "a"]);
  expect((await gateway.call("drafts", { action: "list" })).data.drafts).toEqual([]);
});

test("a header and a body that name different keys post nothing", async () => {
  const args = { channelId: "dev", content: "x", requestId: "one" };
  const answer = await gateway.call("channel_publish", args, { "Idempotency-Key": "another" });
  expect(answer).toMatchObject({ code: "invalid-arguments" });
});

test("the store keeps no words of what was posted", async () => {
  await publish(gateway, "ops", "ephemeral", { requestId: "kept" });
  const store = rig.store();
  expect(await store.hget("mcpl:agent:ada:posts", "kept")).toContain("posted");
  expect(JSON.stringify(await store.hgetall("mcpl:agent:ada:posts"))).not.toContain("ephemeral");
  expect(await store.exists("mcpl:agent:ada:outbox")).toBe(0);
});

test("a key reused while its speech is being accepted is refused with the outcome of every part", async () => {
  await server.add("race");
  for (let round = 0; round < 20; round++) {
    const requestId = `race ${round}`;
    const [speech, post] = await Promise.all([
      gateway.speak({ text: ">>race one\n>>race two\n>>nowhere three", requestId }),
      publish(gateway, "race", "other", { requestId }),
    ]);
    const [first, second] = post.code === "key-reused" ? [speech, post] : [post, speech];
    expect(second).toMatchObject({ code: "key-reused", data: { original: { code: first.code } } });
  }
});

test("a busy agent takes a new key without asking the store, and still knows each used one", async () => {
  await server.add("busy");
  const post = (requestId, text = requestId) => publish(gateway, "busy", text, { requestId });
  await post("before");
  await gateway.speak({ text: ">>busy first part\n>>busy second part", requestId: "parts" });
  // Enough lookups to earn the record of posts its filter.
  await Promise.all(Array.from({ length: 600 }, (_, n) => gateway.get(`/v1/posts/never-${n}`)));
  await post("after");

  const together = await Promise.all(Array.from({ length: 20 }, () => post("together")));
  expect(new Set(together.map(({ data }) => data.messageId)).size).toBe(1);
  for (const key of ["before", "after", "together"]) expect(await post(key)).toMatchObject({ code: "done" });
  for (const key of ["before", "after", "parts"])
    expect(await post(key, "other words")).toMatchObject({ code: "key-reused" });
  expect(server.postedTexts("busy")).toEqual(["before", "first part", "second part", "after", "together"]);
});
