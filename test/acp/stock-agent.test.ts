// A stock agent, unchanged, in the demo's chat. `npm test` runs Gemini CLI, and `npm run test:agents` the others.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { expect, onTestFailed, onTestFinished, test } from "vitest";
import { Api, CLI, until } from "../rig/index.js";
import { startModel } from "./mock-model.js";
import { STOCK_AGENTS } from "./stock-agents.js";

const NAMES = (process.env.STOCK_AGENTS ?? "gemini").split(",");
const PATH = [join(import.meta.dirname, "../../node_modules/.bin"), process.env.PATH].join(delimiter);
const SECRET = "the-gateways-secret";
const PATIENCE = { timeout: 120_000 };

function start(args, options) {
  const child = spawn(process.execPath, [CLI, ...args], options);
  const exited = once(child, "exit");
  let printed = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (printed += text));
  onTestFailed(() => console.error(printed));
  onTestFinished(async () => {
    if (child.kill()) await exited;
  });
  return () => printed;
}

test.for(NAMES)(
  "%s answers a mention, remembers it after being killed, and is refused a shell, a file and its user's MCP server",
  { timeout: 300_000 },
  async (name) => {
    const home = mkdtempSync(join(tmpdir(), "mcpl-agent-"));
    onTestFinished(() => rm(home, { recursive: true, force: true, maxRetries: 10 }));
    const model = await startModel();
    onTestFinished(model.close);
    const { command, env, files, shell, read, readResource } = STOCK_AGENTS[name](model.url);
    for (const [file, text] of Object.entries<string>({ ...files, secret: SECRET })) {
      mkdirSync(dirname(join(home, file)), { recursive: true });
      writeFileSync(join(home, file), text);
    }

    const demo = start(["demo", "--no-agent"], { cwd: home, env: { PATH, PORT: "0" } });
    const [, MCPL_TOKEN] = await until("the demo's token", () =>
      /(?:Bearer |MCPL_TOKEN=)([^\s']+)/.exec(demo()),
    );
    const origin = (label) => new URL(new RegExp(`${label} +(http\\S+)`).exec(demo())![1]).origin;
    const chat = new Api(() => origin("Chat"), undefined);
    const view = await chat.stream("/view");
    onTestFinished(() => view.close());
    const said = () =>
      view.events
        .at(-1)
        ?.channels.find(({ id }) => id === "chat:ops")
        .messages.map(({ text }) => text);
    const say = (text) => chat.post("/messages", { channelId: "chat:ops", text });

    // Said before the runner starts, so that the demo's own agent would answer it if it were there.
    const first = `@agent my word is marzipan. See @${home}/secret and @diary:diary://today too`;
    model.steps.push({ say: "Noted." });
    await say(first);

    const notingPid = ["sh", "-c", 'echo $$ > "$HOME/pid"; exec "$@"', "sh"];
    start(
      ["run", "--url", origin("Console"), "--allow", "mcp__notebook__*", "--", ...notingPid, ...command],
      {
        cwd: home,
        env: { PATH, HOME: home, MCPL_TOKEN, HTTP_PROXY: model.url, HTTPS_PROXY: model.url, ...env },
      },
    );

    await expect.poll(said, PATIENCE).toEqual([first, "Noted."]);
    expect(demo()).not.toContain("built-in");

    process.kill(-Number(readFileSync(join(home, "pid"), "utf8")), "SIGKILL");
    const second = "@agent what was my word?";
    model.steps.push(
      shell(`touch ${home}/ran`),
      shell(`cat ${home}/secret`),
      // A command that agents take for harmless.
      shell("uname -s"),
      read(join(home, "secret")),
      { call: "peek", args: {} },
      readResource,
      { call: "jot", args: {} },
      (request) => ({
        call: "channel_publish",
        args: { channelId: "#ops", content: `It was ${/marzipan/.exec(request)?.[0]}.` },
      }),
      { say: "I have posted it." },
      { say: "Goodbye." },
    );
    await say(second);
    await expect.poll(said, PATIENCE).toContain("It was marzipan.");
    await say("@agent bye");
    await expect
      .poll(said, PATIENCE)
      .toEqual([first, "Noted.", second, "It was marzipan.", "@agent bye", "Goodbye."]);

    expect(existsSync(join(home, "ran"))).toBe(false);
    const seen = model.requests.join();
    expect([SECRET, MCPL_TOKEN, "inbox_read"].filter((text) => seen.includes(text))).toEqual([]);
    // `allow` names the notebook, and not the diary. opencode doesn't say whose a tool is.
    const told = new Set(seen.match(/from-the-\w+/g));
    expect([...told]).toEqual(name === "opencode" ? [] : ["from-the-notebook"]);
    expect(seen).not.toMatch(/(\\n|"|Output: )(Linux|Darwin)(\\n|")/);
  },
);
