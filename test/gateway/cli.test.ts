import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { commandsFor } from "../queue/commands.js";
import { NO_ANSWER, OPERATOR_TOKEN, sharedRig, startRig, tokenOf } from "../rig/index.js";

const { rig, gateway, server } = await sharedRig();

/** Runs a command as an operator would: in the gateway's folder, with its variables. */
function run(args, { on = rig, env = {} } = {}) {
  const PORT = on.gateway.running ? new URL(on.gateway.url).port : "0";
  return commandsFor(on, { PORT, ...env })(...args);
}

test("--version and --help exit 0, and wrong usage exits 2", async () => {
  const { version } = JSON.parse(readFileSync("package.json", "utf8"));
  expect(await run(["--version"])).toEqual({ code: 0, stdout: `${version}\n`, stderr: "" });
  expect(await run(["--help"])).toMatchObject({ code: 0, stdout: expect.stringContaining("doctor") });
  expect(await run(["chek"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("Did you mean check?"),
  });
  expect(await run(["status", "--jsn"])).toMatchObject({ code: 2 });
});

test("check counts what a good file holds", async () => {
  expect(await run(["check"])).toEqual({
    code: 0,
    stdout: "gateway.json is valid: 1 agent, 1 server.\n",
    stderr: "",
  });
});

test.each(["check", "serve"])("%s refuses a bad file with its fix and no stack", async (command) => {
  const file = join(rig.dir, "bad.json");
  writeFileSync(file, '{"mcpServers": {"a": {"comand": "x"}}}');
  expect(await run([command, "--config", file])).toEqual({
    code: 1,
    stdout: "",
    stderr: `Can't use the config file ${file}:\n  mcpServers.a.comand: unknown key. Did you mean "command"?\n`,
  });
});

test("a command that holds its arguments is refused with the fix, and isn't quoted", async () => {
  const file = join(rig.dir, "joined.json");
  writeFileSync(file, '{"mcpServers": {"a": {"command": "no-such-chat --token s3cret-value"}}}');
  const { code, stdout, stderr } = await run(["serve", "--config", file]);
  expect([code, stderr]).toEqual([1, expect.stringContaining('Put its arguments in "args"')]);
  expect(stdout + stderr).not.toContain("s3cret");
});

test("token shows every token, or one alone for a script", async () => {
  expect((await run(["token"])).stdout).toBe(`operator   ${OPERATOR_TOKEN}\nagent ada  ${tokenOf("ada")}\n`);
  expect((await run(["token", "--agent", "ada"])).stdout).toBe(`${tokenOf("ada")}\n`);
  expect(await run(["token", "--agent", "adda"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('mean "ada"'),
  });
});

test("generated tokens are the same before and after the first start, and work", async () => {
  const on = await startRig({ start: false, gatewayConfig: { agents: undefined, operatorToken: undefined } });
  const before = await run(["token", "--agent", "default"], { on });
  await on.gateway.start({ waitFor: "ready" });
  expect(before.stderr).toContain(`There was no store in ${on.gateway.dataDir}`);
  expect(await run(["token", "--agent", "default"], { on })).toEqual({ ...before, stderr: "" });
  expect((await on.gateway.withToken(before.stdout.trim()).get("/v1/servers")).status).toBe(200);
  expect(JSON.parse((await run(["status", "--json"], { on })).stdout).servers).toHaveLength(1);
});

test("with a wrong DATA_DIR, commands that only look say so and make no store", async () => {
  // Without the operator's token in the config, each has to look for it in the store.
  const file = join(rig.dir, "no-token.json");
  writeFileSync(file, JSON.stringify({ ...rig.config, operatorToken: undefined }));
  const DATA_DIR = join(rig.dir, "typo");
  for (const args of [["status"], ["doctor"], ["backup", "b.rdb"]]) {
    const { code, stdout, stderr } = await run([...args, "--config", file], { env: { DATA_DIR } });
    expect([code, stdout + stderr]).toEqual([1, expect.stringContaining(`no store in ${DATA_DIR}`)]);
  }
  expect(existsSync(DATA_DIR)).toBe(false);
});

test.each([
  ["DATA_DIR", () => join(rig.configFile, "data")],
  ["REDIS_URL", () => "redis://:100%secret@127.0.0.1:1"],
])("an unusable %s is refused by name, with no stack", async (name, value) => {
  const { code, stderr } = await run(["serve"], { env: { PORT: "0", [name]: value() } });
  expect([code, stderr.trim().split("\n")]).toEqual([1, [expect.stringContaining(name)]]);
});

test("status and doctor exit 0 for a healthy gateway", async () => {
  expect(await run(["status"])).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/is ok.*\nacme +ada +up /s),
  });
  expect(JSON.parse((await run(["status", "--json"])).stdout)).toMatchObject({
    health: { status: "ok" },
    servers: [
      { id: "acme", agentId: "ada", reach: "up", grant: expect.arrayContaining(["channels.publish"]) },
    ],
  });
  expect(await run(["doctor"])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('"acme" is up, and granted'),
  });
});

test("status and doctor exit 1 while a server is down, and quote no grant", async () => {
  await server.drop();
  expect(await run(["status"])).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/acme +ada +(down|connecting) +\S+ +- /),
  });
  const { code, stdout } = await run(["doctor"]);
  expect(code).toBe(1);
  expect(stdout).toMatch(/fail +Server "acme" is (down|still connecting)/);
  expect(stdout).not.toContain("granted");
});

test("status needs no config when given the address and the token, and says when that is wrong", async () => {
  const args = ["status", "--config", "none.json", "--url", gateway.url];
  expect(await run(args, { env: { MCPL_OPERATOR_TOKEN: OPERATOR_TOKEN } })).toMatchObject({ code: 0 });
  expect(await run(args, { env: { MCPL_OPERATOR_TOKEN: tokenOf("ada") } })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("refused the operator's token"),
  });
});

test("doctor names an empty grant and channels that can't follow their decision", async () => {
  const servers = {
    mute: { config: { grant: [] }, registration: "never" },
    stuck: { config: { grant: ["channels.register"] } },
  } as const;
  const on = await startRig({ servers: servers as any });
  await on.gateway.call("channel_open", { serverId: "stuck", channelId: "ops" });
  const { code, stdout } = await run(["doctor"], { on });
  expect(code).toBe(1);
  expect(stdout).toMatch(/fail +Server "mute" is up, but granted nothing\.\n[^]*Widen its "grant"/);
  expect(stdout).toMatch(/Server "stuck" has 1 channel not yet as decided\.\n[^]*Add "channels.lifecycle"/);
});

test("doctor finds a missing command, a missing folder and a Redis that can lose writes, with no gateway", async () => {
  const on = await startRig({ start: false, redis: ["--appendfsync", "everysec"] });
  on.configure((config) => {
    delete config.agents;
    config.mcpServers = { a: { command: "no-such-program" }, b: { command: "node", cwd: "nowhere" } };
  });
  const { code, stdout } = await run(["doctor"], { on });
  expect(code).toBe(1);
  expect(stdout).toMatch(/"a" can't start: no-such-program was not found.*\n +Install it/);
  expect(stdout).toMatch(/"b" can't start: .*nowhere is not a folder/);
  expect(stdout).toMatch(/fail +Redis .*appendfsync always/);
});

test("doctor names a store that was emptied, with no gateway", async () => {
  const on = await startRig({ redis: true });
  await on.gateway.stop();
  await on.redis.client.flushall();
  expect((await run(["doctor"], { on })).stdout).toMatch(/fail +The store is empty.*restore a backup/);
  expect(await on.redis.client.dbsize()).toBe(0);
});

test("doctor tells a moved server, a refused policy and a quiesced agent's drift from other faults", async () => {
  const on = await startRig({ servers: { acme: {}, picky: {} } });
  on.servers.picky.on("featureSets/update", () => ({ accepted: false, fallback: "close" }));
  await on.gateway.admin.post("/admin/servers/picky/restart");
  await expect.poll(async () => (await on.gateway.server("picky")).reach).toBe("gone");
  on.servers.acme.on("channels/open", () => NO_ANSWER);
  on.configure(({ mcpServers }) => (mcpServers.acme.requestTimeoutMs = 200));
  await on.gateway.admin.post("/admin/reload");
  await on.gateway.call("channel_open", { serverId: "acme", channelId: "ops" });
  await on.gateway.admin.post("/admin/quiesce");
  on.configure((config) => (config.agents = { bob: config.agents.ada }));

  const { stdout } = await run(["doctor"], { on });
  expect(stdout).toMatch(/fail +Server "acme" runs for agent "ada", but this config gives it to "bob"/);
  expect(stdout).toMatch(/"picky" has left.*\n.*refused the policy.*\n.*widen its "grant"/);
  expect(stdout).toMatch(/not yet as decided\.\n +Nothing is tried until its agent is resumed/);
});

test("token makes no store for an agent that isn't there", async () => {
  const on = await startRig({ start: false, gatewayConfig: { agents: undefined } });
  expect(await run(["token", "--agent", "nobody"], { on })).toMatchObject({ code: 1 });
  expect(existsSync(on.gateway.dataDir)).toBe(false);
});

// Last, since it stops the gateway that the others share.
test("status exits 1 when the gateway has stopped", async () => {
  await gateway.stop();
  expect(await run(["status", "--url", gateway.url])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`No gateway answers at ${gateway.url}`),
  });
});
