import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import which from "which";
import { GatewayClient, type ClientOptions, type EventOptions } from "../../client/index.js";
import { sharedRig, tokenOf } from "../rig/index.js";

const ROOT = join(import.meta.dirname, "../..");
const { rig, gateway, server } = await sharedRig({
  redis: true,
  servers: {
    acme: { channels: ["ops"] },
    echo: { channels: ["echo", "ops"] },
    python: { channels: ["echo"] },
  },
  agents: { ada: { servers: ["acme"] }, echo: { servers: ["echo"] }, python: { servers: ["python"] } },
});

const clientWith = (options: Partial<ClientOptions> = {}) =>
  new GatewayClient({ url: gateway.url, token: tokenOf("ada"), ...options });

/** A client whose first answer is lost after the gateway has given it. */
function losingAnAnswer(meanwhile = async () => {}, options: Partial<ClientOptions> = {}) {
  let sent = 0;
  const lossy: typeof fetch = async (...request) => {
    const response = await fetch(...request);
    if (++sent > 1) return response;
    await response.text();
    await meanwhile();
    throw new TypeError("fetch failed");
  };
  return { client: clientWith({ fetch: lossy, ...options }), sent: () => sent };
}

/** Reads, in the background, the messages that arrive from now on. */
async function follow(client: GatewayClient, options: EventOptions = {}) {
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  const { cursor: after } = await client.inbox({ limit: 1000 });
  const texts: unknown[] = [];
  const read = async () => {
    for await (const event of client.events({ after, signal: stop.signal, ...options }))
      if (event.type === "message") texts.push(event.content[0]?.text);
  };
  return { texts, ended: read(), stop: () => stop.abort() };
}

test("it reads, answers in a turn, and sees its posts, settings and usage", async () => {
  const client = clientWith();
  await server.mention("ops", "hello");
  const { id } = (await client.inbox()).events.at(-1)!;
  const { turnId } = await client.startTurn({ replyTo: id });
  await client.sendChunk(turnId, "hi");
  const spoken = await client.speak({ text: "hi", replyTo: id, turnId });
  await client.endTurn(turnId, { phase: "completed", usage: { inputTokens: 3, outputTokens: 4 } });
  await client.ack(id);

  expect(server.postedTexts("ops")).toEqual(["hi"]);
  expect((await client.inbox()).events).toEqual([]);
  expect(await client.post(spoken.data.requestId!)).toMatchObject({ state: "posted" });
  expect(await client.cancelPost(spoken.data.requestId!)).toMatchObject({ state: "posted" });
  expect(await client.posts({ state: "posted" })).toHaveLength(1);
  expect(await client.usage()).toMatchObject({ posts: 1, outputTokens: 4 });
  expect(await client.servers()).toMatchObject([{ id: "acme", reach: "up" }]);
  await client.changeSettings({ inlineMaxChars: 5000 });
  expect(await client.settings()).toMatchObject({ inlineMaxChars: 5000 });
  expect((await client.call("channel_list", {})).data.channels).toMatchObject([{ label: "#ops" }]);
  expect((await client.tools({ audience: "reader" })).tools.map(({ name }) => name)).toContain(
    "reader_summary",
  );
});

test("a refusal is an outcome, and the runtime's own mistake is thrown", async () => {
  expect(await clientWith().call("channel_open", { channelId: "nope" })).toMatchObject({
    code: "unknown-channel",
  });
  await expect(clientWith().blob("none")).rejects.toMatchObject({ code: "unknown-blob", status: 404 });
  await expect(clientWith().post("..")).rejects.toThrow("can't be part of a URL");
  await expect(clientWith({ token: "wrong" }).events().next()).rejects.toMatchObject({
    code: "unauthorized",
  });
  expect(() => clientWith({ token: undefined })).toThrow("needs an agent's token");
});

test("after a lost answer, a post and a speech are repeated, and each is posted once", async () => {
  await server.add("lossy");
  const [first, second] = [losingAnAnswer(), losingAnAnswer()];
  expect((await first.client.call("channel_publish", { channelId: "lossy", content: "a" })).ok).toBe(true);
  expect((await second.client.speak({ channelId: "lossy", text: "b" })).ok).toBe(true);
  expect([first.sent(), second.sent(), server.postedTexts("lossy")]).toEqual([2, 2, ["a", "b"]]);
});

test("after a lost answer, a read is repeated", async () => {
  for (const [name, args] of [
    ["history", {}],
    ["remind", { action: "list" }],
  ] as const) {
    const { client, sent } = losingAnAnswer();
    expect([(await client.callTool(name, args)).ok, sent()]).toEqual([true, 2]);
  }
});

test("after a lost answer, what could happen twice is not repeated", async () => {
  const calls = [
    (client: GatewayClient) => client.call("channel_decline", { channelId: "ops", messageId: "m1" }),
    (client: GatewayClient) => client.call("drafts", { action: "resend", draftIds: ["x"] }),
    (client: GatewayClient) => client.callTool("acme__anything"),
    (client: GatewayClient) => client.startTurn(),
  ];
  for (const call of calls) {
    const { client, sent } = losingAnAnswer();
    await expect(call(client)).rejects.toMatchObject({ code: "no-answer", effect: "unknown" });
    expect(sent()).toBe(1);
  }
});

test("a repeat that the store refuses doesn't claim that the first attempt changed nothing", async () => {
  const { client } = losingAnAnswer(
    async () => {
      await gateway.call("channel_close", { channelId: "ops" });
      await rig.redis.refuseWrites();
    },
    { retryForMs: 200 },
  );
  const error = await client.call("channel_open", { channelId: "ops" }).catch((thrown) => thrown);
  await rig.redis.allowWrites();
  expect(error).toMatchObject({ name: "GatewayError", effect: "unknown" });
  await expect.poll(() => gateway.health()).toMatchObject({ store: "up" });
});

test("events and calls ride out a restart, with each event once", async () => {
  const { texts, ended, stop } = await follow(clientWith());
  await server.mention("ops", "before");
  await expect.poll(() => texts).toEqual(["before"]);
  await gateway.stop();
  const impatient = clientWith({ retryForMs: 0 });
  await expect(impatient.events().next()).rejects.toMatchObject({ effect: "none" });
  await expect
    .poll(() => impatient.startTurn().catch((error) => error))
    .toMatchObject({ code: "unreachable", effect: "none" });
  const turn = clientWith({ retryForMs: 60_000 }).startTurn();
  await gateway.start({ samePort: true });
  expect(await turn).toHaveProperty("turnId");
  await server.mention("ops", "after");
  await expect.poll(() => texts).toEqual(["before", "after"]);
  stop();
  await ended;
});

test("a connection that has silently died is replaced", async () => {
  const upstreams: Socket[] = [];
  const proxy = createServer((socket) => {
    const upstream = connect(Number(new URL(gateway.url).port), "127.0.0.1");
    upstreams.push(upstream);
    for (const end of [socket, upstream]) end.on("error", () => {});
    socket.pipe(upstream).pipe(socket);
  }).listen(0, "127.0.0.1");
  onTestFinished(() => void proxy.close());
  await once(proxy, "listening");
  const url = `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`;
  const { texts } = await follow(clientWith({ url }), { silenceMs: 500 });
  await server.mention("ops", "one");
  await expect.poll(() => texts).toEqual(["one"]);
  for (const upstream of upstreams) upstream.unpipe();
  await server.mention("ops", "two");
  await expect.poll(() => texts).toEqual(["one", "two"]);
});

test("a second client takes over and ends the first's events, but a watcher does not", async () => {
  const first = await follow(clientWith());
  const watcher = await follow(clientWith(), { consumer: false });
  await server.mention("ops", "one");
  await expect.poll(() => [first.texts, watcher.texts]).toEqual([["one"], ["one"]]);
  const second = await follow(clientWith());
  await first.ended;
  await server.mention("ops", "two");
  await expect
    .poll(() => [first.texts, second.texts, watcher.texts])
    .toEqual([["one"], ["two"], ["one", "two"]]);
});

/** Runs an example as an agent of its own, since the other tests leave events unhandled. */
function startExample(id: string, command: string, script: string) {
  const env = { PATH: process.env.PATH, MCPL_URL: gateway.url, MCPL_TOKEN: tokenOf(id) };
  const child = spawn(command, [join(ROOT, "examples", script)], { env, stdio: "ignore" });
  onTestFinished(() => void child.kill());
  return { agent: gateway.as(id), server: rig.servers[id] };
}

test("the echo agent answers a mention in its own channel, and a burst as one", async () => {
  const { agent, server } = startExample("echo", process.execPath, "echo-agent.js");
  await server.mention("echo", "one\n>>ops\nmore");
  await expect.poll(() => server.postedTexts("echo")).toEqual(["You said: one\n>>ops\nmore"]);
  await agent.call("wake_rules", { rules: [{ channelId: "echo", wake: true, debounceMs: 200 }] });
  await server.mention("echo", "two");
  await expect.poll(() => server.postedTexts("echo").slice(1)).toEqual(["You said: two"]);
});

test.skipIf(!which.sync("python3", { nothrow: true }))(
  "the Python agent answers, also after a restart",
  async () => {
    const { agent, server } = startExample("python", "python3", "agent.py");
    await server.mention("echo", "one");
    await expect.poll(() => agent.events()).toEqual([]);
    await gateway.restart({ graceful: true, samePort: true });
    await server.mention("echo", "two");
    await expect
      .poll(() => server.postedTexts("echo"))
      .toEqual(Array(2).fill("I have read 1 new message(s)."));
  },
);

test("speech whose ack the store can't take is tried again, and throws rather than let a loop pass the event", async () => {
  await server.mention("ops", "still there?");
  const { id } = (await gateway.events()).at(-1);
  const speech = { text: "still here", replyTo: id, ack: id };
  await rig.redis.refuseWrites("NOREPLICAS");
  const refused = await clientWith({ retryForMs: 0 })
    .speak(speech)
    .catch((error: unknown) => error);
  const patient = clientWith({ onRetry: () => void rig.redis.allowWrites() }).speak(speech);
  const answer = await patient.finally(() => rig.redis.allowWrites());
  expect(refused).toMatchObject({ name: "GatewayError", code: "store-refused", effect: "none" });
  expect(answer).toMatchObject({ code: "done", data: { acked: true } });
  expect(server.postedTexts("ops").filter((text) => text === speech.text)).toHaveLength(1);
});

test("it compiles in a strict project with only zod beside it, and runs with three libraries", () => {
  const project = join(rig.dir, "consumer");
  const installed = join(project, "node_modules/mcpl-gateway");
  mkdirSync(installed, { recursive: true });
  for (const name of ["dist", "package.json"])
    cpSync(join(ROOT, name), join(installed, name), { recursive: true });
  const install = (name: string) =>
    symlinkSync(join(ROOT, "node_modules", name), join(project, "node_modules", name));
  const run = (...args: string[]) => spawnSync(process.execPath, args, { cwd: project, encoding: "utf8" });

  install("eventsource-parser");
  install("jsonc-parser");
  install("undici");
  expect(run("--input-type=module", "-e", 'import "mcpl-gateway/client"')).toMatchObject({ status: 0 });

  install("zod");
  const compilerOptions = { strict: true, module: "nodenext", target: "es2022", types: [], noEmit: true };
  writeFileSync(join(project, "tsconfig.json"), JSON.stringify({ compilerOptions, files: ["use.mts"] }));
  writeFileSync(
    join(project, "use.mts"),
    `import { GatewayClient, type TraceEvent } from "mcpl-gateway/client";
    const client = new GatewayClient({ token: "t" });
    export const label: string | undefined = (await client.call("channel_list", {})).data.channels?.[0]?.label;
    // @ts-expect-error It has no channelId.
    await client.call("channel_open", {});
    for await (const event of client.events()) if (event.type === "notice") event.text.trim();
    // @ts-expect-error There is no such trace.
    export const type: TraceEvent["type"] = "other";`,
  );
  expect(run(join(ROOT, "node_modules/typescript/bin/tsc"))).toMatchObject({ stdout: "", status: 0 });
});

test("an integer past 2^53 keeps its digits, as a string", async () => {
  const client = clientWith({ fetch: async () => new Response('{"data":{"id":9007199254740993,"n":1}}') });
  expect((await client.callTool("any")).data).toEqual({ id: "9007199254740993", n: 1 });
});
