// The least that a gateway on node:http can do for a call, and so a bound on any: it passes the body to a stdio
// server and gives back the answer. It checks nothing and stores nothing.
import { spawn } from "node:child_process";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { parseArgs } from "node:util";

const { values, positionals } = parseArgs({ options: { port: { type: "string" } }, allowPositionals: true });
const server = spawn(process.execPath, positionals, { stdio: ["pipe", "pipe", "ignore"] });
const waiting = new Map();

createInterface(server.stdout).on("line", (line) => {
  const { id } = JSON.parse(line);
  waiting.get(id)?.end(line);
  waiting.delete(id);
});

createServer((request, response) => {
  let body = "";
  request.on("data", (chunk) => (body += chunk));
  request.on("end", () => {
    waiting.set(JSON.parse(body).id, response);
    // The calls of one turn of the event loop share a write.
    server.stdin.cork();
    server.stdin.write(`${body}\n`);
    setImmediate(() => server.stdin.uncork());
  });
}).listen(Number(values.port), "127.0.0.1");
