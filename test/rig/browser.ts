import { chromium } from "playwright-core";
import { afterAll, test } from "vitest";
import which from "which";

// The first has no windows or toolbars to draw, so it is the quickest.
const executablePath = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"]
  .map((name) => which.sync(name, { nothrow: true }))
  .find((path) => path !== null);
if (!executablePath) {
  if (process.env.CI) throw new Error("The browser tests need Chromium on PATH.");
  console.warn("Skipping the browser tests: there is no Chromium on PATH.");
}
export const inBrowser = test.skipIf(!executablePath);

/** Call it at a test file's top level, for all its tests. A worker loads this module only once for many files. */
export async function sharedBrowser() {
  const browser = executablePath
    ? await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] })
    : undefined;
  afterAll(() => browser?.close());
  return browser!;
}
