const WIDEST = 512;
// Two, so that one channel that hangs doesn't stop the rest.
const CAUTIOUS = 2;
/** A post can stand in the line twice, behind its channel's open and then itself. */
const LINE_IN_REQUEST_TIMES = 2.25;
const SHORTEST_TARGET_MS = 20;
/** A server's first answers are often slow. Behind a line that was widened by those, none would show its real speed. */
const ANSWERS_BEFORE_WIDENING = 6;

/**
 * How many reconcile requests may be in flight. By Little's law it keeps a request's round trip near a
 * few request times: a serial server gets a short line, and a concurrent one an ever wider window.
 */
export class RequestWindow {
  #width = CAUTIOUS;
  #fastestMs = Infinity;
  #answers = 0;

  get width(): number {
    return Math.floor(this.#width);
  }

  /** `inFlight` counts this request and those ahead of it when it left. */
  answered(tookMs: number, inFlight: number, timeoutMs: number): void {
    this.#fastestMs = Math.min(this.#fastestMs, tookMs);
    const comfortableMs = Math.max(SHORTEST_TARGET_MS, this.#fastestMs * LINE_IN_REQUEST_TIMES);
    const ideal = (inFlight * Math.min(comfortableMs, timeoutMs / 3)) / Math.max(tookMs, 0.01);
    const mostGrowth = ++this.#answers > ANSWERS_BEFORE_WIDENING ? 1 : 0;
    const change = Math.max(-1, Math.min(mostGrowth, ideal - this.#width));
    this.#width = Math.max(1, Math.min(WIDEST, this.#width + change));
  }

  timedOut(): void {
    this.#width = Math.min(this.#width, CAUTIOUS);
  }
}
