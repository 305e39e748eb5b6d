import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, openSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { freePort } from "../rig/free-port.js";
import { Api, CLI, OPERATOR_TOKEN, startRig, tokenOf, until } from "../rig/index.js";

/** A gateway whose stdout is the test's to choose, with no DATA_DIR. */
async function startLoggingTo(stdout) {
  const { rig } = await startRig({ servers: {}, start: false });
  const port = await freePort();
  const child = spawn(process.execPath, [CLI, "serve", "--config", rig.configFile], {
    env: { PATH: process.env.PATH, PORT: `${port}`, LOG_LEVEL: "debug" },
    stdio: ["ignore", stdout, "ignore"],
  });
  const exited = once(child, "exit");
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await exited;
  });
  const [agent, admin] = [tokenOf("ada"), OPERATOR_TOKEN].map(
    (token) => new Api(() => `http://127.0.0.1:${port}`, token),
  );
  await until("the gateway to be ready", () =>
    admin.get("/health/ready").then(
      ({ status }) => status === 200,
      () => false,
    ),
  );
  const dropped = async () =>
    Number(/^mcpl_log_lines_dropped_total (\d+)/m.exec((await admin.get("/metrics")).body)?.[1]);
  return { rig, child, exited, agent, admin, dropped };
}

test.skipIf(process.platform !== "linux")(
  "with the log's disk full, lines are dropped and counted, and service goes on",
  async () => {
    const { child, exited, agent, admin, dropped } = await startLoggingTo(openSync("/dev/full", "w"));
    expect(await agent.call("channel_list", {})).toMatchObject({ ok: true });
    expect(await dropped()).toBeGreaterThan(0);
    expect((await admin.get("/admin/agents")).body.troubles).toMatchObject([{ code: "log-dropped" }]);
    child.kill("SIGTERM");
    expect(await exited).toEqual([0, null]);
  },
);

/** A refused reload is logged with the key that it didn't know. */
async function logUntilDropped({ rig, admin, dropped }) {
  rig.configure((config) => (config["x".repeat(50_000)] = true));
  await until("a line to be dropped", async () => {
    for (let count = 0; count < 10; count++) await admin.post("/admin/reload");
    return (await dropped()) > 0;
  });
}

test("with the log's reader stalled, service goes on and SIGTERM ends it within 10 s", async () => {
  const gateway = await startLoggingTo("pipe");
  await logUntilDropped(gateway);
  const askedAtMs = performance.now();
  gateway.child.kill("SIGTERM");
  expect(await gateway.exited).toEqual([0, null]);
  expect(performance.now() - askedAtMs).toBeLessThan(10_000);
});

test("a reader that comes back gets whole lines, and is told how many it missed", async () => {
  const gateway = await startLoggingTo("pipe");
  await logUntilDropped(gateway);
  const missed = await gateway.dropped();
  const log = text(gateway.child.stdout!);
  await until("the log to be written again", async () => {
    const before = await gateway.dropped();
    await gateway.agent.call("channel_list", {});
    return (await gateway.dropped()) === before;
  });
  gateway.child.kill("SIGTERM");
  const lines = (await log)
    .trim()
    .split(/\n+/)
    .map((line) => JSON.parse(line));
  const told = lines.filter(({ type }) => type === "log:dropped").reduce((sum, line) => sum + line.lines, 0);
  expect(told).toBeGreaterThanOrEqual(missed);
  expect(lines.at(-1).type).toMatch(/^(gateway:stopping|lease:)/);
});

test("a gateway started from another folder keeps its store beside the config", async () => {
  const { rig } = await startLoggingTo("ignore");
  expect(existsSync(join(dirname(rig.configFile), ".mcpl-gateway/store-id"))).toBe(true);
});

test("a store in the working folder instead stops the start, and no other is made", async () => {
  const { rig } = await startRig({ servers: {}, start: false });
  const cwd = join(rig.dir, "elsewhere");
  mkdirSync(join(cwd, ".mcpl-gateway"), { recursive: true });
  writeFileSync(join(cwd, ".mcpl-gateway/store-id"), crypto.randomUUID());
  const { status, stderr } = spawnSync(process.execPath, [CLI, "serve", "--config", rig.configFile], {
    cwd,
    env: { PATH: process.env.PATH, PORT: "0" },
    encoding: "utf8",
    timeout: 30_000,
  });
  expect([status, stderr]).toEqual([1, expect.stringContaining("DATA_DIR=")]);
  expect(existsSync(join(dirname(rig.configFile), ".mcpl-gateway"))).toBe(false);
});
