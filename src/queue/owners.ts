import { decodeField, encodeField, OWNERS_KEY } from "./keys.js";
import { Lease } from "./lease.js";
import type { ScriptRunner } from "./redis/script-runner.js";

/** The agent that last ran each server. */
export const OWNERS = {
  name: "list of servers' agents",
  key: OWNERS_KEY,
  loses: "nothing: each agent lists its servers again",
};

/**
 * Records whose the servers are now. An earlier agent's lease that has run out is ended first: if no replica
 * takes that agent, its holder could wake and go on with them. False if the store didn't confirm it all.
 */
export async function passServersTo(
  runner: ScriptRunner,
  agentId: string,
  serverIds: string[],
): Promise<boolean> {
  if (serverIds.length === 0) return true;
  const fields = serverIds.map(encodeField);
  const owners = await runner.redis.hmget(OWNERS_KEY, ...fields).catch(() => undefined);
  if (!owners) return false;
  const others = new Set(owners.filter((owner) => owner !== encodeField(agentId)));
  if (others.size === 0) return true;
  for (const owner of others) {
    if (owner !== null && !(await Lease.endUnlessLive(runner, decodeField(owner)))) return false;
  }
  const entries = new Map(fields.map((field) => [field, encodeField(agentId)]));
  return runner.redis.hset(OWNERS_KEY, entries).then(
    () => true,
    () => false,
  );
}
