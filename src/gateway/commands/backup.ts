import { takeBackup } from "../../queue/backup/take.js";
import { findTarget } from "./target.js";

export async function backup(file: string, options: { config?: string }): Promise<void> {
  await takeBackup(findTarget(options.config).environment, file);
  console.log(`Wrote ${file}. It holds messages and generated tokens: keep it private.`);
}
