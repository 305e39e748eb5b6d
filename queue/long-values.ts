import { hash } from "node:crypto";
import { sliceOf } from "../util/long-text.js";
import { Change, type Command, type HeldServer } from "./change.js";
import type { LookupStore } from "./lookups.js";
import {
  parsePieceName,
  pieceName,
  PIECES_STATE,
  piecesKeyFor,
  referenceIn,
  referenceText,
  textAt,
  type Place,
} from "./pieces.js";

/** A change can be heavy with many values that each fit a piece. Then shorter ones are moved out of it too. In pieces. */
const HEAVY = { weight: 4, longestValue: 1 / 8 };
/** A sweep reads once for each long value, so the more there are, the longer the next one waits. */
const SWEEP_AFTER_MS = { least: 1000, perValue: 10 };
const SWEPT_AT_ONCE = 100;

/** Which argument of these commands is the value. The first names its entry. */
const VALUE_AT: Partial<Record<string, number>> = { HSET: 1, XADD: 2 };

/** Whose pieces an agent looks after. */
export interface Owners {
  agentKeyPrefix: string;
  servers: ReadonlyMap<string, HeldServer>;
}

/**
 * Writes one agent's long values in pieces, and deletes the pieces that nothing refers to. Each piece is a change of
 * its own, just ahead of the one that writes the reference. What lands is always a prefix of an agent's changes, so
 * a reference never lands without all its pieces.
 */
export class LongValues {
  #written = 0;
  #storedCount = 0;
  /** The keys that are known to have had long values. Most agents have none. */
  #keys?: Set<string>;
  /** The ids of those whose change isn't over. */
  #underWay?: Set<string>;
  #cancelSweep?: () => void;
  #isStopped = false;

  constructor(
    private readonly store: LookupStore & { needsRoom: boolean },
    private readonly leaseToken: string,
    private readonly owners: Owners,
  ) {}

  /** Call once its transition has ended. */
  cutUp(change: Change): void {
    if (this.#mayLeavePieces(change)) change.afterCommit(() => this.#sweepSoon());
    const { pieceChars } = this.store.thresholds;
    if (change.weight <= pieceChars) return;
    const longestChars = pieceChars * (change.weight > HEAVY.weight * pieceChars ? HEAVY.longestValue : 1);
    for (const command of change.commands) {
      const at = VALUE_AT[command.name];
      if (at && command.args[at]!.length > longestChars) this.#moveOut(change, command, at);
    }
  }

  /** Throws StoreUnavailable. */
  async prune(): Promise<void> {
    let count = await this.#sweep(this.owners.agentKeyPrefix);
    for (const server of this.owners.servers.values()) count += await this.#sweep(server.keyPrefix, server);
    this.#storedCount = count;
  }

  stop(): void {
    this.#isStopped = true;
    this.#cancelSweep?.();
  }

  #mayLeavePieces({ freesSpace, commands }: Change): boolean {
    // A new holder doesn't know the keys until its first sweep, which a full Redis can't wait for.
    if (freesSpace && this.store.needsRoom) return true;
    const keys = this.#keys;
    return keys !== undefined && commands.some(({ key, name }) => name !== "XADD" && keys.has(key));
  }

  #moveOut(change: Change, { type, key, args }: Command, at: number): void {
    const { pieceChars } = this.store.thresholds;
    const text = args[at]!;
    const place = { type, key, entry: args[0] } as Place;
    const id = hash("sha256", `${this.leaseToken} ${++this.#written}`, "base64url").slice(0, 22);
    const count = Math.ceil(text.length / pieceChars);
    for (let index = 0; index < count; index++) {
      const piece = new Change(change.ifCommitFails);
      piece.commands.push({
        type: "hash",
        name: "HSET",
        key: piecesKeyFor(key),
        // The first slice of a text can copy all of it, which is better not done in the turn that made it.
        get args() {
          return [pieceName(id, index, place), sliceOf(text, index, pieceChars)];
        },
      });
      piece.weight = Math.min(pieceChars, text.length - index * pieceChars);
      change.addPiece(piece);
    }
    args[at] = referenceText({ id, count, chars: text.length });
    (this.#keys ??= new Set()).add(key);
    (this.#underWay ??= new Set()).add(id);
    change.writes.push({
      seal() {},
      end: (committed) => {
        this.#underWay?.delete(id);
        if (!committed) this.#sweepSoon();
      },
    });
  }

  #sweepSoon(): void {
    if (this.#isStopped) return;
    const { least, perValue } = SWEEP_AFTER_MS;
    this.#cancelSweep ??= this.store.clock.after(least + perValue * this.#storedCount, () => {
      this.#cancelSweep = undefined;
      this.prune().catch(() => this.#sweepSoon());
    });
  }

  /** Gives how many long values the owner had. */
  async #sweep(keyPrefix: string, server?: HeldServer): Promise<number> {
    const { store } = this;
    const key = keyPrefix + PIECES_STATE;
    const names = await store.read((redis) => redis.hkeys(key));
    const byId = Map.groupBy(names, (name) => name.slice(0, name.indexOf(" ")));
    // The others' changes are over, so if nothing refers to one from here on, nothing ever will.
    const settled = [...byId].flatMap(([id, names]) => (this.#underWay?.has(id) ? [] : [names]));
    while (settled.length > 0) {
      const looks = settled.splice(0, SWEPT_AT_ONCE).map(async (names) => {
        const { id, place } = parsePieceName(names[0]!);
        if (referenceIn(await store.read((redis) => textAt(redis, place)))?.id !== id) return names;
        (this.#keys ??= new Set()).add(place.key);
        return [];
      });
      const unused = (await Promise.all(looks)).flat();
      if (unused.length === 0) continue;
      await store.change("retry", (change) => {
        change.freesSpace = true;
        if (server) change.servers = new Set([server]);
        for (const name of unused) change.command("hash", "HDEL", key, name);
      });
    }
    return byId.size;
  }
}
