import { failureOf, Runner, type RunnerEvent } from "../../client/acp/runner.js";
import { inheritedEnvironment } from "../../reach/inherited.js";
import { Refusal } from "../../util/refusal.js";
import { wordIssue } from "../config/problems.js";
import { runSchema } from "../config/run.js";
import { agentAccess } from "./target.js";

/** The stock agents' own settings, and their models' keys. Any other variable may be a secret of the gateway's. */
const AGENTS_VARIABLES = /^(ANTHROPIC|CLAUDE|CODEX|GEMINI|GOOGLE|OPENAI|OPENCODE|XDG)_/;

export interface RunOptions {
  url?: string;
  env?: string[];
  allow?: string[];
  cwd?: string;
  mode?: string;
  concurrency?: number;
  silenceSeconds?: number;
}

function environmentWith(extra: string[]): Record<string, string | undefined> {
  const names = Object.keys(process.env).filter((name) => AGENTS_VARIABLES.test(name));
  const entries = [...names, ...extra].map((entry) => {
    const [, name = entry, value = process.env[name]] = /^([^=]+)=(.*)$/s.exec(entry) ?? [];
    if (value === undefined) throw new Refusal(`--env names ${name}, which is not set.`);
    return [name, value];
  });
  return { ...inheritedEnvironment(), ...Object.fromEntries(entries) };
}

const withStderr = ({ reason, stderr }: { reason: string; stderr?: string }) =>
  stderr ? `${reason}\nIts last output:\n${stderr.replaceAll(/[^\P{Cc}\n]/gu, "")}` : reason;

function print(event: RunnerEvent): void {
  if (event.type === "ready") console.log(`${event.program} is taking turns. Ctrl-C stops it.`);
  if (event.type === "note") console.error(event.text);
  if (event.type === "failed") console.error(`${event.turnId ? "A turn failed. " : ""}${withStderr(event)}`);
}

export async function run([command, ...args]: string[], { url, env = [], ...options }: RunOptions) {
  const access = agentAccess(url);
  const given = { command, args, env: environmentWith(env), ...options };
  const { data: settings, error } = runSchema(process.cwd(), false).safeParse(given, { error: wordIssue });
  if (error)
    throw new Refusal(error.issues.map(({ path, message }) => `${path.join(".")} ${message}`).join("\n"));

  const stopping = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => stopping.abort());
  try {
    await new Runner(settings, access, print).run(stopping.signal);
  } catch (failure) {
    throw new Refusal(`The agent can't run. ${withStderr(failureOf(failure))}`);
  }
}
