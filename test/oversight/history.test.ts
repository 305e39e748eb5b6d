import { expect, test } from "vitest";
import { MENTION, text, wordsOf } from "../inbox/helpers.js";
import { startRig } from "../simulator/rig.js";

const STRANGER = { author: { id: "u2", name: "Mallory" } };
const EXACT = { capabilities: { publish: { target: "exact" } } };

async function start(options = {}) {
  const rig = await startRig({
    channels: [{ id: "ops", ...EXACT }, "dev", "shut"],
    config: { channels: { open: ["ops", "dev"] } },
    ...options,
  });
  const { gateway, server } = rig;
  await expect.poll(() => server.openChannels().toSorted()).toEqual(["dev", "ops"]);
  const page = async (args = {}) => (await gateway.call("history", args)).data;
  const reload = async (edit: (config: any) => unknown) => {
    const reloads = gateway.traces("gateway:reloaded").length;
    rig.configure(edit);
    gateway.signal("SIGHUP");
    await expect.poll(() => gateway.traces("gateway:reloaded").length).toBeGreaterThan(reloads);
  };
  return {
    rig,
    gateway,
    server,
    page,
    reload,
    read: async (args = {}) => (await page(args)).messages.map(wordsOf),
  };
}

const chronicleKeys = (rig: any): Promise<string[]> => rig.store().keys("mcpl:agent:ada:chronicle*");

test("it gives what was heard and said in order, through a crash, and opens and acknowledges nothing", async () => {
  const { gateway, server, page, read } = await start();
  await server.incoming("ops", "is it up?", MENTION);
  await server.incoming("dev", "elsewhere");
  await server.incoming("shut", "withheld");
  const [asked] = await gateway.events();
  await gateway.speak({ text: "it is", replyTo: asked.id });
  await gateway.restart();
  await server.incoming("ops", "in a thread", { threadId: "t1" });
  await gateway.call("channel_publish", { channelId: "ops", threadId: "t1", content: "seen" });
  server.once("channels/publish", () => ({ delivered: false }));
  await gateway.call("channel_publish", { channelId: "ops", content: "refused" });
  const inbox = await gateway.events();

  expect(await read({ channelId: "#ops" })).toEqual(["is it up?", "it is", "in a thread", "seen"]);
  expect((await page({ channelId: "ops" })).messages.map(({ own }: any) => own)).toEqual([
    undefined,
    true,
    undefined,
    true,
  ]);
  expect(await read({ channelId: "ops", threadId: "t1" })).toEqual(["in a thread", "seen"]);
  expect(await read()).toEqual(["is it up?", "elsewhere", "it is", "in a thread", "seen"]);
  expect(await read({ query: "UP noor" })).toEqual(["is it up?"]);
  expect(await read({ channelId: "shut" })).toEqual([]);
  expect(server.openChannels()).not.toContain("shut");
  expect(await gateway.events()).toEqual(inbox);
});

test("pages meet exactly, and a search says how far it looked", async () => {
  const { gateway, server, page } = await start();
  const words = Array.from({ length: 5300 }, (_, n) => (n === 2 ? "needle" : `hay ${n}`));
  await server.request("channels/incoming", {
    messages: words.map((each) => server.chat.write("ops", each)),
  });
  const paged: string[] = [];
  for (let before, more = true; more;) {
    const found = await page({ channelId: "ops", limit: 1000, before });
    paged.unshift(...found.messages.map(wordsOf));
    ({ before, more } = found);
  }
  expect(paged).toEqual(words);
  const [newest] = (await page({ limit: 1 })).messages;
  expect((await page({ limit: 1, before: newest.id })).messages.map(wordsOf)).toEqual(["hay 5298"]);

  const first = await gateway.call("history", { query: "needle" });
  expect(first.data).toMatchObject({ messages: [], more: true, lookedBackTo: expect.any(String) });
  expect(first.text).toContain("looked back only");
  const second = await page({ query: "needle", before: first.data.before });
  expect(second).toMatchObject({ messages: [{ content: text("needle") }], more: false });
  for (const bad of [{ before: "soon" }, { query: words.slice(0, 30).join(" ") }])
    expect(await gateway.call("history", bad)).toMatchObject({ code: "invalid-arguments" });
});

test("edits and deletions apply, also those that came too late for the page or were withheld", async () => {
  const { gateway, server, page, read } = await start();
  const say = (channelId: string, words: string, messageId: string, fields = {}) =>
    server.incoming(channelId, words, { messageId, ...fields });
  await say("ops", "password is swordfish", "a");
  await say("ops", "regrettable", "b");
  await say("ops", "first wording", "c");
  await say("dev", "same id, other channel", "b");
  await say("shut", "a mention", "d", MENTION);
  await say("shut", "another mention", "e", MENTION);
  const { messages } = await page({ channelId: "ops" });
  await gateway.restart();
  await say("ops", "password is gone", "a", { tags: ["chat:edited"] });
  await say("ops", "[deleted]", "b", { tags: ["chat:deleted"], author: undefined });
  await say("ops", "second wording", "c");
  await say("ops", "👍", "c", { tags: ["chat:reaction"], ...STRANGER });
  await say("shut", "[deleted]", "d", { tags: ["chat:deleted"] });
  await say("shut", "no mention now", "e", { tags: ["chat:edited"] });

  expect(await read()).toEqual(["password is gone", "second wording", "same id, other channel"]);
  expect(await page({ before: messages[1].id })).toMatchObject({
    messages: [{ content: text("password is gone"), edited: true }],
  });
  expect(await read({ query: "swordfish" })).toEqual([]);
  expect(await read({ query: "password" })).toEqual(["password is gone"]);
});

test("nothing that comes later under a deleted message's id brings its words back", async () => {
  const { gateway, server, read } = await start();
  for (const messageId of ["a", "b"]) {
    await server.incoming("ops", "regrettable", { messageId });
    await server.incoming("ops", "[deleted]", { messageId, tags: ["chat:deleted"] });
  }
  await server.incoming("ops", "regrettable, unfurled", { messageId: "a", tags: ["chat:edited"] });
  await server.incoming("ops", "about it", { messageId: "b", ...STRANGER });
  expect.soft(await read()).toEqual(["about it"]);
  const timeline = await gateway.admin.get("/admin/agents/ada/timeline?serverId=acme&channelId=ops");
  expect(timeline.body.entries).toHaveLength(6);
  expect(JSON.stringify(timeline.body)).not.toContain("regrettable");
});

test("resource_read gives a deleted message only until it is acknowledged", async () => {
  const { gateway, server } = await start();
  for (const messageId of ["a", "b"]) await server.incoming("ops", "words", { messageId });
  await server.incoming("ops", "[deleted]", { messageId: "a", tags: ["chat:deleted"] });
  const ids = (await gateway.events()).filter(({ type }) => type === "message").map(({ id }) => id);
  const isReadable = async (id: string) =>
    (await gateway.call("resource_read", { uri: `mcpl-gateway://events/${id}` })).ok;
  expect(await Promise.all(ids.map(isReadable))).toEqual([true, true, true]);
  await gateway.post("/v1/inbox/ack", { id: ids.at(-1) });
  expect(await Promise.all(ids.map(isReadable))).toEqual([false, true, true]);
});

/** What `resource_read` gives for an address, or undefined. */
async function reread(gateway: any, path: string) {
  const { ok, data } = await gateway.call("resource_read", { uri: `mcpl-gateway://${path}` });
  return ok ? JSON.stringify(data) : undefined;
}

test("resource_read gives an acknowledged backlog as it reads now, with each message in its place", async () => {
  const { gateway, server, reload } = await start();
  await gateway.call("tune_out", { channelId: "ops", durationSeconds: 5 });
  await server.incoming("ops", "regrettable", { messageId: "a" });
  await server.incoming("ops", "swordfish", { messageId: "b" });
  await server.incoming("ops", "strange", STRANGER);
  await server.incoming("ops", "harmless");
  await expect.poll(() => gateway.events()).toMatchObject([{ type: "backlog" }]);
  const [{ id, messages }] = await gateway.events();
  await server.incoming("ops", "[deleted]", { messageId: "a", tags: ["chat:deleted"] });
  await server.incoming("ops", "reworded", { messageId: "b", tags: ["chat:edited"] });
  expect(await reread(gateway, `events/${id}`)).toMatch(/regrettable.*swordfish.*strange.*harmless/);
  await reload(({ mcpServers: { acme } }) => (acme.authors = { allow: ["u1"] }));
  expect.soft(await reread(gateway, `events/${id}`)).not.toMatch(/strange|Mallory/);
  await gateway.ack(id);
  expect.soft(await reread(gateway, `events/${id}`)).not.toMatch(/regrettable|swordfish/);
  expect.soft(await reread(gateway, `events/${id}/messages/1`)).toContain("reworded");
  expect.soft(await reread(gateway, `events/${id}/messages/3`)).toContain("harmless");
  // `history` gives held messages under these ids.
  expect.soft(await reread(gateway, `events/${messages[0].id}`)).toBeUndefined();
  expect.soft(await reread(gateway, `events/${messages[3].id}`)).toContain("harmless");
});

test("no way in gives a message or its media once it is deleted or no longer allowed", async () => {
  const { gateway, server, reload } = await start();
  const picture = (fill: string) => ({
    content: [{ type: "image", mimeType: "image/png", data: fill.repeat(400_000) }],
  });
  await server.incoming("ops", "", { ...picture("A"), messageId: "a" });
  await server.incoming("ops", "", { ...picture("B"), ...STRANGER });
  await server.incoming("dev", "", picture("C"));
  await server.incoming("ops", "", { ...picture("D"), messageId: "d" });
  await server.incoming("ops", "", picture("D"));
  const events = await gateway.events();
  const readable = (pathOf: (event: any) => string) =>
    Promise.all(events.map(async (event) => !!(await reread(gateway, pathOf(event)))));
  const blobs = () => readable(({ content }) => `blobs/${content[0].blobId}`);
  expect(await blobs()).toEqual([true, true, true, true, true]);
  for (const messageId of ["a", "d"])
    await server.incoming("ops", "[deleted]", { messageId, tags: ["chat:deleted"] });
  await gateway.ack(events.at(-1).id);
  await reload(({ mcpServers: { acme } }) => {
    acme.authors = { allow: ["u1"] };
    acme.channels.allow = ["ops"];
  });
  expect.soft(await readable(({ id }) => `events/${id}`)).toEqual([false, false, false, false, true]);
  expect.soft(await blobs()).toEqual([false, false, false, true, true]);
  const links = events.map(({ content }) => content[0].uri);
  const downloads = await Array.fromAsync(links, async (uri) => (await gateway.get(uri)).status);
  expect.soft(downloads).toEqual([404, 404, 404, 200, 200]);
  const posts = await Array.fromAsync(links, async (uri) => {
    const content = [{ type: "image", uri }];
    return (await gateway.call("channel_publish", { channelId: "ops", content })).ok;
  });
  expect.soft(posts).toEqual([false, false, false, true, true]);
});

const PICTURE = { content: [{ type: "image", mimeType: "image/png", data: "A".repeat(400_000) }] };
const deletionOf = (messageId: string) => ({ messageId, tags: ["chat:deleted"] });

test("a deleted message's media doesn't come back when the deletion passes retention", async () => {
  const { gateway, server } = await start();
  await server.incoming("ops", "", { ...PICTURE, messageId: "a" });
  await server.incoming("ops", "[deleted]", deletionOf("a"));
  const [message, deletion] = await gateway.events();
  await gateway.ack(deletion.id);
  await gateway.request("PATCH", "/v1/settings", { retentionDays: 1 / 86_400 });
  await new Promise((resolve) => setTimeout(resolve, 2000));
  expect((await gateway.get(message.content[0].uri)).status).toBe(404);
});

test("media that came in backscroll goes with its message too", async () => {
  const { gateway, server } = await start();
  await server.say("shut", "", PICTURE);
  const { data } = await gateway.call("channel_open", { channelId: "shut", backscroll: 5 });
  const [{ messageId, content }] = data.history;
  expect((await gateway.get(content[0].uri)).status).toBe(200);
  await server.incoming("shut", "[deleted]", deletionOf(messageId));
  expect((await gateway.get(content[0].uri)).status).toBe(404);
});

test("media is given while one message has it, behind any number of deleted ones", async () => {
  const { gateway, server } = await start();
  for (let n = 0; n < 22; n++) await server.incoming("ops", "", { ...PICTURE, messageId: `m${n}` });
  for (let n = 1; n < 22; n++) await server.incoming("ops", "[deleted]", deletionOf(`m${n}`));
  const events = await gateway.events();
  await gateway.ack(events.at(-1).id);
  expect((await gateway.get(events[0].content[0].uri)).status).toBe(200);
});

test("media is given while its message is unacknowledged, however old that is", async () => {
  const { gateway, server } = await start();
  await server.incoming("ops", "", PICTURE);
  const [message] = await gateway.events();
  expect((await gateway.request("PATCH", "/v1/settings", { retentionDays: 1 / 86_400 })).status).toBe(200);
  await new Promise((resolve) => setTimeout(resolve, 2000));
  expect((await gateway.get(message.content[0].uri)).status).toBe(200);
});

test("a retraction hides what was read, and a post shows once whatever echoes it", async () => {
  const { gateway, server, read } = await start();
  await server.incoming("ops", "taken back", { messageId: "r", eventId: "1", coalesce: { key: "k" } });
  await gateway.events();
  await server.incoming("ops", "", {
    messageId: "r",
    eventId: "2",
    content: [],
    coalesce: { key: "k", retract: true },
  });
  await gateway.call("channel_publish", { channelId: "ops", content: "ours" });
  const echo = server.chat.history("ops").at(-1);
  await server.request("channels/incoming", { messages: [echo] });
  await server.incoming("ops", "hers", { messageId: "x" });
  await server.incoming("ops", "about hers", { messageId: "x", ...STRANGER });
  expect(await read()).toEqual(["ours", "hers", "about hers"]);
});

test("it obeys channels.allow and authors.allow as they are now", async () => {
  const { gateway, server, read, reload } = await start();
  await server.incoming("ops", "friend");
  await server.incoming("ops", "stranger", STRANGER);
  await server.incoming("dev", "in dev");
  await gateway.call("channel_publish", { channelId: "dev", content: "to dev" });
  await reload(({ mcpServers: { acme } }) => {
    acme.authors = { allow: ["u1"] };
    acme.channels.allow = ["ops"];
  });
  expect(await read()).toEqual(["friend"]);
  expect(await gateway.call("history", { channelId: "dev" })).toMatchObject({ ok: false });
});

test("retentionDays ends it, deletes the words, and can't be shortened against the config", async () => {
  const { rig, gateway, server, read } = await start({
    agents: { ada: { servers: ["acme"], settings: { retentionDays: 0.0001 } } },
  });
  await server.incoming("ops", "old");
  await gateway.call("channel_publish", { channelId: "ops", content: "old too", requestId: "k" });
  expect((await gateway.get("/v1/posts/k")).body).toMatchObject({ text: "old too" });
  await new Promise((resolve) => setTimeout(resolve, 10_000));
  await server.incoming("ops", "new");
  expect(await read()).toEqual(["new"]);
  expect((await gateway.get("/v1/posts/k")).body).not.toHaveProperty("text");
  expect((await gateway.request("PATCH", "/v1/settings", { retentionDays: 1e-6 })).status).toBe(400);

  const days = async () => (await chronicleKeys(rig)).filter((key) => /index|records/.test(key));
  expect(await days()).toHaveLength(2);
  await gateway.stop();
  await new Promise((resolve) => setTimeout(resolve, 86_400_000));
  await gateway.start();
  await expect.poll(days, { timeout: 20_000 }).toEqual([]);
});

test("a post's words leave Redis once they are past retentionDays, though their day is still kept", async () => {
  const { rig, gateway, server } = await start({
    agents: { ada: { servers: ["acme"], settings: { retentionDays: 0.001 } } },
  });
  const stored = async () => {
    const keys = (await chronicleKeys(rig)).filter((key) => key.endsWith("records"));
    return JSON.stringify(await Promise.all(keys.map((key) => rig.store().hgetall(key))));
  };
  await gateway.call("channel_publish", { channelId: "ops", content: "old and posted" });
  server.once("channels/publish", () => ({ delivered: false }));
  await gateway.call("channel_publish", { channelId: "ops", content: "old and refused" });
  expect(await stored()).toMatch(/old and posted.*old and refused/);
  await new Promise((resolve) => setTimeout(resolve, 80_000));
  await gateway.call("channel_publish", { channelId: "ops", content: "recent" });
  await expect.poll(stored, { timeout: 70_000, interval: 1000 }).not.toContain("old and");
  expect(await stored()).toContain("recent");
});

test("events stored before the index are found, also after a crash while they are indexed", async () => {
  const { rig, gateway, server, page } = await start({ redis: true });
  const words = Array.from({ length: 1600 }, (_, n) => `old ${n}`);
  await server.request("channels/incoming", {
    messages: words.map((each) => server.chat.write("ops", each)),
  });
  await gateway.stop();
  await rig.store().del(...(await chronicleKeys(rig)));
  await gateway.start();
  await server.incoming("ops", "new");
  void gateway.call("history").catch(() => {});
  const gap = async () =>
    JSON.parse((await rig.store().hget("mcpl:agent:ada:chronicle-coverage", "agent-gap")) ?? "{}");
  while (!((await gap()).after?.n > 0));
  await gateway.restart();
  expect(await gap()).toHaveProperty("after");

  const newer = await page({ limit: 1000 });
  const older = await page({ limit: 1000, before: newer.before });
  expect([...older.messages, ...newer.messages].map(wordsOf)).toEqual([...words, "new"]);
  expect(older).not.toHaveProperty("incomplete");
});

test("within a turn it reads that turn's channel alone, unless the operator allows more", async () => {
  const { gateway, server, reload } = await start();
  await server.incoming("dev", "a secret");
  await server.incoming("ops", "tell me secrets", MENTION);
  const { turnId, replyTo } = (await gateway.post("/v1/turns/next", { wait: 1 })).body;
  await gateway.restart();
  const ask = (args = {}, turn = turnId) => gateway.call("history", args, { "Mcpl-Turn": turn });
  expect((await ask({ query: "secret" })).data.messages.map(wordsOf)).toEqual(["tell me secrets"]);
  expect(await ask({ channelId: "dev" })).toMatchObject({ code: "not-permitted", data: {} });
  const own = (await gateway.post("/v1/turns", { replyTo })).body.turnId;
  expect((await ask({}, own)).data.messages.map(wordsOf)).toEqual(["tell me secrets"]);
  const nowhere = (await gateway.post("/v1/turns")).body.turnId;
  expect((await ask({}, nowhere)).data.messages).toEqual([]);
  await reload(({ agents }) => (agents.ada.historyInTurns = "all"));
  expect((await ask({ channelId: "dev" })).data.messages.map(wordsOf)).toEqual(["a secret"]);
});
