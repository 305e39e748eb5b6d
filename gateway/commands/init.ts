import { resolve } from "node:path";
import { systemClock, within } from "../../util/clock.js";
import { Refusal } from "../../util/refusal.js";
import { loadPlatform, secretsIn } from "../../connectors/core/load.js";
import type { Checked } from "../../connectors/core/platform.js";
import { describe, redactor } from "../../connectors/core/process.js";
import {
  CONNECTOR_NAMES,
  CONNECTORS,
  settingsOf,
  splitList,
  type ConnectorName,
  type SettingValues,
} from "../../connectors/settings.js";
import { manifest } from "../../connectors/slack/manifest.js";
import { DEFAULT_CONFIG } from "../config/environment.js";
import { InitFiles } from "./init-files.js";
import { flagFor } from "./init-options.js";
import { askForAuthors, askForPlatform, askForSetting, canAsk, problemWithIds } from "./init-questions.js";
import { printable } from "./terminal.js";

const CHECK_WITHIN_MS = 45_000;

interface Options {
  config?: string;
  connector?: ConnectorName;
  allow?: string;
  id?: string;
  slackManifest?: boolean;
  [setting: string]: unknown;
}

function refuseOthersFlags(name: ConnectorName, options: Options): void {
  for (const [key] of CONNECTOR_NAMES.flatMap(settingsOf)) {
    if (options[key] !== undefined && !(key in CONNECTORS[name].settings))
      throw new Refusal(`${CONNECTORS[name].title} takes no ${flagFor(key)}. Nothing was written.`);
  }
}

/** Each from its flag, its variable, the `.env` that is there, or a question. */
async function gatherSettings(
  name: ConnectorName,
  options: Options,
  files: InitFiles,
): Promise<SettingValues> {
  const settings: SettingValues = {};
  let prepared = false;
  for (const [key, setting] of settingsOf(name)) {
    const { variable, optional, unasked, list } = setting;
    let value = (options[key] as string | undefined) || process.env[variable] || files.variables[variable];
    // Someone who gave all that is needed isn't asked for more.
    if (!value && !unasked && (!optional || prepared)) {
      if (!prepared && canAsk()) console.log(CONNECTORS[name].preparation);
      prepared = true;
      value = await askForSetting(key, setting);
    }
    // A pasted token often brings a blank along. A password may end in one.
    if (value) settings[key] = list ? splitList(value) : key === "password" ? value : value.trim();
  }
  return settings;
}

async function check(name: ConnectorName, settings: SettingValues): Promise<Checked> {
  const platform = await loadPlatform(name);
  try {
    const checked = await within(systemClock, CHECK_WITHIN_MS, platform.check(settings));
    if (!checked) throw new Error("it didn't answer in time");
    return checked;
  } catch (error) {
    const why = printable(redactor(secretsIn(name, settings))(describe(error)));
    throw new Refusal(`The check with ${CONNECTORS[name].title} failed, so nothing was written.\n${why}`);
  }
}

/** In a config, `${` starts a variable. */
const literal = (text: string) => text.replaceAll("${", () => "$${");

function entryFor(name: ConnectorName, settings: SettingValues, allow: string[]) {
  const entry: Record<string, unknown> = { connector: name };
  const secrets: Record<string, string> = {};
  for (const [key, { variable, secret }] of settingsOf(name)) {
    const value = settings[key];
    if (value === undefined) continue;
    if (secret) secrets[variable] = String(value);
    entry[key] = secret ? `\${${variable}}` : Array.isArray(value) ? value.map(literal) : literal(value);
  }
  return { entry: { ...entry, authors: { allow: allow.map(literal) } }, secrets };
}

export async function init(options: Options): Promise<void> {
  if (options.slackManifest) return console.log(JSON.stringify(manifest, null, 2));
  const files = new InitFiles(resolve(options.config ?? DEFAULT_CONFIG));
  const name = options.connector ?? (await askForPlatform());
  refuseOthersFlags(name, options);
  const settings = await gatherSettings(name, options, files);
  const checked = await check(name, settings);
  console.log(`${CONNECTORS[name].title} knows the bot as ${printable(checked.account)}.`);
  const allow =
    options.allow === undefined
      ? await askForAuthors(name, checked, () => check(name, settings))
      : splitList(options.allow);
  const problem = allow.length === 0 ? "--allow names nobody." : problemWithIds(name, allow);
  if (problem) throw new Refusal(`Nothing was written. ${problem}`);

  const { entry, secrets } = entryFor(name, settings, allow);
  files.write({ mcpServers: { [options.id || name]: entry } }, secrets);

  const config = options.config === undefined ? "" : ` --config ${JSON.stringify(options.config)}`;
  const steps = [
    `Start the gateway: mcpl-gateway serve${config}`,
    `Give your agent its token: mcpl-gateway token --agent default${config}`,
    ...checked.nextSteps.map(printable),
  ];
  console.log(
    `Wrote ${files.configPath}. Its secrets are in ${files.envPath}, which only you can read: keep that out of version control.`,
  );
  console.log(["", "Next:", ...steps.map((step, index) => `  ${index + 1}. ${step}`)].join("\n"));
}
