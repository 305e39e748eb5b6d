// A plain MCP server with stubborn descendants. It answers `about` with what a test needs to know.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

const stubborn = (detached) =>
  spawn("sh", ["-c", "trap '' TERM; exec sleep 120"], { stdio: ["ignore", "inherit", "ignore"], detached })
    .pid;
const pids = [process.pid, stubborn(false)];
if (process.argv.includes("--runaway")) pids.push(stubborn(true));
if (process.argv.includes("--stubborn")) process.on("SIGTERM", () => {});

const lines = createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  if (method === "log") process.stderr.write(params.text);
  if (method === "stop-reading") lines.pause();
  if (id === undefined) return;
  const result = method === "initialize" ? { capabilities: { tools: {} } } : { pids, env: process.env };
  console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
});
