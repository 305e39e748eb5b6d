import { z } from "zod";
import {
  CONNECTOR_NAMES,
  CONNECTORS,
  environmentFor,
  settingsOf,
  type ConnectorName,
  type SettingValues,
} from "../../connectors/settings.js";
import type { Endpoint } from "../../reach/settings.js";
import { packagePath } from "../../util/package.js";
import type { Complain } from "./other-hosts.js";

const CLI = packagePath("dist/gateway/cli.js");

/** A connector waits out a platform's rate limit for up to two minutes before it answers. */
export const CONNECTOR_TIMEOUTS = { requestTimeoutMs: 150_000, initializeTimeoutMs: 30_000 };

const SETTINGS = new Map(CONNECTOR_NAMES.flatMap(settingsOf));

/** Every connector's settings. They are read by name, through `settingsOf`, so they need no types of their own. */
const SETTING_KEYS: object = Object.fromEntries(
  [...SETTINGS].map(([key, { list }]) => [key, (list ? z.array(z.string()) : z.string()).optional()]),
);

export const CONNECTOR_KEYS = { connector: z.enum(CONNECTOR_NAMES).optional(), ...SETTING_KEYS };

interface Written {
  connector?: ConnectorName;
  authors?: { allow: string[] };
}

/** Refuses the settings that belong to another connector than this server's, or to any if it has none. */
export function refuseStraySettings(server: Written, complain: Complain): void {
  const own = server.connector ? settingsOf(server.connector).map(([key]) => key) : ["token"];
  for (const key of SETTINGS.keys()) {
    if (own.includes(key) || (server as SettingValues)[key] === undefined) continue;
    const takers = CONNECTOR_NAMES.filter((name) => key in CONNECTORS[name].settings);
    complain(`only applies to "connector": ${takers.map((name) => `"${name}"`).join(" or ")}.`, key);
  }
}

/** A built-in connector is this program again, as a stdio child. Its secrets go in its environment. */
export function connectorEndpoint(name: ConnectorName, server: Written, folder: string, complain: Complain) {
  const values = server as SettingValues;
  const refuseCommas = (list: SettingValues[string], key: string) => {
    if (Array.isArray(list) && list.some((item) => item.includes(",")))
      complain("has a comma inside an entry. Write one entry for each.", key);
  };
  for (const [key, { optional, about }] of settingsOf(name)) {
    if (!optional && !values[key]) complain(`is missing. ${about}.`, key);
    refuseCommas(values[key], key);
  }
  const authors = server.authors?.allow;
  if (!authors) {
    const ids = CONNECTORS[name].authorIds;
    complain(
      `is missing. Say who may talk to the agent, as { "allow": [...] } with ${ids}. ["*"] lets anyone.`,
      "authors",
    );
  }
  refuseCommas(authors, "authors");
  const env = environmentFor(name, values, authors ?? []);
  return {
    kind: "stdio",
    command: process.execPath,
    args: [CLI, "connector", name],
    env,
    cwd: folder,
  } satisfies Endpoint;
}
