import { join } from "node:path";
import { messageOf } from "../../util/json.js";
import type { Random } from "../../util/random.js";
import type { DataFiles, OpenFile } from "../data-files.js";
import { readRemembered } from "../identity.js";
import { UnreadableState } from "../restore.js";

// One width, so that a record is replaced by a single write that is too short to be torn.
const RECORD_CHARS = 128;
const RECORD = /^(\S+) (\w+) (\d+) (\d+) (\d+)$/;

/** How far a store has come. */
export type Counts = [
  /** When it was last restored or found to have gone back. The other two start again from 0 then. */
  epochMs: number,
  /** Writes by all processes. */
  writes: number,
  /** Writes by this data folder's processes, which no other replica can make up for. */
  ownWrites: number,
];

/** The furthest that the store has been seen to come, kept in the data folder. A store that is behind it lost writes. */
export class StoreProgress {
  /** Why the file couldn't be written, the last time. */
  problem?: string;
  readonly #file: OpenFile;
  readonly #writer: string;
  #counts: Counts;
  #unsynced = false;
  #closed = false;
  #syncing?: Promise<void>;

  constructor(
    dataDir: string,
    private readonly storeId: string,
    files: DataFiles,
    random: Random,
  ) {
    const spec = {
      name: "remembered progress of the store",
      key: join(dataDir, "store-progress"),
      loses: "the check for a store that has gone back",
    };
    const text = readRemembered(spec, files) ?? "";
    const [, id, writer = "", epochMs, writes, ownWrites] = RECORD.exec(text) ?? [];
    if (text !== "" && !id) throw new UnreadableState(spec, "text that isn't a record of progress");
    this.#file = files.open(spec.key);
    this.#writer = id === storeId ? writer : random.bytes(6).toString("hex");
    this.#counts = id === storeId ? [Number(epochMs), Number(writes), Number(ownWrites)] : [0, 0, 0];
  }

  /** As the scripts read it. */
  get expected(): string {
    return `${this.storeId} ${this.#writer} ${this.#counts.join(" ")}`;
  }

  /** Call before acting on the write: the file then has it even if this process is killed. */
  saw([epochMs, writes, ownWrites]: Counts): void {
    const [knownEpochMs, knownWrites, knownOwn] = this.#counts;
    if (epochMs > knownEpochMs) this.#counts = [epochMs, writes, ownWrites];
    else if (epochMs === knownEpochMs && writes > knownWrites)
      this.#counts = [epochMs, writes, Math.max(ownWrites, knownOwn)];
    else return;
    if (this.#closed) return;
    try {
      this.#file.overwrite(this.expected.padEnd(RECORD_CHARS));
      this.#unsynced = true;
      this.problem = undefined;
    } catch (error) {
      this.problem = messageOf(error);
    }
  }

  /** Against a power cut. No write waits for it. */
  syncSoon(): void {
    if (!this.#unsynced || this.#syncing || this.#closed) return;
    this.#unsynced = false;
    this.#syncing = this.#file
      .sync()
      .catch((error: unknown) => void (this.problem = messageOf(error)))
      .finally(() => (this.#syncing = undefined));
  }

  async close(): Promise<void> {
    if (this.#closed) return;
    this.#closed = true;
    await this.#syncing;
    this.#file.close();
  }
}
