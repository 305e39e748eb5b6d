import { within, type Clock } from "../util/clock.js";
import type { Change, Command } from "./change.js";
import type { Heartbeat } from "./heartbeat.js";
import { COMMITS_KEY, OWNERS_KEY } from "./keys.js";
import type { Lease } from "./ownership.js";
import type { ScriptResult, ScriptRunner } from "./redis/script-runner.js";

/** About 5 ms of Redis, which serves nobody else meanwhile. A post can wait for six commits, its own two among them. */
export const FULL_COMMIT_WEIGHT = 500_000;
/** While Redis syncs one commit, the next is on its way. */
const MOST_IN_FLIGHT = 2;
const LATER_MS = 100;
const HEARTBEAT_WAIT_MS = 500;

export type PartResult =
  /** `landed`: the number of the agent's last commit that was applied, this one included. */
  | { kind: "ran"; landed: number }
  | { kind: "refused" | "lost"; reason: string }
  /** Memory no longer matches the store, so this process must let the agent go. */
  | { kind: "deposed"; reason: string };

/** One agent's share of a commit. It is applied or refused as a whole, whatever becomes of the others. */
export interface Part {
  lease: Lease;
  /** It is applied only straight after this commit of the agent's. A read-back asks which was the last. */
  after: number | "read-back";
  changes: Change[];
  weight: number;
  end(result: PartResult): void;
}

export interface PartSource {
  /** Whether its next part should go to a Redis that is full. */
  readonly evenIfFull: boolean;
  takePart(commit: number): Part | undefined;
}

/** Gathers all agents' changes into shared commits, so that they share each sync to disk. Agents take turns. */
export class Committer {
  readonly #ready = new Set<PartSource>();
  readonly #later = new Set<PartSource>();
  #count = 0;
  #inFlight = 0;
  #lastCommit?: Promise<void>;
  #scheduled = false;

  constructor(
    private readonly runner: ScriptRunner,
    private readonly heartbeat: Heartbeat,
    private readonly clock: Clock,
  ) {}

  soon(source: PartSource): void {
    this.#ready.add(source);
    this.#schedule();
  }

  /** For a retry, and for changes that can wait. */
  later(source: PartSource): void {
    if (this.#later.size === 0) {
      this.clock.after(LATER_MS, () => {
        for (const waiting of this.#later) this.soon(waiting);
        this.#later.clear();
      });
    }
    this.#later.add(source);
  }

  #schedule(): void {
    if (this.#scheduled || this.#ready.size === 0 || this.#inFlight >= MOST_IN_FLIGHT) return;
    this.#scheduled = true;
    this.clock.soon(() => {
      this.#sendNext();
      this.#scheduled = false;
      this.#schedule();
    });
  }

  #sendNext(): void {
    const sources = [...this.#ready];
    const evenIfFull = sources[0]?.evenIfFull ?? false;
    const commit = ++this.#count;
    const parts: Part[] = [];
    let weight = 0;
    for (const source of sources) {
      if (weight >= FULL_COMMIT_WEIGHT) break;
      if (source.evenIfFull !== evenIfFull) continue;
      this.#ready.delete(source);
      const part = source.takePart(commit);
      if (part) parts.push(part);
      weight += part?.weight ?? 0;
    }
    if (parts.length > 0) this.#lastCommit = this.#send(commit, parts, evenIfFull, this.#lastCommit);
  }

  async #send(commit: number, parts: Part[], evenIfFull: boolean, previous?: Promise<void>): Promise<void> {
    const keys = [OWNERS_KEY, COMMITS_KEY];
    this.#inFlight++;
    const encoded = parts.map((part) => encodePart(part, keys));
    const script = evenIfFull ? "commitEvenIfFull" : "commit";
    const result = await this.runner.run(script, keys, [`${commit}`, ...encoded]);
    await previous;
    // The store is back. Whoever waits for this commit will want to act, which takes a renewed lease.
    if (result.kind === "ran" && !this.heartbeat.sound)
      await within(this.clock, HEARTBEAT_WAIT_MS, this.heartbeat.beat());
    this.#inFlight--;
    parts.forEach((part, index) => part.end(resultOfPart(result, index)));
    this.#schedule();
  }
}

function resultOfPart(result: ScriptResult, index: number): PartResult {
  if (result.kind !== "ran") return result;
  const [word, detail] = result.reply[index + 1] as [word: string, detail: string | number];
  switch (word) {
    case "landed":
      return { kind: "ran", landed: Number(detail) };
    case "wrong-type":
      return { kind: "refused", reason: `${detail} has the wrong type` };
    case "half-applied":
      return { kind: "lost", reason: `Redis failed at ${detail}` };
    case "malformed":
      return { kind: "deposed", reason: "a write held a NUL character" };
    case "out-of-order":
      return { kind: "deposed", reason: "the store has lost commits" };
    default:
      return { kind: "deposed", reason: "the lease was ended, or another process holds it" };
  }
}

const VARIADIC = new Set(["HSET", "HDEL", "ZADD", "ZREM"]);
// Lua's unpack takes about 8,000 values.
const MOST_MERGED_ARGS = 2000;

/**
 * A part as the commit script reads it, with neighbouring writes to one key made one command. It adds its keys
 * to `keys`. The words go as one argument, since ioredis spends more on each than the script does on splitting them.
 */
function encodePart({ lease, after, changes }: Part, keys: string[]): string {
  const leases = new Set([lease]);
  const byKey = new Map<string, Command[]>();
  for (const change of changes) {
    if (change.servers) for (const server of change.servers) leases.add(server.lease);
    for (const command of change.commands) byKey.getOrInsert(command.key, []).push(command);
  }
  const words: (string | number)[] = [0, after, leases.size];
  for (const { field, token } of leases) words.push(field, token);
  words.push(byKey.size);
  // Lua counts from 1, and the meta key comes first.
  let keyIndex = keys.length + 2;
  for (const [key, commands] of byKey) words.push(keys.push(key) + 1, commands[0]?.type ?? "");
  for (const commands of byKey.values()) {
    let open = { name: "", countAt: 0, count: 0 };
    for (const { name, args } of lastForEachField(commands)) {
      if (name !== open.name || open.count >= MOST_MERGED_ARGS || !VARIADIC.has(name)) {
        open = { name, countAt: words.push(name, keyIndex, 0) - 1, count: 0 };
      }
      for (const arg of args) words.push(arg);
      words[open.countAt] = open.count += args.length;
    }
    keyIndex++;
  }
  words[0] = words.push("") - 1;
  return words.join("\0");
}

/** A hash is written a field at a time, so only the last command for each field matters. */
function lastForEachField(commands: Command[]): Iterable<Command> {
  if (commands.length === 1 || commands[0]?.type !== "hash") return commands;
  const byField = new Map<string | undefined, Command>();
  for (const command of commands) byField.set(command.args[0], command);
  return byField.values();
}
