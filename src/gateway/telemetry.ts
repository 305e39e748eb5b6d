import { pino, type Logger } from "pino";
import type { Clock } from "../contract/clock.js";
import { createTrace, TRACE_LEVELS, type Trace, type TraceEvent } from "../contract/traces.js";
import type { Environment } from "./config/environment.js";

/** Where every trace goes: the log, and whoever listens (metrics, the trace stream). */
export class Telemetry {
  readonly #listeners = new Set<(event: TraceEvent) => void>();

  static async create(level: Environment["logLevel"], clock: Clock): Promise<Telemetry> {
    const options = {
      level,
      base: null,
      timestamp: false,
      formatters: { level: (label: string) => ({ level: label }) },
    };
    if (!process.stdout.isTTY) return new Telemetry(pino(options), clock);
    const { build } = await import("pino-pretty");
    const readable = build({ messageKey: "type", timestampKey: "at", singleLine: true, sync: true });
    return new Telemetry(pino(options, readable), clock);
  }

  private constructor(
    private readonly logger: Logger,
    private readonly clock: Clock,
  ) {}

  traceFor(agentId?: string): Trace {
    return createTrace(this.clock, this.#publish, agentId);
  }

  /** Returns the way to stop listening. */
  listen(listener: (event: TraceEvent) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  readonly #publish = (event: TraceEvent) => {
    const refusal = event.type === "tool:completed" && event.isError;
    this.logger[refusal ? "info" : TRACE_LEVELS[event.type]](event);
    for (const listener of this.#listeners) listener(event);
  };
}
