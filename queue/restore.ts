import { ReplyError, type Redis } from "ioredis";
import type { z } from "zod";
import { compiled } from "../util/compiled.js";
import { messageOf } from "../util/json.js";
import { Refusal } from "../util/refusal.js";
import type { KeyType } from "./change.js";
import { decodeField } from "./keys.js";
import { allWhole, isReference } from "./pieces.js";

/** A stored state, in the words that a refusal needs. */
export interface StateSpec {
  /** "channel decisions" */
  name: string;
  key: string;
  /** Ends "Starting without it would lose …". */
  loses: string;
  /** Applied to each stored text before it is parsed. */
  translate?: (json: string) => string;
}

export interface RecordsSpec<T> extends StateSpec {
  schema: z.ZodType<T>;
}

export const LOST_PIECE = "a long value that has lost a piece";

export class UnreadableState extends Refusal {
  /** `found` gives the kind of thing found, never its content. */
  constructor(
    spec: StateSpec,
    found: string,
    readonly passing = false,
  ) {
    const advice = passing
      ? "Starting again can help once the store answers."
      : "Starting again won't help: repair it, restore a backup, or delete it to accept that loss.";
    super(
      `Can't restore the ${spec.name} (${spec.key}): found ${found}. Starting without it would lose ${spec.loses}. It was left untouched. ${advice}`,
    );
  }
}

/** Runs a restore's reads, so that a failed one is never taken for an empty state. */
export async function restoring<T>(spec: StateSpec, read: () => Promise<T>): Promise<T> {
  try {
    return await read();
  } catch (error) {
    if (error instanceof UnreadableState) throw error;
    const reason = error instanceof ReplyError ? messageOf(error) : "the store did not answer";
    throw new UnreadableState(spec, `a read error (${reason})`, true);
  }
}

/** Gives whether the state exists. */
export async function expectType(redis: Redis, spec: StateSpec, type: KeyType): Promise<boolean> {
  const found = await restoring(spec, () => redis.type(spec.key));
  if (found !== "none" && found !== type)
    throw new UnreadableState(spec, `a ${found} where a ${type} belongs`);
  return found === type;
}

export function decodeRecord<T>(spec: RecordsSpec<T>, text: string, field: string): T {
  const unreadable = (found: string) =>
    new UnreadableState(spec, `${found} in entry ${JSON.stringify(field.slice(0, 200))}`);
  if (isReference(text)) throw unreadable(LOST_PIECE);
  let value: unknown;
  try {
    value = JSON.parse(spec.translate?.(text) ?? text);
  } catch {
    throw unreadable("text that isn't JSON");
  }
  if (value === null) throw unreadable("null");
  const parsed = compiled(spec.schema).safeParse(value);
  if (!parsed.success) throw unreadable("a shape that this version doesn't read");
  return parsed.data;
}

/** A hash of JSON records, read in pages; stops early once it has `enough`. */
export async function restoreRecords<T>(
  redis: Redis,
  spec: RecordsSpec<T>,
  enough = Infinity,
): Promise<Map<string, T>> {
  const records = new Map<string, T>();
  if (!(await expectType(redis, spec, "hash"))) return records;
  let cursor = "0";
  do {
    const [next, page] = await restoring(spec, () => redis.hscan(spec.key, cursor, "COUNT", 1000));
    const [fields, stored] = [page.filter((_, at) => at % 2 === 0), page.filter((_, at) => at % 2 === 1)];
    const texts = await restoring(spec, () =>
      allWhole(redis, stored, (at) => ({ type: "hash", key: spec.key, entry: fields[at]! })),
    );
    fields.forEach((field, at) => {
      const text = texts[at] ?? null;
      if (text !== null) records.set(decodeId(spec, field), decodeRecord(spec, text, field));
    });
    cursor = next;
  } while (cursor !== "0" && records.size < enough);
  return records;
}

function decodeId(spec: StateSpec, field: string): string {
  try {
    return decodeField(field);
  } catch {
    throw new UnreadableState(spec, "an entry whose name this version doesn't read");
  }
}
