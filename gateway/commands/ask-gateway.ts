import { z } from "zod";
import { messageOf } from "../../util/json.js";
import { Refusal } from "../../util/refusal.js";
import { expectStore } from "../../queue/redis/open-redis.js";
import { loadConfig } from "../config/load.js";
import { agentList, healthSchema, serverList } from "../../contract/operator-views.js";
import { readTokens } from "../tokens.js";
import type { Target } from "./target.js";

const ANSWER_WAIT_MS = 5000;

export type ServerRow = z.infer<typeof serverList>["servers"][number];
export type AgentList = z.infer<typeof agentList>;

export async function operatorToken({ configPath, environment }: Target): Promise<string | undefined> {
  if (process.env.MCPL_OPERATOR_TOKEN) return process.env.MCPL_OPERATOR_TOKEN;
  const config = loadConfig(configPath);
  if (config.operatorTokens) return config.operatorTokens[0];
  await expectStore(environment);
  return (await readTokens({ ...config, agents: [] }, environment)).operator[0];
}

export const readHealth = (url: string) => ask(url, "/health", healthSchema);
export const readServers = (url: string, token?: string) => ask(url, "/admin/servers", serverList, token);
export const readAgents = (url: string, token?: string) => ask(url, "/admin/agents", agentList, token);

export async function ask<Answer>(
  url: string,
  route: string,
  schema: z.ZodType<Answer>,
  token?: string,
): Promise<Answer> {
  const response = await fetch(url + route, {
    headers: token === undefined ? {} : { authorization: `Bearer ${token}` },
    signal: AbortSignal.timeout(ANSWER_WAIT_MS),
  }).catch((error: Error) => {
    const why = messageOf(error.cause ?? error) || "the connection failed";
    throw new Refusal(`No gateway answers at ${url} (${why}). Start it, or say where it is with --url.`);
  });
  if (response.status === 401 || response.status === 403) {
    throw new Refusal(
      `The gateway at ${url} refused the operator's token. Use its --config and DATA_DIR, or set MCPL_OPERATOR_TOKEN.`,
    );
  }
  const body: unknown = await response.json().catch(() => undefined);
  const answer = schema.safeParse(body);
  if (answer.success) return answer.data;
  const detail = z.object({ detail: z.string() }).safeParse(body).data?.detail;
  throw new Refusal(
    `${url}${route} answered ${response.status}: ${JSON.stringify(detail ?? "not a gateway's answer")}`,
  );
}
