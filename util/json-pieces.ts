import type { Steps } from "./steps.js";

const byteOf = (character: string) => character.charCodeAt(0);
const [QUOTE, BACKSLASH, COMMA, LETTER_U] = [byteOf('"'), byteOf("\\"), byteOf(","), byteOf("u")];
const [OPEN_BRACE, CLOSE_BRACE] = [byteOf("{"), byteOf("}")];
const [OPEN_BRACKET, CLOSE_BRACKET] = [byteOf("["), byteOf("]")];
const COLON = byteOf(":");
const SPACES = new Set<number | undefined>(Buffer.from(" \t\r\n"));
/** All that numbers, `true`, `false` and `null` are made of. */
const LITERALS = new Set<number | undefined>(Buffer.from("0123456789+-.Eaeflnrstu"));
/** A pair of escaped surrogates. */
const LONGEST_CHARACTER_BYTES = 12;

type Member = [key: string, value: unknown];
type Read = [value: unknown, end: number];

/**
 * Parses a large object or array by cutting it into small JSON texts for `parse`, one in each step. It throws on
 * what isn't JSON. It recurses as deep as the JSON nests.
 */
export function* parseInPieces(
  json: Buffer,
  parse: (piece: string) => unknown,
  pieceBytes = 256 << 10,
): Steps<unknown> {
  function* readString(start: number): Steps<Read> {
    const parts: unknown[] = [];
    let end = start + 1;
    while (json[end] !== QUOTE) {
      if (end >= json.length) throw notJson();
      const from = end;
      end = endOfCharacters(json, from, from + pieceBytes);
      parts.push(parse(`"${json.toString("utf8", from, end)}"`));
      yield;
    }
    const text = parts.join("");
    yield;
    return [text, end + 1];
  }

  /** The first place from `start` on that has none of these bytes. */
  function* skip(bytes: typeof SPACES, start: number): Steps<number> {
    let at = start;
    while (bytes.has(json[at])) if (++at % pieceBytes === 0) yield;
    return at;
  }

  function* readValue(start: number): Steps<Read> {
    if (json[start] === QUOTE) return yield* readString(start);
    if (json[start] === OPEN_BRACE || json[start] === OPEN_BRACKET) return yield* readContainer(start);
    const end = yield* skip(LITERALS, start);
    if (end === start) throw notJson();
    return [(parse(`[${json.toString("latin1", start, end)}]`) as unknown[])[0], end];
  }

  /** For a member that fills a piece. Gives it, unless the container has none, and where the next comma or bracket is. */
  function* readLongMember(from: number, isArray: boolean): Steps<[Member[], end: number]> {
    let at = yield* skip(SPACES, from);
    if (json[at] === CLOSE_BRACE || json[at] === CLOSE_BRACKET) return [[], at];
    let key: unknown = "";
    if (!isArray) {
      if (json[at] !== QUOTE) throw notJson();
      [key, at] = yield* readString(at);
      at = yield* skip(SPACES, at);
      if (json[at] !== COLON) throw notJson();
      at = yield* skip(SPACES, at + 1);
    }
    const [value, after] = yield* readValue(at);
    return [[[key as string, value]], yield* skip(SPACES, after)];
  }

  function* readContainer(start: number): Steps<Read> {
    const isArray = json[start] === OPEN_BRACKET;
    if (!isArray && json[start] !== OPEN_BRACE) throw notJson();
    const membersIn = (text: string) => Object.entries(parse(isArray ? `[${text}]` : `{${text}}`) as object);
    const whole: object = isArray ? [] : {};
    for (let from = start + 1; ;) {
      yield;
      const cut = endOfMembers(json, from, from + pieceBytes);
      const [members, end] =
        cut === undefined
          ? yield* readLongMember(from, isArray)
          : [membersIn(json.toString("utf8", from, cut)), cut];
      for (const [key, value] of members) add(whole, key, value);
      const isLast = json[end] === (isArray ? CLOSE_BRACKET : CLOSE_BRACE);
      const hasStrayComma = members.length === 0 && !(isLast && from === start + 1);
      if (hasStrayComma || !(isLast || json[end] === COMMA)) throw notJson();
      if (isLast) return [whole, end + 1];
      from = end + 1;
    }
  }

  const [value, end] = yield* readContainer(yield* skip(SPACES, 0));
  if ((yield* skip(SPACES, end)) < json.length) throw notJson();
  return value;
}

const notJson = () => new SyntaxError("This isn't JSON");

function add(whole: object, key: string, value: unknown): void {
  if (Array.isArray(whole)) whole.push(value);
  // An assignment to `__proto__` would set the prototype.
  else Object.defineProperty(whole, key, { value, writable: true, enumerable: true, configurable: true });
}

/** The comma or bracket after the last member that ends before `limit`. */
function endOfMembers(json: Buffer, from: number, limit: number): number | undefined {
  let end: number | undefined;
  for (let at = from, depth = 0; at < Math.min(limit, json.length); at++) {
    const byte = json[at];
    if (byte === QUOTE) at = endOfCharacters(json, at + 1, limit);
    else if (byte === OPEN_BRACE || byte === OPEN_BRACKET) depth++;
    else if (byte === COMMA && depth === 0) end = at;
    else if ((byte === CLOSE_BRACE || byte === CLOSE_BRACKET) && --depth < 0) return at;
  }
  return end;
}

/** In a string: its closing quote, or else the first place from `limit` on that is between two characters. */
function endOfCharacters(json: Buffer, from: number, limit: number): number {
  const last = Math.min(json.length, limit + LONGEST_CHARACTER_BYTES);
  let at = from;
  while (at < last && json[at] !== QUOTE && (at < limit || continuesCharacter(json, at))) {
    if (json[at] !== BACKSLASH) at++;
    else at += json[at + 1] === LETTER_U ? "\\u0000".length : "\\n".length;
  }
  return at;
}

/** A later byte of a UTF-8 sequence, or the escape for the second half of a surrogate pair. */
const continuesCharacter = (json: Buffer, at: number) =>
  json[at]! >> 6 === 0b10 || /^\\ud[c-f]/i.test(json.toString("latin1", at, at + 4));
