import { createHash, hash, type BinaryToTextEncoding } from "node:crypto";

/** Characters or bytes. Past this, each copy, scan or hash of a text takes milliseconds. */
export const LONG = 1 << 20;

/** One of a text's slices of about `size`. None ends inside a surrogate pair, so each can be encoded by itself. */
export function sliceOf(text: string, index: number, size: number): string {
  const between = (at: number) => ((text.codePointAt(at - 1) ?? 0) > 0xffff ? at + 1 : at);
  return text.slice(between(index * size), between((index + 1) * size));
}

export function* slicesOf(text: string): Generator<string> {
  for (let index = 0; index * LONG < text.length; index++) yield sliceOf(text, index, LONG);
}

/** What to give a socket. It would copy a long string twice more than it does a Buffer. */
export const forWriting = (text: string): string | Buffer => (text.length > LONG ? Buffer.from(text) : text);

/** The hash of `start + rest`. A long `rest` isn't copied, which would cost more than hashing it. */
export function sha256(start: string, rest: string, encoding: BinaryToTextEncoding): string {
  if (rest.length <= LONG) return hash("sha256", start + rest, encoding);
  const hasher = createHash("sha256").update(start);
  for (const slice of slicesOf(rest)) hasher.update(slice);
  return hasher.digest(encoding);
}
