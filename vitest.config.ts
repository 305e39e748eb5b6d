import { resolve } from "node:path";
import { defineConfig } from "vitest/config";

// Some tests drive real processes and wait for conditions, so a long timeout costs nothing when they pass.
export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    globalSetup: "test/rig/build.ts",
    // The tests start hundreds of gateways, and this spares each a part of its start.
    env: { NODE_COMPILE_CACHE: resolve("node_modules/.cache/node") },
    testTimeout: 90_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 25_000, interval: 60 } },
    // Such a test file mostly waits on other processes, so even a small machine can run a few at once.
    maxWorkers: 4,
    // Loading the gateway takes longer than most files' simulated tests, so a worker loads it once. A test must
    // therefore put back any global that it changes.
    isolate: false,
  },
});
