import { within } from "../../contract/clock.js";
import type { Agent } from "../agent.js";

const DRAIN_MS = 4000;
// Nobody serves the agent meanwhile. Posts in flight get a second more as it stops.
export const HANDOVER_DRAIN_MS = 500;

/** An agent that this process serves, and the calls it has in flight. */
export class Holding {
  /** Taken although we had our share, because nobody else did. Giving it up again would only flap. */
  unwanted = false;
  #calls = 0;
  #drained?: () => void;

  constructor(readonly agent: Agent) {}

  enter(): void {
    this.#calls++;
  }

  leave(): void {
    if (--this.#calls === 0) this.#drained?.();
  }

  /** Lets calls in flight end, then stops. */
  async drain(drainMs = DRAIN_MS): Promise<void> {
    this.agent.endWaits();
    if (this.#calls > 0) {
      await within(
        this.agent.context.clock,
        drainMs,
        new Promise<void>((resolve) => (this.#drained = resolve)),
      );
    }
    await this.agent.stop();
  }
}
