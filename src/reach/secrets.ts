import type { Endpoint } from "./settings.js";

const SECRET_NAME = /token|secret|key|pass|auth|credential|cookie|session/i;
/** Shorter values, such as `1` or `debug`, are secrets only when their name says so. */
const LIKELY_SECRET_CHARS = 8;
const SHORTEST_SECRET_CHARS = 3;

type Named = [name: string, value: string];

/** Replaces what an endpoint's settings may hold of secrets, also where it was escaped on the way. */
export function redactorFor(endpoint: Endpoint): (text: string) => string {
  const secrets = namedValues(endpoint)
    .flatMap((named): Named[] => [named, ...urlValues(named[1])])
    .filter(([name, value]) => SECRET_NAME.test(name) || value.length >= LIKELY_SECRET_CHARS)
    .flatMap(([, value]) => [value, value.replace(/^(bearer|basic|bot) +/i, ""), ...value.split(/\r?\n/)])
    .flatMap((value) => [value, JSON.stringify(value).slice(1, -1), ...percentEncoded(value)])
    .filter((value) => value.length >= SHORTEST_SECRET_CHARS);
  const longestFirst = [...new Set(secrets)].toSorted((a, b) => b.length - a.length);
  return (text) => longestFirst.reduce((rest, secret) => rest.replaceAll(secret, "[redacted]"), text);
}

function namedValues(endpoint: Endpoint): Named[] {
  if (endpoint.kind !== "stdio") {
    return [["token", endpoint.token ?? ""], ...Object.entries(endpoint.headers), ...urlValues(endpoint.url)];
  }
  const flagged = endpoint.args.flatMap((arg, i): Named[] => {
    const [, flag = "", value = endpoint.args[i + 1] ?? ""] = /^(-[^=]*)(?:=(.*))?$/s.exec(arg) ?? [];
    return SECRET_NAME.test(flag) ? [[flag, value]] : urlValues(arg);
  });
  return [...Object.entries(endpoint.env), ...flagged];
}

function urlValues(text: string): Named[] {
  if (!URL.canParse(text)) return [];
  const { password, searchParams, search } = new URL(text);
  return [["password", password], ["query", search.slice(1)], ...searchParams];
}

function percentEncoded(value: string): string[] {
  // The round trip mends lone surrogates, on which encodeURIComponent throws.
  const encoded = encodeURIComponent(Buffer.from(value).toString());
  return [encoded, encoded.replaceAll("'", "%27")];
}
