import { takeBackup } from "../../queue/backup/take.js";
import { findTarget } from "./target.js";

export async function backup(file: string): Promise<void> {
  await takeBackup(findTarget(undefined).environment, file);
  console.log(`Wrote ${file}. It holds messages and generated tokens: keep it private.`);
}
