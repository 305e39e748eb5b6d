import { isObject, mapStrings, type JsonObject } from "../util/json.js";
import { LONG } from "../util/long-text.js";
import type { Steps } from "../util/steps.js";
import { hideInBase64, spellingsOf } from "./in-base64.js";
import type { Secret } from "./secrets.js";

const REDACTED = "[redacted]";
/** A guess must not cost a channel or a message its id, which we have to send back. */
const ID_KEY = /^(id|removed|checkpoint|parent|nextCursor)$|(Id|_id)s?$/;
/** Where MCP puts a file. */
const FILE_KEY = /^(data|blob)$/;
const HINT_CHARS = 32;
const SECRET_WORD = "pass(?:word|wd|phrase)|pwd|secret|token|api.?key";
const QUOTES = String.raw`[\s"'\x60\\*]{0,8}`;

/** `key` is that of the JSON member which holds the text. */
type Redact = (text: string, key?: string) => string;

/** Puts `[redacted]` in place of a server's secrets, also where they were escaped or encoded on the way. */
export class Redactor {
  /** For errors and logs, where a server quotes its settings. It also takes out what only may be a secret. */
  readonly diagnostic: (text: string) => string;
  readonly #error: Redact;
  readonly #content: Redact;
  readonly #id: Redact;
  readonly #short: { value: string; labelled: RegExp }[];
  /** Matches any JSON that could hold a secret, so that other frames needn't be walked. */
  readonly #hint: RegExp | undefined;

  constructor(secrets: Secret[]) {
    const ofKinds = (...kinds: Secret["kind"][]) => secrets.filter(({ kind }) => kinds.includes(kind));
    this.#error = replacing(secrets);
    this.diagnostic = (text) => this.#error(text);
    this.#content = replacing(ofKinds("named", "random"), ofKinds("short"));
    this.#id = replacing(ofKinds("named"));
    this.#short = ofKinds("short").map(({ name, value }) => ({ value, labelled: labelled(name, value) }));
    // Encoders differ in which signs they escape, but hardly any escapes a letter or a digit.
    const runs = secrets
      .flatMap(({ value }) => [value, ...spellingsOf(value).map(({ chars }) => chars)])
      .map((spelling) => longestFirst(spelling.split(/[^a-z\d]+/i))[0]?.slice(0, HINT_CHARS));
    this.#hint =
      secrets.length > 0 ? new RegExp([...new Set(runs), String.raw`\\u00[3-7]`].join("|")) : undefined;
  }

  /** `json` is the text that the JSON-RPC message was parsed from. */
  message(message: JsonObject, json: string): JsonObject {
    return this.#hint?.test(json) ? this.#redacted(message) : message;
  }

  /** Gives what `message` does, and searches in short steps. */
  *largeMessage(message: JsonObject, json: Buffer): Steps<JsonObject> {
    for (let at = 0; this.#hint && at < json.length; at += LONG) {
      const part = json.toString("latin1", at, at + LONG + HINT_CHARS);
      if (this.#hint.test(part)) return this.#redacted(message);
      yield;
    }
    return message;
  }

  #redacted(message: JsonObject): JsonObject {
    const { params, result, error } = message;
    let previous = "";
    const content = (text: string, key: string) => {
      // A value is labelled by its key, or by what precedes it in `{name, value}` or in a list of arguments.
      const label = key === "value" || previous.startsWith("-") ? `${previous} ` : "";
      if (key !== "") previous = text;
      // A refused post, push or policy gives its error as a `reason`.
      if (key === "reason") return this.diagnostic(text);
      if (ID_KEY.test(key)) return this.#id(text);
      return this.#isShortSecret(text, key, label) ? REDACTED : this.#content(text, key);
    };
    return {
      ...message,
      params: mapStrings(params, content),
      result: mapStrings(result, isObject(result) && result.isError ? this.#error : content),
      error: mapStrings(error, this.#error),
    };
  }

  #isShortSecret(text: string, ...labels: string[]): boolean {
    return this.#short.some(
      ({ value, labelled }) =>
        text === value && labels.some((label) => `${label}=${text}`.search(labelled) >= 0),
    );
  }
}

const longestFirst = (texts: Iterable<string>) => [...texts].toSorted((a, b) => b.length - a.length);

/**
 * Matches a short secret where the words before it say that it is one. To take it out of other sentences would
 * spoil them, and show their reader what it is. `orWhere` adds lookarounds for another such place.
 */
function labelled(name: string, form: string, orWhere = ""): RegExp {
  const value = RegExp.escape(form);
  const names = `(?:${SECRET_WORD}|(?<![a-z])${RegExp.escape(name.replace(/^-+/, ""))})`;
  const labels = [
    `${names}${QUOTES}(?:[:=]>?|>|%3D)${QUOTES}`,
    `(?:${SECRET_WORD}) is ${QUOTES}`,
    String.raw`--[\w-]{0,40}${names}[\s"',\\]{1,8}`,
    "bearer ",
  ];
  const afterLabel = String.raw`(?<=(?i:${labels.join("|")})${value})(?![A-Za-z\d])`;
  const inUrl = String.raw`(?=@)(?<=//[^\s/:]{0,100}:${value})`;
  return new RegExp(`${value}(?:${[afterLabel, inUrl, orWhere].filter(Boolean).join("|")})`, "g");
}

const asLatin1 = (value: string) => Buffer.from(value).toString("latin1");

function replacing(anywhere: Secret[], whereLabelled: Secret[] = []): Redact {
  const forms = [
    ...longestFirst(new Set(anywhere.flatMap(({ value }) => formsOf(value)))),
    ...whereLabelled.flatMap(({ name, value }) =>
      [...new Set(formsOf(value))].map((form) => labelled(name, form)),
    ),
  ];
  const encoded = [...anywhere, ...whereLabelled].flatMap((secret) => {
    const bytes = asLatin1(secret.value);
    // Alone, or after a user's name, as Basic authentication and SASL send it.
    const asLogin = String.raw`$(?<=(?:^|[:\0])${RegExp.escape(bytes)})`;
    const pattern = anywhere.includes(secret)
      ? new RegExp(RegExp.escape(bytes), "g")
      : labelled(secret.name, bytes, asLogin);
    return spellingsOf(secret.value).map((spelling) => ({ spelling, pattern }));
  });
  return (text, key = "") => {
    let rest = text;
    for (const form of forms) rest = rest.replaceAll(form, REDACTED);
    const replacement = FILE_KEY.test(key) ? undefined : REDACTED;
    for (const { spelling, pattern } of encoded) rest = hideInBase64(rest, spelling, pattern, replacement);
    return rest;
  };
}

function formsOf(value: string): string[] {
  const json = JSON.stringify(value).slice(1, -1);
  // The round trip mends lone surrogates, on which encodeURIComponent throws.
  const encoded = encodeURIComponent(Buffer.from(value).toString());
  const asQuery = new URLSearchParams({ "": value }).toString().slice(1);
  return [value, json, json.replaceAll("/", "\\/"), encoded, encoded.replaceAll("'", "%27"), asQuery];
}
