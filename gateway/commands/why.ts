import { whyAnswer } from "../../contract/operator-views.js";
import { Refusal } from "../../util/refusal.js";
import { gatewayUrl, findTarget } from "./target.js";
import { ask, operatorToken, readAgents } from "./ask-gateway.js";
import { formatTable } from "./terminal.js";

interface Options {
  config?: string;
  url?: string;
  agent?: string;
  server?: string;
  channel?: string;
  json?: boolean;
}

export async function why(messageId: string, options: Options): Promise<void> {
  const target = findTarget(options.config);
  const url = gatewayUrl(options.url, target.environment);
  const token = await operatorToken(target);
  const agentId = options.agent ?? (await onlyAgent(url, token));
  // The gateway takes an empty parameter as absent.
  const query = new URLSearchParams({
    messageId,
    serverId: options.server ?? "",
    channelId: options.channel ?? "",
  });
  const answer = await ask(
    url,
    `/admin/agents/${encodeURIComponent(agentId)}/why?${query.toString()}`,
    whyAnswer,
    token,
  );
  const rows = answer.steps.map(({ at, step, text }) => [at, step, text]);
  console.log(options.json ? JSON.stringify(answer, null, 2) : formatTable(rows));
}

async function onlyAgent(url: string, token: string | undefined): Promise<string> {
  const [first, ...others] = (await readAgents(url, token)).agents;
  if (!first || others.length > 0)
    throw new Refusal("This gateway doesn't have exactly one agent. Name one with --agent.");
  return first.id;
}
