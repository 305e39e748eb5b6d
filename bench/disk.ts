import { mkdtemp, open, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { median } from "./report.js";
import { repeatFor } from "./timing.js";

const COMMIT_BYTES = 16_000;

/** How long it takes to append and sync a commit, on the disk that the benchmarks' Redis uses. */
export async function syncMs(): Promise<number> {
  const dir = await mkdtemp(join(tmpdir(), "mcpl-"));
  const file = await open(join(dir, "log"), "as");
  const commit = Buffer.alloc(COMMIT_BYTES, "x");
  try {
    return median(await repeatFor(500, 1, () => file.write(commit)));
  } finally {
    await file.close();
    await rm(dir, { recursive: true });
  }
}
