import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";

function folderWith(files: Record<string, string>) {
  const dir = mkdtempSync(join(tmpdir(), "mcpl-package-"));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), text, { mode: 0o755 });
  }
  return dir;
}

const node = (args, env = process.env) => spawnSync(process.execPath, args, { encoding: "utf8", env });

test("the built command runs by itself, as it must after `npm link` and another build", () => {
  expect(spawnSync("dist/gateway/cli.js", ["--version"])).toMatchObject({ status: 0 });
});

test("the import check names an import that points up, one that a folder must not know, and a circle", () => {
  const dir = folderWith({
    "inbox/fine.ts": 'import { a } from "../lifecycle/a.js";',
    "inbox/deep/up.ts": 'import type {\n  A,\n} from "../../speech/a.js";',
    "reach/lazy.ts": 'await import("../queue/a.js");',
    "gateway/store.ts": 'export { Redis } from "ioredis";',
    "client/a.ts": 'import type { A } from "../contract/a.js";\nimport { b } from "../contract/b.js";',
    "util/a.ts": 'import type { B } from "./b.js";',
    "util/b.ts": 'import { a } from "./a.js";',
  });
  const { status, stderr } = node(["scripts/check-imports.js", dir]);
  expect(status).toBe(1);
  expect(stderr.trim().split("\n").sort()).toEqual([
    "These imports form a circle: util/a.ts -> util/b.ts -> util/a.ts",
    "client/a.ts may not import contract/b.ts",
    "gateway/store.ts may not import ioredis",
    "inbox/deep/up.ts may not import speech/a.ts",
    "reach/lazy.ts may not import queue/a.ts",
  ]);
});

test("set-up says that it is installing Redis, and gives the command when that fails", () => {
  const PATH = folderWith({ brew: '#!/bin/sh\necho "brew was asked to $*"; exit 1' });
  const { status, stderr } = node(["scripts/setup.js"], { PATH });
  expect(status).toBe(1);
  expect(stderr).toMatch(
    /installing it with: .*\nbrew was asked to install redis\n.*\n {2}brew install redis\n$/,
  );
});

test("the image's build is given all that it reads", () => {
  const given = readFileSync(".dockerignore", "utf8").split("\n");
  const { include } = JSON.parse(readFileSync("tsconfig.json", "utf8"));
  const needed = [...include, "rolldown.config.ts", "scripts/licenses.js", "tsconfig.client.json"];
  expect(needed.filter((path) => !given.includes(`!${path}`))).toEqual([]);
});
