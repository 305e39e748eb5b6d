import type { Trace } from "../contract/traces.js";
import type { Backlog } from "./backlog.js";
import type { Change, ChangeResult, ChangeStatus } from "./change.js";
import {
  FULL_COMMIT_WEIGHT,
  type Committer,
  type Part,
  type PartResult,
  type PartSource,
} from "./committer.js";
import type { Lease } from "./ownership.js";
import { meansFull } from "./redis/script-runner.js";

interface Entry {
  change: Change;
  /** Calls after the first are ignored. */
  tell: (status: ChangeStatus) => void;
  /** Its caller was told that it is unconfirmed. */
  inDoubt: boolean;
}

interface Sent {
  commit: number;
  entries: Entry[];
}

interface JournalListener {
  recovered(): void;
  deposed(reason: string): void;
}

/**
 * `freeing`: Redis is full, so the changes that free space go next, alone.
 * `in-doubt`, then `reading-back`: a reply was lost, and nothing is sent until the store has said what landed.
 */
type State = "writing" | "freeing" | "in-doubt" | "reading-back" | "ended";

const MANY_PIECES = 32;

const freesSpace = ({ change }: Entry) => change.freesSpace;

/** One agent's changes, in order. Each commit names the one before it, so what lands is always a prefix. */
export class Journal implements PartSource {
  /** Why the last commit failed. It stays set until a commit lands and no unconfirmed change is still waiting. */
  failure?: string;
  #state: State = "writing";
  #waiting: Entry[] = [];
  #inFlight: Sent[] = [];
  #lastLanded = 0;

  constructor(
    private readonly lease: Lease,
    private readonly committer: Committer,
    readonly backlog: Backlog,
    private readonly trace: Trace,
    private readonly listener: JournalListener,
  ) {}

  /** The changes that aren't committed yet. */
  get uncommitted(): Change[] {
    return [...this.#inFlight.flatMap(({ entries }) => entries), ...this.#waiting].map(
      ({ change }) => change,
    );
  }

  get evenIfFull(): boolean {
    return this.#state !== "writing" || this.#waiting[0]?.change.followsPiece === true;
  }

  /** `blocked`: it is to be refused, unless it is a `retry` change. */
  write<T>(change: Change, value: T, blocked: boolean): Promise<ChangeResult<T>> {
    return new Promise((resolve) => {
      const entry: Entry = { change, tell: (status) => resolve({ status, value }), inDoubt: false };
      const inDoubt = this.#state === "in-doubt" || this.#state === "reading-back";
      const refusable = blocked || inDoubt || (this.backlog.isFull && !change.freesSpace);
      this.backlog.add(change.weight);
      if (this.#state === "ended" || (refusable && !change.retried)) return this.#finish(entry, false);
      change.takeAlong();
      if (change.pieces) for (const piece of change.pieces) this.#addPiece(piece);
      this.#waiting.push(entry);
      // Making a very long value has held the event loop, and cutting it will too.
      if (change.canWait || (change.pieces?.length ?? 0) > MANY_PIECES) this.committer.later(this);
      else this.committer.soon(this);
    });
  }

  /** Refuses whatever hasn't left, and everything after. What is in flight may still land. */
  end(): void {
    this.#state = "ended";
    this.failure = "ended";
    const inFlight = this.#takeInFlight();
    for (const { tell } of inFlight) tell("unconfirmed");
    for (const entry of inFlight.concat(this.#waiting.splice(0))) this.#finish(entry, false);
  }

  takePart(commit: number): Part | undefined {
    const { lease } = this;
    if (this.#state === "in-doubt") {
      this.#state = "reading-back";
      return { lease, after: "read-back", changes: [], weight: 0, end: (result) => this.#readBack(result) };
    }
    // After a failure one commit at a time tries again, even an empty one.
    const isDue = this.failure === undefined ? this.#waiting.length > 0 : this.#inFlight.length === 0;
    if (!isDue || this.#state === "reading-back" || this.#state === "ended") return undefined;
    const after = this.#inFlight.at(-1)?.commit ?? this.#lastLanded;
    const sent = { commit, entries: this.#takeEntries() };
    this.#inFlight.push(sent);
    if (this.#waiting.length > 0) this.committer.soon(this);
    const changes = sent.entries.map(({ change }) => change);
    const weight = changes.reduce((sum, change) => sum + change.weight, 0);
    // The failure of an earlier commit has settled those behind it.
    const end = (result: PartResult) => this.#inFlight[0] === sent && this.#answered(result);
    return { lease, after, changes, weight, end };
  }

  #addPiece(change: Change): void {
    this.backlog.add(change.weight);
    this.#waiting.push({ change, tell() {}, inDoubt: false });
  }

  #takeEntries(): Entry[] {
    if (this.#state === "freeing") {
      const freeing = this.#waiting.filter(freesSpace);
      this.#waiting = this.#waiting.filter((entry) => !freesSpace(entry));
      return freeing;
    }
    // A full Redis takes the rest of a change that it has begun, and nothing may slip in with that.
    const { evenIfFull } = this;
    let weight = 0;
    const end = this.#waiting.findIndex(({ change }) => {
      if (weight >= FULL_COMMIT_WEIGHT || (evenIfFull && !change.followsPiece)) return true;
      weight += change.weight;
      return false;
    });
    return this.#waiting.splice(0, end === -1 ? Infinity : end);
  }

  #answered(result: PartResult): void {
    const state = this.#state;
    if (state === "in-doubt" || state === "reading-back") return;
    this.#state = "writing";
    if (result.kind === "ran") return this.#landedThrough(result.landed, state === "writing");
    if (result.kind === "lost") return this.#doubt(result.reason);
    const full = state === "writing" && meansFull(result.reason);
    if (result.kind === "refused") this.#failed(result.reason);
    else this.failure = result.reason;
    // Those behind it may have built on it, so they share its fate.
    this.#holdOrRefuse(this.#takeInFlight().concat(this.#waiting.splice(0)), full);
    if (result.kind === "deposed") return this.listener.deposed(result.reason);
    if (full && this.#waiting.some(freesSpace)) {
      this.#state = "freeing";
      this.committer.soon(this);
    } else this.committer.later(this);
  }

  /** Tells callers at once that the reply was lost, then asks the store until it says what happened. */
  #doubt(reason: string): void {
    this.#state = "in-doubt";
    this.#failed(reason);
    for (const { entries } of this.#inFlight) entries.forEach(tellUnconfirmed);
    this.#holdOrRefuse(this.#waiting.splice(0), false);
    this.committer.soon(this);
  }

  #readBack(result: PartResult): void {
    if (this.#state === "ended") return;
    if (result.kind === "deposed") return this.listener.deposed(result.reason);
    if (result.kind !== "ran") {
      this.#state = "in-doubt";
      return this.committer.later(this);
    }
    if (result.landed < this.#lastLanded) return this.listener.deposed("the store has lost commits");
    this.trace({ type: "store:read-back", landed: result.landed > this.#lastLanded });
    const missed = this.#inFlight.filter(({ commit }) => commit > result.landed);
    this.#inFlight.length -= missed.length;
    this.#holdOrRefuse(
      missed.flatMap(({ entries }) => entries),
      false,
    );
    this.#state = "writing";
    this.#landedThrough(result.landed, true);
  }

  #landedThrough(landed: number, provesRecovery: boolean): void {
    const { failure } = this;
    const recovered =
      failure !== undefined && provesRecovery && !this.#waiting.some(({ inDoubt }) => inDoubt);
    if (recovered) this.failure = undefined;
    this.#lastLanded = landed;
    for (let [sent] = this.#inFlight; sent && sent.commit <= landed; [sent] = this.#inFlight) {
      this.#inFlight.shift();
      for (const entry of sent.entries) this.#finish(entry, true);
    }
    if (failure !== undefined) this.committer.soon(this);
    if (recovered) this.listener.recovered();
  }

  #takeInFlight(): Entry[] {
    return this.#inFlight.splice(0).flatMap(({ entries }) => entries);
  }

  /** Requeues the changes that are retried, and refuses the rest. On a `full` Redis, those that free space are retried. */
  #holdOrRefuse(entries: Entry[], full: boolean): void {
    const isHeld = ({ change }: Entry) => change.retried || (full && change.freesSpace);
    this.#waiting = entries.filter(isHeld).concat(this.#waiting);
    for (const entry of entries) {
      if (!isHeld(entry)) this.#finish(entry, false);
      else if (!(full && freesSpace(entry))) tellUnconfirmed(entry);
    }
  }

  #finish({ change, tell }: Entry, committed: boolean): void {
    this.backlog.remove(change.weight);
    change.end(committed);
    if (committed) tell("stored");
    else tell(change.retried ? "unconfirmed" : "refused");
  }

  #failed(reason: string): void {
    if (reason !== this.failure) this.trace({ type: "store:write-failed", reason });
    this.failure = reason;
  }
}

/** Whoever made a `retry` change waits for its end instead. */
function tellUnconfirmed(entry: Entry): void {
  if (entry.change.ifCommitFails === "retry") return;
  entry.inDoubt = true;
  entry.tell("unconfirmed");
}
