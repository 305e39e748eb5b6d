import { z } from "zod";
import { settingsPatch, wakeRule } from "../../contract/settings.js";
import { IGNORED_FILE_KEYS } from "./other-hosts.js";
import { runSchema } from "./run.js";
import { serverSchema } from "./servers.js";
import { fitsInPath } from "../../util/url-path.js";
import { checkedString, globs, httpUrlProblem, mapOf, oneOrMore, section } from "./shapes.js";

const id = z.string().refine(fitsInPath, "no URL could have this name in its path, so choose another.");

const SHORTEST_TOKEN = 16;
/** As the Standard Webhooks specification has it. */
const SECRET_BYTES = { least: 24, most: 64 };

function tokenProblem(token: string): string | undefined {
  if (token.length < SHORTEST_TOKEN) {
    return `a token needs ${SHORTEST_TOKEN} characters or more. Make one with: openssl rand -hex 24`;
  }
  if (/[^!-~]/.test(token)) return "a token travels in a header, so it must be ASCII with no spaces.";
  return undefined;
}

function secretProblem(secret: string): string | undefined {
  const fix = "Make one with: echo whsec_$(openssl rand -base64 32)";
  const encoded = secret.replace(/^whsec_/, "");
  if (!z.base64().safeParse(encoded).success) return `must be base64, optionally after "whsec_". ${fix}`;
  const bytes = Buffer.byteLength(encoded, "base64");
  const { least, most } = SECRET_BYTES;
  return bytes < least || bytes > most ? `must hold ${least} to ${most} bytes. ${fix}` : undefined;
}

const tokens = oneOrMore(checkedString(tokenProblem));

export const webhook = section({
  url: checkedString(httpUrlProblem),
  /** Each delivery is signed with every one. */
  secret: oneOrMore(checkedString(secretProblem)),
  /** Events by default. */
  deliver: z.enum(["events", "turns"]).optional(),
  /** How many turns are posted at once. */
  concurrency: z.int().min(1).max(1000).optional(),
}).refine(({ deliver, concurrency }) => deliver === "turns" || concurrency === undefined, {
  path: ["concurrency"],
  message: 'events go one at a time. Add "deliver": "turns".',
});

const settings = section({
  ...settingsPatch.shape,
  wake: z.array(section(wakeRule.shape)).optional(),
}).pipe(settingsPatch);

const agent = (folder: string) =>
  section({
    renamedFrom: z.string().min(1).optional(),
    token: tokens.optional(),
    servers: z.array(z.string()).default([]),
    webhook: webhook.optional(),
    tools: section({ deny: globs }).optional(),
    historyInTurns: z.enum(["channel", "all"]).optional(),
    run: runSchema(folder, true).optional(),
    settings: settings.default({}),
  }).refine(
    ({ run, webhook }) => !run || !webhook,
    'has "run" and "webhook", which would take each other\'s events. Keep one.',
  );

export function fileSchema(folder: string) {
  return section(
    {
      mcpServers: mapOf(serverSchema(folder), id),
      agents: mapOf(agent(folder), id).optional(),
      operatorToken: tokens.optional(),
      metricsToken: tokens.optional(),
      durability: z.enum(["strict", "relaxed"]).default("strict"),
      leaseMs: z.int().min(1000).max(60_000).default(5000),
    },
    IGNORED_FILE_KEYS,
  );
}

export type ConfigFile = z.output<ReturnType<typeof fileSchema>>;
