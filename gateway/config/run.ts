import { existsSync } from "node:fs";
import { isAbsolute, join, relative, sep } from "node:path";
import { z } from "zod";
import { RUN_DEFAULTS, type RunSettings } from "../../client/acp/settings.js";
import { DATA_FOLDER, DEFAULT_CONFIG } from "./environment.js";
import { pathFrom, withHome } from "./read.js";
import { globs, mapOf, section } from "./shapes.js";

const DAY_SECONDS = 86_400;

function isWithin(folder: string, path: string): boolean {
  const way = relative(folder, path);
  return way.split(sep)[0] !== ".." && !isAbsolute(way);
}

/**
 * An agent's `run`, or the `run` command's options. Relative paths start at `folder`, which is the config's if
 * `holdsConfig`.
 */
export function runSchema(folder: string, holdsConfig: boolean) {
  const holds = (name: string) => existsSync(join(folder, name));
  const holdsSecrets = () => holdsConfig || [DEFAULT_CONFIG, DATA_FOLDER, ".env"].some(holds);
  const ownFolder = (problem: string) => ({
    path: ["cwd"],
    message: `${problem} Give it a folder of its own.`,
  });
  // The program starts in another folder, where such a path would lead nowhere.
  const anchored = (arg: string) => (/^\.\.?\//.test(arg) ? pathFrom(folder, arg) : withHome(arg));
  return section({
    command: z.string().trim().min(1),
    args: z.array(z.string()).default([]),
    env: mapOf(z.string()).optional(),
    cwd: z.string().min(1).optional(),
    allow: globs.default([]),
    mode: z.string().min(1).optional(),
    concurrency: z.int().min(1).max(100).default(RUN_DEFAULTS.concurrency),
    silenceSeconds: z.number().min(1).max(DAY_SECONDS).default(RUN_DEFAULTS.silenceSeconds),
  })
    .transform(({ command, args, env = [], cwd, ...rest }): RunSettings => ({
      command: command.includes(sep) ? pathFrom(folder, command) : command,
      args: args.map(anchored),
      env: Object.fromEntries(env),
      cwd: cwd && pathFrom(folder, cwd),
      ...rest,
    }))
    .refine(
      ({ cwd }) => !(cwd && isWithin(cwd, folder) && holdsSecrets()),
      ownFolder("holds a gateway's config, store or .env, so the agent could reach its secrets."),
    )
    .refine(
      ({ cwd }) => !(cwd && !isWithin(cwd, folder) && isWithin(folder, cwd) && holds(".env")),
      ownFolder(`is below ${join(folder, ".env")}, which agents load, secrets and all.`),
    );
}
