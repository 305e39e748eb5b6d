import { Refusal } from "../../contract/refusal.js";
import { loadConfig } from "../config/load.js";
import { likelyFix } from "../config/problems.js";
import { readTokens } from "../tokens.js";
import { findTarget } from "./target.js";
import { formatTable } from "./terminal.js";

export async function token(options: { config?: string; agent?: string; operator?: boolean }): Promise<void> {
  const { configPath, environment } = findTarget(options.config);
  const { operator, agents } = await readTokens(loadConfig(configPath), environment);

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
