// Base64 writes three bytes as four characters, so a value has three spellings, by where in such a group it begins.
import { LONG } from "../util/long-text.js";

/** A shorter spelling is in any large picture by chance, and would have it decoded for nothing. */
const SURE_CHARS = 6;
const RUN = /[\w+/-]+={0,2}/g;
/** A longer run is a file. */
const LONGEST_LOGIN_CHARS = 512;

export interface Spelling {
  /** The characters that don't depend on the bytes beside the value. */
  chars: string;
  /** How many characters of their first group come before them. */
  offset: number;
}

export function spellingsOf(value: string): Spelling[] {
  const spellings = [0, 1, 2].flatMap((bytesBefore) => {
    const bytes = Buffer.from("\0".repeat(bytesBefore) + value);
    const [offset, end] = [Math.ceil((4 * bytesBefore) / 3), Math.floor((4 * bytes.length) / 3)];
    return [bytes.toString("base64"), bytes.toString("base64url")].map((all) => ({
      chars: all.slice(offset, end),
      offset,
    }));
  });
  return spellings.filter(({ chars }, index) => chars !== spellings[index - 1]?.chars);
}

/**
 * Takes each match of `pattern` out of the runs of base64 that have this spelling, read as Latin-1. A short run
 * becomes `replacement`, if there is one. A file must still decode, so there asterisks stand for the bytes.
 */
export function hideInBase64(
  text: string,
  { chars, offset }: Spelling,
  pattern: RegExp,
  replacement: string | undefined,
): string {
  const isUnsure = chars.length < SURE_CHARS && text.length > LONG;
  if (isUnsure || !text.includes(chars)) return text;
  return text.replace(RUN, (run) => {
    const at = run.indexOf(chars, offset);
    if (at === -1) return run;
    // Other letters can touch it, as in a URL's path.
    const start = (at - offset) % 4;
    const bytes = Buffer.from(run.slice(start), "base64").toString("latin1");
    const masked = bytes.replace(pattern, (found) => "*".repeat(found.length));
    if (masked === bytes) return run;
    if (replacement && run.length <= LONGEST_LOGIN_CHARS) return replacement;
    const encoded = Buffer.from(masked, "latin1").toString(/[_-]/.test(run) ? "base64url" : "base64");
    return (run.slice(0, start) + encoded).slice(0, run.length).padEnd(run.length, "=");
  });
}
