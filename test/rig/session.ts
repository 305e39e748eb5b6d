import type { Wire } from "./listeners.js";

/** Thrown by a handler, it becomes the error answer. */
export class RpcError extends Error {
  constructor(
    readonly code: number,
    message: string,
    readonly data?: unknown,
  ) {
    super(message);
  }
}

/** Returned by a handler, it leaves the request unanswered. */
export const NO_ANSWER = Symbol("no answer");

export interface Frame {
  id?: string | number;
  method?: string;
  params?: any;
  result?: any;
  error?: { code: number; message: string; data?: any };
}

/** How one of the server's own requests ended. `lost`: the connection ended first. */
export type Answer = Pick<Frame, "result" | "error"> & { lost?: true };

/** One connection of a Connector: its JSON-RPC, and what a real server forgets when it restarts. */
export class Session {
  readonly open = new Set<string>();
  closed = false;
  /** The gateway has answered this connection's first registration. */
  registered = false;
  /** The params of the last `featureSets/update`. */
  policy: any;
  /** The end of the line of requests, on a serial server. */
  line: Promise<unknown> = Promise.resolve();
  #nextId = 1;
  #waiting = new Map<unknown, (answer: Answer) => void>();

  constructor(readonly wire: Wire) {}

  write(line: string) {
    if (!this.closed) this.wire.write(line);
  }

  send(frame: Frame) {
    this.write(JSON.stringify({ jsonrpc: "2.0", ...frame }));
  }

  request(method: string, params?: unknown): Promise<Answer> {
    if (this.closed) return Promise.resolve({ lost: true });
    const id = this.#nextId++;
    this.send({ id, method, params });
    return new Promise((resolve) => this.#waiting.set(id, resolve));
  }

  settle({ id, result, error }: Frame) {
    this.#waiting.get(id)?.(error ? { error } : { result });
    this.#waiting.delete(id);
  }

  close() {
    if (this.closed) return;
    this.closed = true;
    this.wire.close();
    for (const resolve of this.#waiting.values()) resolve({ lost: true });
  }
}
