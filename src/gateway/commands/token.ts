import { Refusal } from "../../contract/refusal.js";
import { whereNoStore } from "../../queue/redis/open-redis.js";
import { loadConfig } from "../config/load.js";
import { likelyFix } from "../config/problems.js";
import { needsStore, readTokens } from "../tokens.js";
import { findTarget } from "./target.js";
import { formatTable } from "./terminal.js";

export async function token(options: { config?: string; agent?: string; operator?: boolean }): Promise<void> {
  const { configPath, environment } = findTarget(options.config);
  const config = loadConfig(configPath);
  const where = needsStore(config) && (await whereNoStore(environment));
  const { operator, agents } = await readTokens(config, environment);
  if (where) {
    console.error(
      `There was no store ${where}, so one was made, with new tokens for a gateway that starts on it. For one that has run already, use its DATA_DIR and REDIS_URL.`,
    );
  }

  if (options.operator) {
    console.log(operator[0]);
  } else if (options.agent !== undefined) {
    const tokens = agents.get(options.agent);
    const fix = likelyFix(options.agent, [...agents.keys()]);
    if (!tokens) throw new Refusal(`There is no agent ${JSON.stringify(options.agent)}. ${fix}`);
    console.log(tokens[0]);
  } else {
    const agentRows = [...agents].flatMap(([id, tokens]) => tokens.map((value) => [`agent ${id}`, value]));
    console.log(formatTable([...operator.map((value) => ["operator", value]), ...agentRows]));
  }
}
