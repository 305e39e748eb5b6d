// What `npm pack` ships, and the Telegram tutorial run from that and the dependencies that it declares.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import {
  cpSync,
  globSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join, normalize, resolve } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { CONNECTOR_NAMES } from "../../connectors/settings.js";
import { freePort } from "../rig/free-port.js";
import { until } from "../rig/until.js";
import { forThisTest } from "./in-process.js";
import { TOKEN } from "./telegram/bot-api.js";
import { startStage } from "./telegram/stage.js";

const manifest = JSON.parse(readFileSync("package.json", "utf8"));
const dir = mkdtempSync(join(tmpdir(), "mcpl-packed-"));
const installed = join(dir, "node_modules", manifest.name);
afterAll(() => rmSync(dir, { recursive: true }));

// As npm would install it under `dir`, but with no registry.
beforeAll(() => {
  const source = join(dir, "source");
  for (const folder of ["dist", "examples", "console"])
    cpSync(folder, join(source, folder), { recursive: true });
  for (const ownData of ["gateway.json", "examples/chat/chat.jsonl"])
    writeFileSync(join(source, ownData), "{}");
  // Without its scripts, since packing would rebuild.
  writeFileSync(join(source, "package.json"), JSON.stringify({ ...manifest, scripts: {} }));
  const tarball = execFileSync("npm", ["pack", "--silent"], { cwd: source, encoding: "utf8" }).trim();
  mkdirSync(installed, { recursive: true });
  execFileSync("tar", ["-xzf", join(source, tarball), "--strip-components=1", "-C", installed]);
  for (const name of Object.keys(manifest.dependencies)) {
    const link = join(dir, "node_modules", name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(resolve("node_modules", name), link);
  }
});

test("the package holds its entry points and the demo, and none of a checkout's own data", () => {
  const packed = globSync("**", { cwd: installed });
  const { types, default: client } = manifest.exports["./client"];
  const needed = [
    manifest.bin["mcpl-gateway"],
    types,
    client,
    "dist/gateway/LICENSES.txt",
    "examples/chat/public/index.html",
    "console/index.html",
  ];
  expect(needed.filter((path) => !packed.includes(normalize(path)))).toEqual([]);
  expect(packed.filter((path) => /(gateway\.json|\.jsonl)$/.test(path))).toEqual([]);
});

test("the packed install loads all its parts, and goes from init to an agent that answers on Telegram", async () => {
  const [stage, port] = [await forThisTest(startStage()), await freePort()];
  const start = (args: string[], more: object = {}) => {
    const env = { PATH: process.env.PATH, HOME: dir, PORT: String(port), ...more };
    const child = spawn(process.execPath, args, { cwd: dir, env });
    let output = "";
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (data) => (output += data));
    const ended = once(child, "close").then(([code]) => ({ code, output }));
    onTestFinished(async () => {
      child.kill();
      await ended;
    });
    return ended;
  };
  const cli = join(installed, "dist/gateway/cli.js");

  const parts = globSync(join(installed, "dist/gateway/parts/*.js"));
  expect(parts.map((file) => basename(file, ".js"))).toEqual(expect.arrayContaining(CONNECTOR_NAMES));
  const imports = parts.map((file) => `import "${file}";`);
  expect(await start(["--input-type=module", "-e", imports.join("")])).toEqual({ code: 0, output: "" });

  const platform = { TELEGRAM_TOKEN: TOKEN, TELEGRAM_API_URL: stage.settings.apiUrl };
  const init = [cli, "init", "--connector", "telegram", "--allow", stage.authorIds.friend];
  expect(await start(init, platform)).toMatchObject({ code: 0 });
  void start([cli, "serve"]);
  const url = `http://127.0.0.1:${port}`;
  await until("the gateway", () =>
    fetch(`${url}/health/ready`).then(
      ({ ok }) => ok,
      () => false,
    ),
  );
  const token = (await start([cli, "token", "--agent", "default"])).output.trim();
  void start([join(installed, "examples/echo-agent.js")], { MCPL_URL: url, MCPL_TOKEN: token });
  await stage.say({ in: "dm", text: "hello" });
  await expect.poll(() => stage.posts()).toMatchObject([{ text: "You said: hello" }]);
});
