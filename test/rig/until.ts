import { setTimeout as sleep } from "node:timers/promises";

/** Polls until `look` gives something truthy, and returns it. `what` completes "Timed out waiting for". */
export async function until<T>(
  what: string,
  look: () => T | Promise<T>,
  timeoutMs = 30_000,
): Promise<NonNullable<Exclude<T, false>>> {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    const lookedAt = performance.now();
    const found = await look();
    if (found) return found as NonNullable<Exclude<T, false>>;
    if (performance.now() > deadline) throw new Error(`Timed out waiting for ${what}`);
    // A look that costs much is taken less often, or it would slow down what it waits for.
    await sleep(Math.min(60, Math.max(15, 10 * (performance.now() - lookedAt))));
  }
}

/** A promise that is settled from outside. */
export function deferred<T = void>() {
  let resolve!: (value: T) => void;
  const promise = new Promise<T>((settle) => (resolve = settle));
  return { promise, resolve };
}
