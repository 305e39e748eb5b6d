import { ReplyError, type Redis } from "ioredis";
import { messageOf } from "../../util/json.js";
import { META_KEY } from "../keys.js";
import type { StoreProgress } from "./progress.js";
import type { Replication } from "./replication.js";
import type { ScriptName, ScriptReply } from "./scripts.js";

const REPLICA_WAIT_MS = 1000;

export type ScriptResult =
  | { kind: "ran"; reply: ScriptReply[0] }
  /** It certainly wrote nothing. */
  | { kind: "refused"; reason: string }
  /** It may have run, or may still. */
  | { kind: "lost"; reason: string };

export const SWAPPED = "the store was emptied or swapped";
export const LOST_WRITES = "the store has lost writes";

/** Whether a refusal's reason is that Redis has reached `maxmemory`. */
export const meansFull = (reason: string | undefined): boolean => reason?.startsWith("OOM") ?? false;

/** Runs our scripts on one connection, and tells a refusal from a lost reply. */
export class ScriptRunner {
  constructor(
    readonly redis: Redis,
    readonly storeId: string,
    private readonly replication: Replication,
    private readonly progress: StoreProgress,
  ) {}

  get masterUptimeMs(): number {
    return this.replication.masterUptimeMs;
  }

  async run(name: ScriptName, keys: string[], args: string[]): Promise<ScriptResult> {
    if (this.redis.status !== "ready") return { kind: "refused", reason: "Redis is unreachable" };
    const { unfitBecause } = this.replication;
    if (unfitBecause) return { kind: "refused", reason: unfitBecause };
    const { stream } = this.redis;
    let answer: ScriptReply;
    try {
      answer = await this.redis[name](keys.length + 1, [META_KEY, ...keys, this.progress.expected, ...args]);
    } catch (error) {
      return error instanceof ReplyError
        ? { kind: "refused", reason: messageOf(error) }
        : { kind: "lost", reason: "the connection to Redis ended before its reply" };
    }
    const { required } = this.replication;
    if (required > 0) {
      const replicas = await this.redis.wait(required, REPLICA_WAIT_MS).catch(() => 0);
      // WAIT speaks only of the writes of its own connection.
      if (replicas < required || this.redis.stream !== stream)
        return { kind: "lost", reason: `${replicas} of ${required} Redis replicas confirmed the write` };
    }
    const [reply, counts] = answer;
    if (!counts) return { kind: "refused", reason: reply[0] === "swapped" ? SWAPPED : LOST_WRITES };
    this.progress.saw(counts);
    return { kind: "ran", reply };
  }
}
