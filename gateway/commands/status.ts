import { gatewayUrl, findTarget } from "./target.js";
import { operatorToken, readHealth, readServers, type ServerRow } from "./ask-gateway.js";
import { formatTable } from "./terminal.js";

export async function status(options: { config?: string; url?: string; json?: boolean }): Promise<void> {
  const target = findTarget(options.config);
  const url = gatewayUrl(options.url, target.environment);
  const health = await readHealth(url);
  if (health.status !== "ok") process.exitCode = 1;

  // Health comes first, so that it is shown even when the rest can't be had.
  if (!options.json) console.log(`${url} is ${health.status}: store ${health.store}, ${health.mode}.`);
  const { servers, unanswered } = await readServers(url, await operatorToken(target));
  const rows = [
    ...servers.map(cellsOf),
    ...unanswered.map((id) => [id, "-", "unknown", "-", "-", "-", "No replica answered for it."]),
  ];
  if (options.json) console.log(JSON.stringify({ url, health, servers, unanswered }, null, 2));
  else if (rows.length > 0) console.log(`\n${formatTable([HEADINGS, ...rows])}`);
}

const HEADINGS = ["SERVER", "AGENT", "REACH", "SINCE", "GRANTED", "DRIFT", "LAST ERROR"];

function cellsOf({ id, agentId, reach, since, grant, drift, lastError }: ServerRow): string[] {
  // Only a server that is up has a grant: an empty one must not read as a policy.
  const granted = reach === "up" ? `${grant.length}` : "-";
  return [id, agentId, reach, since.replace(/\.\d+Z$/, "Z"), granted, `${drift}`, lastError ?? ""];
}
