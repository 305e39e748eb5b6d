import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { patched, PLANTS } from "../chaos/plants.js";
import { build, withPatches } from "./build.js";
import { SIMULATED_PLANTS } from "./plants.js";
import { runAll, startWorker } from "./pool.js";
import type { Assignment } from "./worker.js";

let workerFile: string;
let worker: ReturnType<typeof startWorker>;
beforeAll(() => {
  worker = startWorker((workerFile = build()));
  return () => worker[Symbol.asyncDispose]();
});

const ONE_ROUND = { faults: 1 };
const seeds = (count: number) => Array.from({ length: count }, (_, index) => index + 1);

const run = (chosen: number[], options: Partial<Assignment>) =>
  Array.fromAsync(chosen, (seed) => worker.run({ seed, faults: 1000, ...options }));

const runAlone = (file: string) => runAll(file, [{ seed: 1, ...ONE_ROUND }], 1);

async function expectClean(chosen: number[], options: Partial<Assignment>) {
  const results = await run(chosen, options);
  expect(results.flatMap(({ failure }) => failure ?? []).join("\n\n")).toBe("");
  return results;
}

// `.ci/run` runs more seeds, and each for longer.
test("under every kind of fault, nothing is false, lost, doubled or adrift", async () => {
  const unseen = new Set(["gateway SIGKILL at any wait", "store message dropped", "job doubled"]);
  for (let seed = 3; seed <= 30 && unseen.size > 0; seed++) {
    const [result] = await expectClean([seed], ONE_ROUND);
    for (const kind of Object.keys({ ...result!.faults, ...result!.mishaps })) unseen.delete(kind);
    expect(result!.succeeded).toBeGreaterThan(result!.operations / 10);
  }
  expect([...unseen]).toEqual([]);
});

test("a seed gives the same history, whatever ran before it, and another seed gives another", async () => {
  const [[first, other, again], [alone]] = await Promise.all([
    expectClean([1, 2, 1], ONE_ROUND),
    runAlone(workerFile),
  ]);
  expect(again).toEqual(first);
  expect(alone).toEqual(first);
  expect(other!.digest).not.toBe(first!.digest);
});

test.each([...SIMULATED_PLANTS])("the planted fault %s still fits the gateway", (name, { patches }) => {
  for (const patch of [...patches, ...(PLANTS.get(name)?.patches ?? [])]) {
    const source = readFileSync(join(workerFile, "../../..", patch[0]), "utf8");
    expect(patched(source, patch)).not.toBe(source);
  }
});

test("a planted fault is caught, and told in a short history", async () => {
  const { patches, shows } = SIMULATED_PLANTS.get("skip-dedupe")!;
  const [result] = await runAlone(withPatches(workerFile, patches));
  expect(result!.violations.map(({ kind }) => kind)).toContain(shows);
  expect(result!.failure).toMatch(/DOUBLED: heard\d+ is in the inbox twice\n/);
  expect(result!.failure!.split("\n").length).toBeLessThan(100);
});

test("a replica that is stopping doesn't undo a decision of its server's next agent", () =>
  expectClean(seeds(3), { scenario: "move-during-drain" }));

test("a draft is never both dismissed and posted", () =>
  expectClean(seeds(3), { scenario: "dismiss-and-resend" }));

test("writes to one record take effect in the order in which they were made", () =>
  expectClean(seeds(3), { scenario: "writes-in-order" }));

test("a held-up write of a server's earlier agent doesn't land after the next has taken over", () =>
  expectClean(seeds(3), { scenario: "move-past-stuck-write" }));
