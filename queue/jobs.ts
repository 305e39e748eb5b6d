import { hash } from "node:crypto";
import { repeat, type Clock } from "../util/clock.js";
import { messageOf } from "../util/json.js";
import { allInSlices } from "../util/own-turn.js";
import type { Trace } from "../contract/traces.js";
import type { JobQueuePorts, OpenJobQueue } from "./job-queue.js";

const SWEEP_EVERY_MS = 250;
const LOST_AFTER_MS = 500;
const RETRY_FAILED_MS = 1000;
const REOPEN_AFTER_MS = 1000;

/** Rereads the recorded state for `key` and does what is due. It may overlap an earlier run of itself. */
type JobHandler = (key: string) => void | Promise<void>;

export interface Job {
  /** Asks for a run at `atMs` (now by default). An earlier run already asked for replaces it. */
  wake(key: string, atMs?: number): void;
}

export interface Jobs {
  /** A job is only a wake-up: after a restore, wake again for every recorded deadline. */
  define(kind: string, handler: JobHandler): Job;
}

/** One agent's jobs. Nothing runs before `start`, or after `stop`. */
export interface AgentJobs extends Jobs {
  start(): void;
  stop(): void;
}

/** One kind of job of one agent. */
interface Kind {
  name: string;
  handler: JobHandler;
  dueAtMs: Map<string, number>;
  isRunning: boolean;
}

/** All agents' wake-ups, on the process's one BullMQ queue, with a sweep for any that the queue loses. */
export class JobBoard {
  /** The kinds that have a wake-up to come, by name. */
  readonly #due = new Map<string, Kind>();
  #queue?: ReturnType<OpenJobQueue>;
  #reopenAtMs = 0;
  #lastError?: string;
  #stopSweeping?: () => void;

  constructor(
    private readonly openQueue: (ports: Omit<JobQueuePorts, "connect">) => ReturnType<OpenJobQueue>,
    private readonly storeIsUp: () => boolean,
    private readonly clock: Clock,
    private readonly trace: Trace,
  ) {}

  forAgent(agentId: string, trace: Trace): AgentJobs {
    const kinds: Kind[] = [];
    let isRunning = false;
    const define = (name: string, handler: JobHandler): Job => {
      const wake = (key: string, atMs = this.clock.nowMs()) => this.#wake(kind, key, Math.ceil(atMs));
      const run = async (key: string) => {
        try {
          await handler(key);
        } catch (error) {
          trace({ type: "job:failed", kind: name, error: messageOf(error) });
          wake(key, this.clock.nowMs() + RETRY_FAILED_MS);
        }
      };
      const kind: Kind = { name: `${name} ${agentId}`, handler: run, dueAtMs: new Map(), isRunning };
      kinds.push(kind);
      return { wake };
    };
    const setRunning = (running: boolean) => {
      isRunning = running;
      if (running) this.#start();
      for (const kind of kinds) {
        kind.isRunning = running;
        if (!running) this.#forget(kind);
      }
      if (running) this.#addAll(kinds);
    };
    return { define, start: () => setRunning(true), stop: () => setRunning(false) };
  }

  close(): void {
    this.#stopSweeping?.();
    this.#queue?.close();
  }

  #start(): void {
    if (this.#stopSweeping) return;
    this.#stopSweeping = repeat(this.clock, SWEEP_EVERY_MS, () => this.#sweep());
    this.#open();
  }

  #open(): void {
    this.#queue = this.openQueue({
      run: (name, key) => this.#run(this.#due.get(name), key),
      failed: (error) => {
        const reason = messageOf(error);
        if (reason !== this.#lastError) this.trace({ type: "job:queue-error", error: reason });
        this.#lastError = reason;
        this.#queue = undefined;
        this.#reopenAtMs = this.clock.monotonicMs() + REOPEN_AFTER_MS;
      },
    });
    this.#addAll([...this.#due.values()]);
  }

  #wake(kind: Kind, key: string, atMs: number): void {
    if ((kind.dueAtMs.get(key) ?? Infinity) <= atMs) return;
    kind.dueAtMs.set(key, atMs);
    if (kind.isRunning) this.#add(kind, key, atMs);
  }

  #addAll(kinds: Kind[]): void {
    const wakeUps = kinds.flatMap((kind) => [...kind.dueAtMs].map(([key, atMs]) => ({ kind, key, atMs })));
    void allInSlices(this.clock, wakeUps, ({ kind, key, atMs }) => {
      if (kind.isRunning && kind.dueAtMs.get(key) === atMs) this.#add(kind, key, atMs);
    });
  }

  #add(kind: Kind, key: string, atMs: number): void {
    this.#due.set(kind.name, kind);
    // The same deadline gets the same id, so opening the queue again doesn't pile up delayed jobs.
    const jobId = `${atMs}-${hash("sha1", `${kind.name}\n${key}`)}`;
    this.#queue?.add(kind.name, key, { jobId, delay: Math.max(0, atMs - this.clock.nowMs()) });
  }

  #forget(kind: Kind): void {
    if (this.#due.get(kind.name) === kind) this.#due.delete(kind.name);
  }

  async #sweep(): Promise<void> {
    if (!this.#queue && this.clock.monotonicMs() >= this.#reopenAtMs && this.storeIsUp()) this.#open();
    const lostBeforeMs = this.clock.nowMs() - (this.#queue ? LOST_AFTER_MS : 0);
    const lost: [Kind, string][] = [];
    for (const kind of this.#due.values()) {
      for (const [key, atMs] of kind.dueAtMs) if (atMs < lostBeforeMs) lost.push([kind, key]);
    }
    await allInSlices(this.clock, lost, ([kind, key]) => this.#run(kind, key));
  }

  /** The queue doesn't wait for the handler, so one agent's slow jobs hold up nobody else's. */
  #run(kind: Kind | undefined, key: string): void {
    if (!kind?.isRunning || (kind.dueAtMs.get(key) ?? Infinity) > this.clock.nowMs()) return;
    kind.dueAtMs.delete(key);
    if (kind.dueAtMs.size === 0) this.#forget(kind);
    void kind.handler(key);
  }
}
