import { unescape } from "node:querystring";
import type { ServerSettings } from "./settings.js";
import { inheritedProxies } from "./inherited.js";

export interface Secret {
  /** That of its setting. */
  name: string;
  value: string;
  /**
   * `named`: its name or place says so. `short`: so too, but it could also turn up in ordinary text, as the
   * password `postgres` would. `random`: only its looks say so. `wordlike`: it only may be a secret.
   */
  kind: "named" | "short" | "random" | "wordlike";
}

type Setting = [name: string, value: string];

const SECRET_NAME =
  /(token|secret|key|pass(word|wd|phrase)?|credential|cookie|authorization|signature|session)s?(?![a-z])|(?<![a-z])(o?auth|pat|pwd?|sig)(?![a-z])/;
/** A name whose last word shows that it only points to a secret, as TOKEN_FILE does. */
const ABOUT_A_SECRET = /(?<![a-z])(file|path|dir|name|type|mode|(?<!session.?)id)$/;
/** A name that goes on after its secret word, to say that it holds a setting, as AUTH_URL and TOKEN_LIMIT do. */
const BESIDE_A_SECRET =
  /(?<![a-z])(ur[li]|endpoint|host|domain|issuer|audience|user|username|email|scopes?|method|provider|prefix|limit|length|size|budget|timeout|ttl|expiry|ms|seconds)$/;
/** Keys that name something, as a Jira project's does. */
const NAMING_KEY = /(project|space|issue|public).?keys?$/;
const PLAIN_NAME =
  /(?<![a-z])(id|jid|name|nick|user|username|author|owner|admin|allow|allowed|allowlist|email|host|domain|server|port|region|channel|room|guild|chat|team|org|repo|project|bucket|model|version|dir|path|file|level|mode|env|type|agent|accept|tz)s?$/;
/** A number, a date, a switch, a path, an address or a host. */
const PLAIN_VALUE =
  /^(?:[\d\s.,:TZ+-]+|true|false|none|null|[.~]{0,2}\/[\w./ -]*|\w+:\/\/.*|[\w.+-]+@[\w.-]+|(?:[a-z\d-]+\.)+[a-z]{2,6}(?::\d+)?)$/;
/** Narrower, for a value with a secret's name: a key can be all digits, or begin with a slash. */
const SWITCH_OR_FILE = /^(true|false|none|null)$|^[.~]{0,2}\/[\w./ -]*\.\w+$/i;
/** `--flag=value`, `NAME=value` or `Header: value`, perhaps itself behind `--flag=`. */
const NAMED_ARGUMENT = /^(?:-[\w-]+=(?=[\w-]+(?:=[^=]|:(?!\/\/))))?([\w-]+)(?:=|:(?!\/\/)\s*)(.+)$/s;
const SCHEME = /^(bearer|basic|bot|token) +/i;

const SHORTEST_CHARS = 3;
const SHORTEST_NAMED_CHARS = 6;
const SHORTEST_UNNAMED_CHARS = 8;
const RANDOM_CHARS = 12;
/** Paths and arguments are mostly words, so a part of one must be longer to count. */
const RANDOM_SEGMENT_CHARS = 20;

/** What the config gave a server that its words must not carry to anyone. */
export function secretsOf(settings: Pick<ServerSettings, "endpoint" | "filledValues">): Secret[] {
  const given = givenTo(settings).flatMap((setting) => [setting, ...partsOf(setting)]);
  // A variable takes the name of the setting that it was put into; in a URL or an argument it has none.
  const filled = (settings.filledValues ?? []).flatMap((value): Setting[] => {
    const exact = given.some(([name, whole]) => whole === value && name !== "argument");
    const holders = exact ? [] : given.filter(([, whole]) => whole.includes(value));
    return holders.map(([name]) => [name === "argument" ? "" : name, value]);
  });
  return [...given.filter(([name]) => name !== "argument"), ...filled].flatMap(([name, value]) => {
    const kind = kindOf(name.replace(/([a-z])([A-Z])/g, "$1_$2").toLowerCase(), value);
    return kind ? [{ name, value, kind }] : [];
  });
}

function kindOf(name: string, value: string): Secret["kind"] | undefined {
  if (value.length < SHORTEST_CHARS) return undefined;
  const oneWord = /^[A-Za-z][a-z]{0,10}$/.test(value);
  if (NAMING_KEY.test(name)) return looksRandom(value, RANDOM_CHARS) ? "random" : undefined;
  if (SECRET_NAME.test(name)) {
    const isCount = name.endsWith("tokens") && /^\d+$/.test(value);
    if (isCount || ABOUT_A_SECRET.test(name) || SWITCH_OR_FILE.test(value)) return undefined;
    if (BESIDE_A_SECRET.test(name)) return "wordlike";
    return oneWord || value.length < SHORTEST_NAMED_CHARS ? "short" : "named";
  }
  const plain = PLAIN_NAME.test(name) || PLAIN_VALUE.test(value);
  if (plain || oneWord || value.length < SHORTEST_UNNAMED_CHARS) return undefined;
  return looksRandom(value, RANDOM_CHARS) ? "random" : "wordlike";
}

/** Letters mixed with digits, or a case that keeps changing. Words and short numbers, as in `prod-cluster-01`, are a name. */
function looksRandom(value: string, shortestChars: number): boolean {
  if (value.length < shortestChars || /\s/.test(value)) return false;
  if (value.split(/[-_.=/:,]/).every((part) => /^([A-Z]?[a-z]{0,12}|[A-Z]{0,12})\d{0,4}$/.test(part)))
    return false;
  return (/\d/.test(value) && /[a-z]/i.test(value)) || (value.match(/[a-z][A-Z]/g)?.length ?? 0) >= 3;
}

function givenTo({ endpoint }: Pick<ServerSettings, "endpoint">): Setting[] {
  if (endpoint.kind !== "stdio") {
    return [["token", endpoint.token ?? ""], ["url", endpoint.url], ...Object.entries(endpoint.headers)];
  }
  const args = endpoint.args.map((arg, i) => readArgument(arg, endpoint.args[i - 1] ?? ""));
  return [...Object.entries(endpoint.env), ...args, ...inheritedProxies()];
}

/** Most arguments are paths, packages and switches, so one counts only by its name or by a long random part. */
function readArgument(arg: string, before: string): Setting {
  const [, ownName, ownValue = ""] = NAMED_ARGUMENT.exec(arg) ?? [];
  if (ownName && SECRET_NAME.test(ownName.toLowerCase())) return [ownName, ownValue];
  const [, outerFlag = "", outerValue = ""] = /^(-[^=]+)=(.+)$/s.exec(arg) ?? [];
  if (SECRET_NAME.test(outerFlag.toLowerCase())) return [outerFlag, outerValue];
  const flag = /^-[^=]+$/.test(before) && !arg.startsWith("--") ? before : "";
  if (SECRET_NAME.test(flag.toLowerCase())) return [flag, arg];
  const random =
    /^[\w-]+$/.test(arg) && arg.split(/[_-]/).some((part) => looksRandom(part, RANDOM_SEGMENT_CHARS));
  return [random ? flag : "argument", arg];
}

/** What a server may quote by itself: a token without its scheme, a line of a key, a URL's password. */
function partsOf([name, value]: Setting): Setting[] {
  const url = /\w+:\/\/\S+/.exec(value)?.[0];
  if (url && URL.canParse(url)) return partsOfUrl(new URL(url));
  const [scheme = "", schemeName = ""] = SCHEME.exec(value) ?? [];
  const token = value.slice(scheme.length);
  if (schemeName.toLowerCase() === "basic") {
    return [
      ["token", token],
      [
        "password",
        Buffer.from(token, "base64")
          .toString()
          .replace(/^[^:]*:?/, ""),
      ],
    ];
  }
  if (scheme) return [["token", token]];
  if (name === "argument") return [];
  const pieces = /cookie/i.test(name)
    ? value.split(/;\s*/).map((pair) => pair.replace(/^[^=]*=/, ""))
    : value.split(/\r?\n/);
  // A header or a variable can hold more of them, as JSON.
  const members = [...value.matchAll(/"([\w-]+)"\s*:\s*"([^"]+)"/g)].map(
    ([, key = "", inner = ""]): Setting => [key, inner],
  );
  if (members.length > 0) return members.flatMap((member) => [member, ...partsOf(member)]);
  return pieces.length > 1 || pieces[0] !== value ? pieces.map((piece) => [name, piece]) : [];
}

function partsOfUrl({ username, password, pathname, searchParams }: URL): Setting[] {
  const segments = [username, ...pathname.split("/")].filter((part) =>
    looksRandom(part, RANDOM_SEGMENT_CHARS),
  );
  return [
    ["password", password],
    ["password", unescape(password)],
    ...searchParams,
    ...segments.map((segment): Setting => ["", segment]),
  ];
}
