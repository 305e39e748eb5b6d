import { markBigIntegers, withDigitStrings } from "../util/exact-json.js";
import { isObject } from "../util/json.js";
import { Attempt } from "./attempt.js";
import {
  failureIn,
  GatewayError,
  isPassing,
  isSuccess,
  networkFailure,
  pauseAfter,
  unexpectedAnswer,
  type Failure,
} from "./failures.js";
import { pooled, through, type Received, type Sending, type Transport } from "./transport.js";

export interface ClientOptions {
  /** The agent's token. */
  token: string;
  /** `http://127.0.0.1:7411` by default. It may end in a proxy's path prefix. */
  url?: string | URL | undefined;
  /** How long one attempt may take. By default 120 s, but no limit for a server's tool. `Infinity` sets none. */
  timeoutMs?: number;
  /** How long a call keeps trying after its first failure. 30 s by default; 0 never retries. */
  retryForMs?: number;
  /** Told of each failure that is followed by another attempt. */
  onRetry?: (error: GatewayError) => void;
  /** Sends every request, in place of the pooled connections. */
  fetch?: typeof fetch;
}

/** Its limits replace the client's. */
export interface Call extends Pick<ClientOptions, "timeoutMs" | "retryForMs"> {
  method: Sending["method"];
  path: string;
  query?: object;
  body?: object;
  /** Whether it may be sent again when it may already have taken effect. */
  repeatable: boolean;
  /** It may run for long, and the gateway decides when to give up. Only a `timeoutMs` that was given ends it sooner. */
  mayRunLong?: boolean;
  requestId?: string;
  /** The turn that it is part of. */
  turnId?: string;
  signal?: AbortSignal;
}

/** A path with each value encoded. */
export function path(parts: TemplateStringsArray, ...values: string[]): string {
  // URL parsers would drop such a segment, even when it is encoded, and another route would answer.
  const unusable = values.find((value) => /^\.{0,2}$/.test(value));
  if (unusable !== undefined) throw new TypeError(`"${unusable}" can't be part of a URL's path.`);
  return String.raw(parts, ...values.map(encodeURIComponent));
}

/** An integer that a number would round becomes a string of its digits. */
function parseAnswer(json: string): unknown {
  const marked = markBigIntegers(json);
  return marked === json ? JSON.parse(json) : withDigitStrings(JSON.parse(marked));
}

/** An outcome that is true of its own attempt, but blind to an earlier one. */
const blamesStore = (answer: unknown) =>
  isObject(answer) && (answer.code === "store-refused" || answer.code === "store-unconfirmed");

/** Speech whose `ack` wasn't stored for want of the store. Its caller's next ack would pass the event unanswered. */
const lostItsAck = (answer: unknown) =>
  isObject(answer) &&
  isObject(answer.data) &&
  answer.data.acked === false &&
  (blamesStore(answer) || "parts" in answer.data);

function storeFailureIn(answer: unknown, mayHaveActed: boolean): Failure | undefined {
  if (mayHaveActed && blamesStore(answer)) return LOST_WITH_STORE_AWAY;
  if (!lostItsAck(answer)) return undefined;
  const detail = "The gateway's store is unavailable, so the event isn't acknowledged.";
  return isObject(answer) && answer.code === "store-refused"
    ? { code: "store-refused", effect: "none", detail }
    : { code: "store-unconfirmed", effect: "unknown", detail };
}

const LOST_WITH_STORE_AWAY: Failure = {
  code: "store-unconfirmed",
  effect: "unknown",
  detail: "An answer was lost, and the gateway's store is unavailable to say what it was.",
};

/** Sends calls, and repeats them where that is safe. */
export class Connection {
  readonly retryForMs: number;
  readonly #transport: Transport;
  readonly #base: string;
  readonly #headers: Record<string, string>;

  constructor(readonly options: ClientOptions) {
    const { token, url = "http://127.0.0.1:7411" } = options;
    if (typeof token !== "string" || !/^[\x20-\x7e]+$/.test(token.trim())) {
      throw new TypeError('The client needs an agent\'s token. The command "mcpl-gateway token" shows it.');
    }
    const { protocol, origin, pathname } = new URL(url);
    if (protocol !== "http:" && protocol !== "https:")
      throw new TypeError("The url must start with http:// or https://.");
    this.#base = origin + pathname.replace(/\/$/, "");
    this.#headers = { authorization: `Bearer ${token.trim()}`, "content-type": "application/json" };
    this.#transport = options.fetch ? through(options.fetch) : pooled;
    this.retryForMs = options.retryForMs ?? 30_000;
  }

  /** One request. It throws at once, having sent nothing, if the call can't be encoded. */
  open(call: Omit<Call, "repeatable">, signal: AbortSignal): Promise<Received> {
    const { method, path, query = {}, body, turnId } = call;
    const given = Object.entries(query).filter(([, value]) => value !== undefined);
    const search = given.map(([name, value]) => `${name}=${encodeURIComponent(String(value))}`).join("&");
    return this.#transport(`${this.#base}${path}${search && "?"}${search}`, {
      method,
      headers: turnId === undefined ? this.#headers : { ...this.#headers, "mcpl-turn": turnId },
      body: body && JSON.stringify(body),
      signal,
    });
  }

  /** An answer without a body is undefined. */
  json<Answer>(call: Call): Promise<Answer> {
    return this.send(call, async (received) => {
      const json = await received.text();
      return (received.status === 204 ? undefined : parseAnswer(json)) as Answer;
    });
  }

  async send<Answer>(call: Call, read: (received: Received) => Promise<Answer>): Promise<Answer> {
    const { method, repeatable, requestId, signal } = call;
    let mayHaveActed = false;
    let giveUpAtMs: number | undefined;
    for (let failures = 1; ; failures++) {
      signal?.throwIfAborted();
      const result = await this.#try(call, read);
      const failure: Failure | undefined =
        "answer" in result ? storeFailureIn(result.answer, mayHaveActed) : result;
      if (!failure) return (result as { answer: Answer }).answer;
      signal?.throwIfAborted();
      mayHaveActed ||= failure.effect !== "none" && method !== "GET";
      const error = new GatewayError({ ...failure, effect: mayHaveActed ? "unknown" : "none", requestId });
      giveUpAtMs ??= performance.now() + (call.retryForMs ?? this.retryForMs);
      if (!isPassing(failure) || (mayHaveActed && !repeatable) || performance.now() >= giveUpAtMs)
        throw error;
      this.options.onRetry?.(error);
      await pauseAfter(failures, signal);
    }
  }

  async #try<Answer>(
    call: Call,
    read: (received: Received) => Promise<Answer>,
  ): Promise<{ answer: Answer } | Failure> {
    const attempt = new Attempt(call.signal);
    const finish = async (received: Received) => {
      if (!isSuccess(received)) return failureIn(received);
      try {
        return { answer: await read(received) };
      } catch (error) {
        return error instanceof SyntaxError ? unexpectedAnswer(received) : networkFailure(error);
      }
    };
    try {
      const answer = this.open(call, attempt.signal).then(finish, networkFailure);
      const usualMs = call.mayRunLong ? Infinity : 120_000;
      return await attempt.within(call.timeoutMs ?? this.options.timeoutMs ?? usualMs, answer);
    } finally {
      attempt.release();
    }
  }
}
