import { nextTurn, sleep, type Clock } from "./clock.js";
import { LONG } from "./long-text.js";

/** Long work, which yields wherever others may have a turn. */
export type Steps<T> = Generator<void, T>;

/** Another agent's call takes several turns of the event loop, and should get through between two long steps. */
const LONGEST_PAUSE_MS = 20;
const LONG_STEP_MS = 10;

/** Call between two steps that each work through a long text, of `chars` characters. */
export const giveWay = (clock: Clock, chars: number): Promise<void> =>
  sleep(clock, Math.min(LONGEST_PAUSE_MS, Math.ceil(chars / LONG)));

/** Runs all the steps now, for a caller that keeps nobody else waiting. */
export function inOneGo<T>(steps: Steps<T>): T {
  for (;;) {
    const step = steps.next();
    if (step.done) return step.value;
  }
}

/** Runs each step in a turn of its own, or the rest at once when `isUrgent` says so. */
export async function inTurns<T>(clock: Clock, steps: Steps<T>, isUrgent = () => false): Promise<T> {
  await nextTurn(clock);
  for (let tookMs = 0; ;) {
    if (!isUrgent()) await (tookMs > LONG_STEP_MS ? sleep(clock, LONGEST_PAUSE_MS) : nextTurn(clock));
    const startedMs = clock.monotonicMs();
    const step = steps.next();
    if (step.done) return step.value;
    tookMs = clock.monotonicMs() - startedMs;
  }
}
