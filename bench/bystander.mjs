// Another agent, on a thread of its own so that the benchmark's work doesn't count as its wait.
// Its tool calls need only the gateway's event loop; its posts need the store too.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { parentPort, workerData } from "node:worker_threads";

const PAUSE_MS = 10;
const CALLS = [
  ["other__echo", { text: "Hello" }],
  ["channel_publish", { channelId: "c0", content: "Hello" }],
];
const { url, token } = workerData;
let watching = false;

async function waitMs([tool, args]) {
  const startedMs = performance.now();
  const init = { method: "POST", headers: { authorization: `Bearer ${token}` }, body: JSON.stringify(args) };
  const outcome = await (await fetch(`${url}/v1/tools/${tool}`, init)).json();
  assert.equal(outcome.code, "done", `The other agent's ${tool} got ${JSON.stringify(outcome)}`);
  return performance.now() - startedMs;
}

async function worstWaitMs(call) {
  let worstMs = 0;
  for (; watching; await sleep(PAUSE_MS)) worstMs = Math.max(worstMs, await waitMs(call));
  return worstMs;
}

parentPort.on("message", (watch) => {
  watching = watch;
  if (watch) void Promise.all(CALLS.map(worstWaitMs)).then((worstMs) => parentPort.postMessage(worstMs));
});
for (let warmUp = 0; warmUp < 20; warmUp++) await Promise.all(CALLS.map(waitMs));
parentPort.postMessage("ready");
