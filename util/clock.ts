import { existsSync, readFileSync } from "node:fs";
import { uptime } from "node:os";
import { SteadyTime, type MachineClocks } from "./steady-time.js";

/** Time as a port, so that tests can drive it. */
export interface Clock {
  /** The date, for what is stored or shown. It never goes back, and follows only a jump that has lasted. */
  nowMs(): number;
  /** The date to compare with other machines'. It differs from `nowMs` after the clock was put back for good. */
  calendarMs(): number;
  /** The latest that it may be, for a deadline set at `sinceMs`: a jump ahead since then may be real time. */
  latestMs(sinceMs: number): number;
  /** What `nowMs` gave at least `ms` of real time ago. Use it to decide what is old enough to drop. */
  agoMs(ms: number): number;
  /** Never jumps, for durations and leases. */
  monotonicMs(): number;
  /** Calls back once after `ms`. Returns the way to cancel. */
  after(ms: number, callback: () => void): () => void;
  /** Calls back in the next turn of the event loop, after what has been read meanwhile. */
  soon(callback: () => void): void;
  /** For the store, which carries the time from one process to the next. */
  readonly time: Pick<SteadyTime, "record" | "resume" | "jumpMs">;
}

// Node fires a longer timer at once.
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

const BOOT_ID_FILE = "/proc/sys/kernel/random/boot_id";
const bootId = existsSync(BOOT_ID_FILE) ? readFileSync(BOOT_ID_FILE, "utf8").trim() : undefined;

export function clockOn(machine: MachineClocks & Pick<Clock, "after" | "soon">): Clock {
  const time = new SteadyTime(machine);
  return {
    time,
    nowMs: () => time.nowMs(),
    calendarMs: () => time.calendarMs(),
    latestMs: (sinceMs) => time.latestMs(sinceMs),
    agoMs: (ms) => time.agoMs(ms),
    monotonicMs: () => machine.monotonicMs(),
    after: (ms, callback) => machine.after(ms, callback),
    soon: (callback) => machine.soon(callback),
  };
}

export const systemClock = clockOn({
  wallMs: () => Date.now(),
  monotonicMs: () => performance.now(),
  uptimeMs: () => uptime() * 1000,
  bootId: () => bootId,
  after(ms, callback) {
    const timer = setTimeout(callback, Math.min(ms, LONGEST_TIMER_MS));
    return () => clearTimeout(timer);
  },
  soon: (callback) => setImmediate(callback),
});

export function sleep(clock: Clock, ms: number): Promise<void> {
  return new Promise((resolve) => clock.after(ms, resolve));
}

export function nextTurn(clock: Clock): Promise<void> {
  return new Promise((resolve) => clock.soon(resolve));
}

/** What `work` gives, or undefined once `ms` have passed. The work itself goes on. */
export function within<T>(clock: Clock, ms: number, work: Promise<T>): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const cancel = clock.after(ms, () => resolve(undefined));
    void work.then(resolve, reject).then(cancel);
  });
}

/** Runs `work` again `ms` after each run has ended. Returns the way to stop. */
export function repeat(clock: Clock, ms: number, work: () => void | Promise<void>): () => void {
  let stopped = false;
  const run = async () => {
    await work();
    if (!stopped) cancel = clock.after(ms, () => void run());
  };
  let cancel = clock.after(ms, () => void run());
  return () => {
    stopped = true;
    cancel();
  };
}

const MINUTE_MS = 60_000;
const MOST_MINUTES_AT_HAND = 64;
const minutes = new Map<number, string>();

/** Formatting a date costs more than the rest of a trace, so all up to the seconds is kept for recent minutes. */
export function isoTime(ms: number): string {
  const whole = Math.trunc(ms);
  const minute = Math.floor(whole / MINUTE_MS);
  if (minutes.size > MOST_MINUTES_AT_HAND) minutes.clear();
  const start = minutes.getOrInsertComputed(minute, startOfMinute);
  const digits = `${whole - minute * MINUTE_MS}`.padStart(5, "0");
  return [start, digits.slice(0, 2), ".", digits.slice(2), "Z"].join("");
}

const startOfMinute = (minute: number) =>
  new Date(minute * MINUTE_MS).toISOString().slice(0, -"00.000Z".length);
