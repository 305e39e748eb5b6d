import { isoTime } from "../contract/clock.js";
import type { Obstacle } from "../contract/obstacle.js";
import type { EndedState } from "../contract/posts.js";
import type { Finding } from "../contract/wording.js";
import type { Waiting } from "./records.js";

/** Words from their acceptance to their end. */
export class Post {
  /** Its neighbours in its channel's lane. */
  ahead?: Post;
  behind?: Post;
  /** A caller is waiting on it. Its lane keeps this. */
  awaited = false;
  /** False until its acceptance is stored. */
  recorded = false;
  /** The answer to the part of its speech that must leave first. */
  after?: Promise<unknown>;
  /** No caller is sure to hear of its end, so a notice will tell. */
  detached = false;
  /** It didn't leave at once. */
  waited: boolean;
  /** The store may hold it as accepted, so a restart would send it. */
  mayGoOn: boolean;
  onWire = false;
  opened?: true;
  ended = false;
  #answer?: Promise<Finding>;
  #resolve?: (answer: Finding | Promise<Finding>) => void;

  constructor(
    readonly id: string,
    public record: Waiting,
    /** It waits for a server that isn't up, and through a quiesce. */
    readonly patient: boolean,
    /** The shelf of the record that it replaces. */
    readonly replaces?: EndedState,
  ) {
    this.waited = this.mayGoOn = record.state === "accepted";
  }

  get hasListeners(): boolean {
    return this.#resolve !== undefined;
  }

  /** What it is next told: its end, or that it is queued. */
  listen(): Promise<Finding> {
    return (this.#answer ??= new Promise((resolve) => (this.#resolve = resolve)));
  }

  tell(answer: Finding | Promise<Finding>): void {
    this.#resolve?.(answer);
    this.#resolve = undefined;
    this.#answer = this.ended ? (this.#answer ?? Promise.resolve(answer)) : undefined;
  }

  queued(obstacle?: Obstacle): Finding {
    const { route, deadlineMs } = this.record;
    const expiresAt = isoTime(deadlineMs);
    return { kind: "post-queued", requestId: this.id, place: route.place, expiresAt, obstacle };
  }
}
