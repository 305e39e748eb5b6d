import { defineConfig } from "vitest/config";

// The tests drive real processes and wait for conditions, so a long timeout costs nothing when they pass.
export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    testTimeout: 90_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 25_000, interval: 25 } },
    // A test file mostly waits on other processes, so even a small machine can run a few at once.
    maxWorkers: 3,
  },
});
