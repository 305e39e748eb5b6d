import { existsSync } from "node:fs";
import { validateHeaderName, validateHeaderValue } from "node:http";
import { basename } from "node:path";
import { z } from "zod";
import type { Endpoint } from "../../reach/settings.js";
import { CONNECTOR_KEYS, connectorEndpoint, refuseStraySettings } from "./connector.js";
import type { Complain } from "./other-hosts.js";
import { pathFrom, readEnvFile, withHome } from "./read.js";
import { isHttp, mapOf, serverUrl, usableString } from "./shapes.js";

const headerName = usableString(validateHeaderName, "is not a valid header name.");
const headerValue = usableString(
  (value) => validateHeaderValue("x", value),
  "holds a line break or another character that a header can't carry.",
);

/** The keys that say where a server is. */
export const ENDPOINT_KEYS = {
  command: z.string().trim().min(1).optional(),
  args: z.array(z.string()).optional(),
  env: mapOf(z.string()).optional(),
  envFile: z.string().min(1).optional(),
  cwd: z.string().optional(),
  url: serverUrl.optional(),
  token: z.string().optional(),
  headers: mapOf(headerValue, headerName).optional(),
  ...CONNECTOR_KEYS,
};

type Written = z.output<z.ZodObject<typeof ENDPOINT_KEYS>> & { sse: boolean; authors?: { allow: string[] } };

/** Relative paths start at `folder`. */
export function endpointOf(server: Written, folder: string, complain: Complain): Endpoint | undefined {
  const { command, url, connector } = server;
  refuseStraySettings(server, complain);
  if (connector !== undefined) {
    const keys: (keyof Written)[] = ["command", "args", "env", "envFile", "cwd", "url", "headers"];
    refuseKeys(server, keys, `doesn't apply to a built-in "connector". Remove it.`, complain);
    return connectorEndpoint(connector, server, folder, complain);
  }
  if (url !== undefined && command === undefined) return remoteEndpoint(url, server, complain);
  if (command !== undefined && url === undefined) return childEndpoint(command, server, folder, complain);
  complain(
    url === undefined
      ? 'needs "command", "url" or "connector".'
      : 'needs either "command" or "url", not both.',
  );
  return undefined;
}

function refuseKeys(server: Written, keys: (keyof Written)[], message: string, complain: Complain): void {
  for (const key of keys) if (server[key] !== undefined) complain(message, key);
}

function remoteEndpoint(url: string, server: Written, complain: Complain): Endpoint {
  refuseKeys(server, ["cwd", "envFile"], 'only applies to a server with "command". Remove it.', complain);
  // Other hosts write these two empty on every server.
  if (server.args?.length) complain('only applies to a server with "command". Remove it.', "args");
  if (server.env?.size) complain('only applies to a server with "command". Use "headers".', "env");
  const headers = Object.fromEntries(server.headers ?? []);
  const remote = { url, token: server.token || undefined, headers };
  if (!isHttp(url)) return { kind: "websocket", ...remote };
  return { kind: "http", ...remote, ...(server.sse && { sse: true }) };
}

function childEndpoint(written: string, server: Written, folder: string, complain: Complain): Endpoint {
  refuseKeys(
    server,
    ["token", "headers"],
    'only applies to a server with "url". Pass secrets in "env".',
    complain,
  );
  const command = basename(written) === written ? written : pathFrom(folder, written);
  // It could never start, and the error that says so would quote its arguments, secrets and all.
  if (/\s/.test(written) && !existsSync(command))
    complain('has a space, and is not a file. Put its arguments in "args", one entry for each.', "command");
  const inFile = server.envFile === undefined ? undefined : readEnvFile(pathFrom(folder, server.envFile));
  if (inFile?.problem) complain(inFile.problem, "envFile");
  const given = [...(server.env ?? [])].map(([name, value]) => [name, withHome(value)] as const);
  return {
    kind: "stdio",
    command,
    args: (server.args ?? []).map(withHome),
    env: { ...inFile?.variables, ...Object.fromEntries(given) },
    cwd: pathFrom(folder, server.cwd ?? "."),
  };
}
