import type { Lease } from "./ownership.js";

export type KeyType = "hash" | "zset" | "stream" | "list";

export interface Command {
  type: KeyType;
  name: string;
  key: string;
  args: string[];
}

/** What a command costs to encode and run, in characters of an argument. */
const COMMAND_WEIGHT = 1000;

/** An agent's hold on a server's state. */
export interface HeldServer {
  lease: Lease;
  keyPrefix: string;
  /** `leaving`: the agent no longer runs it, but is making its last writes. `released`: it takes no more. */
  state: "held" | "leaving" | "released";
}

export type IfCommitFails = "refuse" | "retry";

/**
 * `refused`: certainly not written. `unconfirmed`: it may be stored, now or later. Until that is known, the
 * agent may not act. A `retry` change is `stored`, or `unconfirmed` because this process lost the agent.
 */
export type ChangeStatus = "stored" | "refused" | "unconfirmed";

export interface ChangeResult<T = unknown> {
  status: ChangeStatus;
  /** What the transition returned, whatever the status. */
  value: T;
}

/** One write to a table, cell, archive or seen-set, which its overlay holds until the change is over. */
export interface PendingWrite {
  /** Adds its Redis command, once the transition has ended. */
  seal(): void;
  end(committed: boolean): void;
}

/** The writes of one transition, which are committed together or not at all. See `AgentStore.change`. */
export class Change {
  /** It deletes, or lets something be deleted. A full Redis takes it, ahead of the changes that have to wait. */
  freesSpace = false;
  /** Nobody waits for it, as with a count. It starts no commit for a moment, and none at all if it is empty. */
  canWait = false;

  // The rest, apart from `afterCommit`, is for this folder alone.
  commands: Command[] = [];
  /** Those whose state it writes. */
  servers?: Set<HeldServer>;
  readonly writes: PendingWrite[] = [];
  /** The changes that go just ahead of it, with the pieces of its long values. */
  pieces?: Change[];
  /** A Redis that has taken a change's first piece takes the rest though it is full, or they would fill it for good. */
  followsPiece = false;
  /** Roughly how much memory it holds, and how much work it is to commit. */
  weight = 0;
  /** Whether a failed commit is tried again. */
  retried: boolean;
  isOver = false;
  /** The uncommitted changes whose records it read or replaced. */
  #builtOn?: Set<Change>;
  #effects?: (() => void)[];

  constructor(readonly ifCommitFails: IfCommitFails) {
    this.retried = ifCommitFails === "retry";
  }

  /** Runs once the change is committed and shows, before whoever awaits it resumes. It may start other changes. */
  afterCommit(effect: () => void): void {
    (this.#effects ??= []).push(effect);
  }

  /** A command that can't fail on a key of this type, with at most a few thousand arguments, free of NULs as JSON is. */
  command(type: KeyType, name: string, key: string, ...args: string[]): void {
    this.commands.push({ type, name, key, args });
    this.weight += COMMAND_WEIGHT;
    for (const arg of args) this.weight += arg.length;
  }

  get isEmpty(): boolean {
    return this.commands.length === 0 && this.writes.length === 0 && !this.#effects;
  }

  /** Leaves out the writes to servers that the agent has released. True if there were any. */
  dropReleasedServers(): boolean {
    let dropped = false;
    for (const server of this.servers ?? []) {
      if (server.state !== "released") continue;
      this.commands = this.commands.filter(({ key }) => !key.startsWith(server.keyPrefix));
      this.servers?.delete(server);
      dropped = true;
    }
    return dropped;
  }

  /** `piece` takes over that much of its weight. */
  addPiece(piece: Change): void {
    piece.servers = this.servers;
    piece.followsPiece = this.followsPiece;
    this.followsPiece = true;
    this.weight -= piece.weight;
    (this.pieces ??= []).push(piece);
    this.buildOn(piece);
  }

  buildOn(earlier: Change): void {
    if (earlier !== this) (this.#builtOn ??= new Set()).add(earlier);
  }

  /** Passes `retried` and `freesSpace` on to the changes that it built on, since it can't be committed without them. */
  takeAlong(): void {
    const { retried, freesSpace } = this;
    if (!this.#builtOn || !(retried || freesSpace)) return;
    const toVisit = [...this.#builtOn];
    for (const earlier of toVisit) {
      if ((earlier.retried || !retried) && (earlier.freesSpace || !freesSpace)) continue;
      earlier.retried ||= retried;
      earlier.freesSpace ||= freesSpace;
      for (const next of earlier.#builtOn ?? []) toVisit.push(next);
    }
  }

  end(committed: boolean): void {
    this.isOver = true;
    this.#builtOn = this.pieces = undefined;
    for (const write of this.writes) write.end(committed);
    if (committed && this.#effects) for (const effect of this.#effects) effect();
  }
}
