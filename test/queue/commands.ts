import { execFile } from "node:child_process";
import { CLI, type Rig } from "../rig/index.js";

/** Runs the CLI on a rig's config and store. */
export function commandsFor(rig: Rig, more: Record<string, string> = {}) {
  const { PATH, NODE_COMPILE_CACHE } = process.env;
  const env = { PATH, NODE_COMPILE_CACHE, DATA_DIR: rig.gateway.dataDir, REDIS_URL: rig.redis?.url, ...more };
  return (...args: string[]) =>
    new Promise<any>((resolve) =>
      execFile(process.execPath, [CLI, ...args], { env, cwd: rig.dir }, (error, stdout, stderr) =>
        resolve({ code: error?.code ?? 0, stdout, stderr }),
      ),
    );
}

/** The codes of all of a gateway's troubles, warnings included. */
export async function troublesOf(gateway: Rig["gateway"]): Promise<string[]> {
  const { troubles = [], agents } = (await gateway.admin.get("/admin/agents")).body;
  return [...troubles, ...agents.flatMap((agent) => agent.troubles ?? [])].map(({ code }) => code);
}
