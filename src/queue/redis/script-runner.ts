import { ReplyError, type Redis } from "ioredis";
import { messageOf } from "../../contract/json.js";
import { META_KEY } from "../keys.js";
import type { Replication } from "./replication.js";
import type { ScriptName, Verdict } from "./scripts.js";

const REPLICA_WAIT_MS = 1000;

export type ScriptResult =
  | { kind: "ran"; verdict: Verdict }
  /** It certainly wrote nothing. */
  | { kind: "refused"; reason: string }
  /** It may have run, or may still. */
  | { kind: "lost"; reason: string };

/** Runs our scripts on one connection, and tells a refusal from a lost reply. */
export class ScriptRunner {
  constructor(
    readonly redis: Redis,
    readonly storeId: string,
    private readonly replication: Replication,
  ) {}

  async run(name: ScriptName, keys: string[], args: string[]): Promise<ScriptResult> {
    if (this.redis.status !== "ready") return { kind: "refused", reason: "Redis is unreachable" };
    const { stream } = this.redis;
    let verdict: Verdict;
    try {
      verdict = await this.redis[name](keys.length + 1, [META_KEY].concat(keys, this.storeId, args));
    } catch (error) {
      return error instanceof ReplyError
        ? { kind: "refused", reason: messageOf(error) }
        : { kind: "lost", reason: "the connection to Redis ended before its reply" };
    }
    const { required } = this.replication;
    if (required === 0) return { kind: "ran", verdict };
    const replicas = await this.redis.wait(required, REPLICA_WAIT_MS).catch(() => 0);
    // WAIT speaks only of the writes of its own connection.
    return replicas >= required && this.redis.stream === stream
      ? { kind: "ran", verdict }
      : { kind: "lost", reason: `${replicas} of ${required} Redis replicas confirmed the write` };
  }
}
