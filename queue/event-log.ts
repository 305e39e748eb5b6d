import { z } from "zod";
import { KeyedLock } from "../util/keyed-lock.js";
import { LONG } from "../util/long-text.js";
import { giveWay } from "../util/steps.js";
import type { AgentStore } from "./agent-store.js";
import type { Change } from "./change.js";
import { allWhole, isReference, READ_AT_ONCE_BYTES, referenceIn } from "./pieces.js";
import { decodeRecord, LOST_PIECE, restoring, UnreadableState, type StateSpec } from "./restore.js";

const CHECKED_AT_RESTORE = { entries: 1000, bytes: 4 << 20 };

const natural = z.int().min(0);
export const positionSchema = z.object({ ms: natural, n: natural });
export type Position = z.infer<typeof positionSchema>;

/** A position with the log's running totals there, so that the distance between two is a subtraction. */
export const milestoneSchema = positionSchema.extend({
  count: natural,
  bytes: natural,
  lastWake: positionSchema,
});
export type Milestone = z.infer<typeof milestoneSchema>;

export interface LogEntry {
  at: Milestone;
  json: string;
}

type Placed = Pick<LogEntry, "at">;

export const START: Milestone = { ms: 0, n: 0, count: 0, bytes: 0, lastWake: { ms: 0, n: 0 } };

export const compare = (a: Position, b: Position): number => a.ms - b.ms || a.n - b.n;
export const later = <P extends Position>(a: P, b: P): P => (compare(a, b) >= 0 ? a : b);
export const earlier = <P extends Position>(a: P, b: P): P => (compare(a, b) <= 0 ? a : b);
export const positionText = ({ ms, n }: Position): string => `${ms}-${n}`;

export function parsePosition(text: string): Position | undefined {
  const match = /^(0|[1-9]\d{0,14})-(0|[1-9]\d{0,14})$/.exec(text);
  return match ? { ms: Number(match[1]), n: Number(match[2]) } : undefined;
}

type RawEntry = [id: string, fields: string[]];

// XRANGE bounds a reply by count alone, and one entry can be many megabytes.
const READ_PAGE = `#!lua flags=no-writes
local page, after, bytes = {}, ARGV[1], 0
while #page < tonumber(ARGV[3]) do
  local entry = redis.call('XRANGE', KEYS[1], '(' .. after, ARGV[2], 'COUNT', 1)[1]
  if not entry then break end
  bytes = bytes + #entry[2][2]
  if #page > 0 and bytes > tonumber(ARGV[4]) then break end
  page[#page + 1], after = entry, entry[1]
end
return page
`;

// From before its first entry, XREVRANGE walks the whole stream.
const READ_LAST = `#!lua flags=no-writes
if not redis.call('XRANGE', KEYS[1], '-', ARGV[1], 'COUNT', 1)[1] then return false end
return redis.call('XREVRANGE', KEYS[1], ARGV[1], '-', 'COUNT', 1)[1]
`;

// ARGV[1]: stop after this many bytes. Then the ids.
const READ_TEXTS = `#!lua flags=no-writes
local texts, bytes = {}, 0
for i = 2, #ARGV do
  local entry = redis.call('XRANGE', KEYS[1], ARGV[i], ARGV[i])[1]
  texts[i - 1] = entry and entry[2][2] or ''
  bytes = bytes + #texts[i - 1]
  if bytes > tonumber(ARGV[1]) then break end
end
return texts
`;

const textIn = ([, [, text = ""]]: RawEntry) => text;
const sizeOf = (text: string) => referenceIn(text)?.chars ?? text.length;

/** The scripts count a long entry only by its reference. This ends their list where the entries themselves fill it. */
function fitting<T>(items: T[], bytes: number, textOf: (item: T) => string): T[] {
  let room = bytes;
  const over = items.map(textOf).findIndex((text) => (room -= sizeOf(text)) < 0);
  return over === -1 ? items : items.slice(0, Math.max(1, over));
}

const storedEvent = z.object({ id: z.string(), type: z.string() });

/** JSON texts in a Redis stream, under ids that the caller assigns. Reads throw StoreUnavailable or UnreadableState. */
export class EventLog {
  #pageReads?: KeyedLock;

  constructor(
    private readonly store: AgentStore,
    private readonly spec: StateSpec,
  ) {}

  /** Checks the newest entry and the first page after `unreadFrom`, and gives the log's end. */
  async restore(unreadFrom: Position): Promise<Milestone> {
    const { store, spec } = this;
    if (!(await store.expectType(spec, "stream"))) return START;
    return restoring(spec, async () => {
      const info = (await store.read((redis) => redis.xinfo("STREAM", spec.key))) as unknown[];
      const member = (name: string) => info[info.indexOf(name) + 1];
      // Redis refuses any id up to the last that it took, even if that entry is gone.
      const end = parsePosition(member("last-generated-id") as string);
      if (!end) throw new UnreadableState(spec, "an entry whose name this version doesn't read");
      const newest = member("last-entry") as RawEntry | null;
      const entries = await this.page(unreadFrom, end, CHECKED_AT_RESTORE.entries, CHECKED_AT_RESTORE.bytes);
      const last = newest ? await this.#decodeRead([newest]) : [];
      for (const { at, json } of entries.concat(last))
        decodeRecord({ ...spec, schema: storedEvent }, json, positionText(at));
      return { ...(last[0]?.at ?? START), ...end };
    });
  }

  append(change: Change, { at, json }: LogEntry): void {
    const totals = `${at.count} ${at.bytes} ${positionText(at.lastWake)}`;
    change.command("stream", "XADD", this.spec.key, positionText(at), "event", json, "totals", totals);
  }

  remove(change: Change, at: Position): void {
    change.command("stream", "XDEL", this.spec.key, positionText(at));
  }

  trimThrough(change: Change, { ms, n }: Position): void {
    change.freesSpace = true;
    change.command("stream", "XTRIM", this.spec.key, "MINID", positionText({ ms, n: n + 1 }));
  }

  /** At least one entry if there is any, however large. */
  async page(after: Position, through: Position, limit: number, bytes: number): Promise<LogEntry[]> {
    if (compare(after, through) >= 0) return [];
    // All agents share one connection, so the pages of many readers at once would keep the others' commits waiting.
    return (this.#pageReads ??= new KeyedLock()).run("", async () => {
      for (;;) {
        const page = await this.#rawPage(positionText(after), positionText(through), limit, bytes);
        const entries = await this.#decodeRead(page);
        // An empty page would say that none follows those that were removed while we read them.
        if (entries.length > 0 || page.length === 0) return entries;
      }
    });
  }

  /** The texts at the first of these ids, as many as fit `bytes` and at least one. Undefined stands for an entry that is gone. */
  async textsAt(ids: string[], bytes: number): Promise<(string | undefined)[]> {
    if (ids.length === 0) return [];
    const texts = await this.store.read((redis) => redis.eval(READ_TEXTS, 1, this.spec.key, bytes, ...ids));
    const found = await this.#allWhole(
      ids,
      fitting(texts as string[], bytes, (text) => text),
    );
    return found.map((json) => (json ? this.store.names.withCurrentIds(json) : undefined));
  }

  async at(position: Position): Promise<LogEntry | undefined> {
    const id = positionText(position);
    const raw = await this.store.read((redis) => redis.xrange(this.spec.key, id, id));
    return (await this.#decodeRead(raw))[0];
  }

  /** Where the next entry is. This and the next two never read a long entry's pieces. */
  async firstAfter(position: Position): Promise<Placed | undefined> {
    const after = `(${positionText(position)}`;
    const [raw] = await this.store.read((redis) => redis.xrange(this.spec.key, after, "+", "COUNT", 1));
    return raw && { at: this.#milestoneOf(raw) };
  }

  async lastThrough(position: Position): Promise<Placed | undefined> {
    const raw = await this.store.read((redis) =>
      redis.eval(READ_LAST, 1, this.spec.key, positionText(position)),
    );
    return raw ? { at: this.#milestoneOf(raw as RawEntry) } : undefined;
  }

  /** The last entry whose number is at most `n`, if its time is between these two. Ids sort by time, so it bisects. */
  async lastNumberedUpTo(n: number, lowMs: number, highMs: number): Promise<Placed | undefined> {
    let best: Placed | undefined;
    while (lowMs <= highMs && best?.at.n !== n) {
      const ms = Math.ceil((lowMs + highMs) / 2);
      const found = await this.lastThrough({ ms, n });
      if (found && found.at.n > n) highMs = found.at.ms;
      else [best, lowMs] = [found ?? best, ms + 1];
    }
    return best;
  }

  async #rawPage(after: string, through: string, limit: number, bytes: number): Promise<RawEntry[]> {
    const page: RawEntry[] = [];
    for (let from = after, room = bytes; ;) {
      const bounds = [from, through, limit - page.length, Math.min(room, READ_AT_ONCE_BYTES)];
      const part = (await this.store.read((redis) =>
        redis.eval(READ_PAGE, 1, this.spec.key, ...bounds),
      )) as RawEntry[];
      page.push(...part);
      from = part.at(-1)?.[0] ?? through;
      if (from === through || page.length >= limit || room <= READ_AT_ONCE_BYTES)
        return fitting(page, bytes, textIn);
      for (const entry of part) room -= sizeOf(textIn(entry));
    }
  }

  /** Leaves out a long entry that is removed while it is read. */
  async #decodeRead(raw: RawEntry[]): Promise<LogEntry[]> {
    const texts = await this.#allWhole(
      raw.map(([id]) => id),
      raw.map(textIn),
    );
    const entries: LogEntry[] = [];
    raw.forEach((entry, at) => {
      const json = texts[at] ?? null;
      if (json === null) return;
      if (!json.startsWith('{"id":') || !json.endsWith("}")) throw this.#unreadable(entry[0]);
      entries.push({ at: this.#milestoneOf(entry), json: this.store.names.withCurrentIds(json) });
    });
    return entries;
  }

  async #allWhole(ids: string[], stored: string[]): Promise<(string | null)[]> {
    if (!stored.some(isReference)) return stored;
    const placeAt = (at: number) => ({ type: "stream", key: this.spec.key, entry: ids[at]! }) as const;
    const texts = await this.store.read((redis) => allWhole(redis, stored, placeAt));
    const lost = texts.findIndex(isReference);
    if (lost !== -1) throw this.#unreadable(ids[lost]!, LOST_PIECE);
    // Joining the pieces has held the event loop, and the caller's use of them will too.
    const long = texts.find((json) => json !== null && json.length > LONG);
    if (long) await giveWay(this.store.clock, long.length);
    return texts;
  }

  #milestoneOf([id, [, , , totals = ""]]: RawEntry): Milestone {
    const [, count, bytes, wake = ""] = /^(\d+) (\d+) (\S+)$/.exec(totals) ?? [];
    const [position, lastWake] = [parsePosition(id), parsePosition(wake)];
    if (!position || !lastWake) throw this.#unreadable(id);
    return { ms: position.ms, n: position.n, count: Number(count), bytes: Number(bytes), lastWake };
  }

  #unreadable(id: string, found = "a shape that this version doesn't read"): UnreadableState {
    return new UnreadableState(this.spec, `${found} in entry "${id}"`);
  }
}
