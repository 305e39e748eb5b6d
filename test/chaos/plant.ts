import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Settings } from "./campaign.js";
import { patched, PLANTS } from "./plants.js";

const ROOT = join(import.meta.dirname, "../..");

/** Runs the campaign on a scratch build with one fault planted, and prints what it found. */
export function isCaught(name: string, { seed, replicas, faults, operations }: Settings) {
  const { patches, shows, only } = PLANTS.get(name)!;
  const copy = mkdtempSync(join(tmpdir(), "mcpl-plant-"));
  try {
    for (const path of ["package.json", "test/rig", "test/chaos"]) {
      cpSync(join(ROOT, path), join(copy, path), { recursive: true });
    }
    symlinkSync(join(ROOT, "node_modules"), join(copy, "node_modules"));
    // The patches name modules, so this build isn't bundled.
    const compile = ["-p", ROOT, "--noCheck", "--noEmit", "false", "--outDir", join(copy, "dist")];
    execFileSync(join(ROOT, "node_modules/.bin/tsc"), compile, { stdio: "inherit" });
    for (const patch of patches) {
      const file = join(copy, "dist", patch[0]);
      writeFileSync(file, patched(readFileSync(file, "utf8"), patch));
    }
    const options = Object.entries({ seed, replicas, faults, operations, only: only.source });
    const args = [
      "--import",
      "tsx",
      "test/chaos/main.ts",
      ...options.map(([key, value]) => `--${key}=${value}`),
    ];
    const { stdout } = spawnSync(process.execPath, args, {
      cwd: copy,
      encoding: "utf8",
      stdio: [0, "pipe", 2],
    });
    const finding = stdout.split("\n\n").find((block) => block.startsWith(`${shows.toUpperCase()}: `));
    console.log(
      finding ? `${name} was caught.\n${finding}\n` : `${stdout}\n${name} WAS NOT CAUGHT as "${shows}".\n`,
    );
    return finding !== undefined;
  } finally {
    rmSync(copy, { recursive: true, force: true });
  }
}
