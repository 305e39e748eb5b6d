// How a long value is stored, and read back. Redis serves nobody else while it takes or gives a value, so a long one
// lies in pieces in its owner's hash of pieces, and only a reference to them is in its place.
import type { Redis } from "ioredis";
import { keyPrefixOf } from "./keys.js";

export const PIECES_STATE = "pieces";

/** Neither JSON nor a blob's escaped type can start like this. */
const MARK = "%pieces ";

/** Redis serves nobody else while it reads. */
export const READ_AT_ONCE_BYTES = 512 << 10;

/** Where a value belongs: a hash's field, or a stream's entry. */
export interface Place {
  type: "hash" | "stream";
  key: string;
  entry: string;
}

/** `id` is new for each write, so pieces never change. */
export interface Reference {
  id: string;
  count: number;
  chars: number;
}

export const piecesKeyFor = (key: string): string => keyPrefixOf(key) + PIECES_STATE;

export const referenceText = ({ id, count, chars }: Reference): string => `${MARK}${id} ${count} ${chars}`;

export const isReference = (text: string | null): boolean => text?.startsWith(MARK) === true;

export function referenceIn(text: string | null): Reference | undefined {
  if (text === null || !isReference(text)) return undefined;
  const [, id = "", count, chars] = text.split(" ");
  return { id, count: Number(count), chars: Number(chars) };
}

/** It names the value's place, so the names alone tell where to look for what still refers to them. */
export const pieceName = (id: string, index: number, { type, key, entry }: Place): string =>
  `${id} ${index} ${type} ${key} ${entry}`;

export function parsePieceName(name: string): { id: string; place: Place } {
  const [id = "", , type, key = "", ...entry] = name.split(" ");
  return { id, place: { type: type === "stream" ? type : "hash", key, entry: entry.join(" ") } };
}

/** What is in a place now: a value, a reference, or nothing. */
export async function textAt(redis: Redis, { type, key, entry }: Place): Promise<string | null> {
  if (type === "hash") return redis.hget(key, entry);
  return (await redis.xrange(key, entry, entry))[0]?.[1][1] ?? null;
}

/**
 * The value that a text read from `place` stands for; null if it has been deleted since. One that has lost a piece
 * stays a reference, which no reader accepts.
 */
async function whole(redis: Redis, place: Place, text: string | null): Promise<string | null> {
  const reference = referenceIn(text);
  if (!reference) return text;
  const pieces: string[] = [];
  // One at a time, so that others' commands get between them.
  do {
    const piece = await redis.hget(piecesKeyFor(place.key), pieceName(reference.id, pieces.length, place));
    if (piece === null) {
      const now = await textAt(redis, place);
      return now === text ? text : whole(redis, place, now);
    }
    pieces.push(piece);
  } while (pieces.length < reference.count);
  return pieces.join("");
}

/** As `whole`, for each text. The shorter values are fetched side by side, or many would take as many round trips. */
export async function allWhole(redis: Redis, texts: (string | null)[], placeAt: (index: number) => Place) {
  const values = [...texts];
  const fetching: Promise<unknown>[] = [];
  let chars = 0;
  for (let at = 0; at < texts.length; at++) {
    const text = texts[at] ?? null;
    const reference = referenceIn(text);
    if (!reference) continue;
    if ((chars += reference.chars) > READ_AT_ONCE_BYTES) {
      await Promise.all(fetching.splice(0));
      chars = reference.chars;
    }
    fetching.push(whole(redis, placeAt(at), text).then((value) => (values[at] = value)));
  }
  await Promise.all(fetching);
  return values;
}

/** As HMGET, with each value whole. */
export async function readFields(redis: Redis, key: string, fields: string[]): Promise<(string | null)[]> {
  const texts = (await redis.call("HMGET", [key].concat(fields))) as (string | null)[];
  return allWhole(redis, texts, (at) => ({ type: "hash", key, entry: fields[at]! }));
}
