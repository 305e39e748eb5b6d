import type { NextTurnRequest, TakenTurn, TurnEnd } from "../contract/turns.js";
import { path, type Call, type Connection } from "./connection.js";
import { GatewayError, pauseAfter } from "./failures.js";
import { speakReply, wholeText, type Reply } from "./reply.js";
import { startTimer } from "./timer.js";
import { activeTurn, TurnError, type ActiveTurn, type SendInTurn } from "./turn.js";

/** What it returns is spoken. If it throws, the work comes again. */
export type TurnHandler = (turn: ActiveTurn) => Reply | Promise<Reply>;

export interface RunOptions {
  /** How many conversations are worked at once. 4 by default. */
  concurrency?: number;
  /** Stops the run: no more turns are taken, and those under way get `graceMs`. */
  signal?: AbortSignal;
  /** 5 s by default. */
  graceMs?: number;
  /** A turn that takes longer has failed. 15 minutes by default; `Infinity` sets no limit. */
  turnMs?: number;
  /** How long after this process dies its turns go to another. 60 by default. */
  silenceSeconds?: number;
  /** False makes a reply's `>>target` lines plain text. True lets them lead out of a private conversation too. */
  routing?: boolean;
  /** For servers' context hooks. */
  model?: NextTurnRequest["model"];
  /** Told of each failure that the run outlives. By default it is printed. */
  onError?: (error: unknown, turn?: ActiveTurn) => void;
}

const WAIT_SECONDS = 25;
/** For handing turns back once the grace is over. */
const LAST_ENDS_MS = 2000;
const BEATS_PER_SILENCE = 3;

const TURN_IS_OVER = new TurnError("The turn is over.");

const isTurnEnded = (error: unknown) => error instanceof GatewayError && error.code === "turn-ended";

/** The gateway's own refusal of a call, as of a wrong token. A proxy's may pass, and so may a 5xx. */
const isFinal = ({ status = 500, code }: GatewayError) => status < 500 && code !== "unexpected-answer";

function printError(error: unknown, turn?: ActiveTurn): void {
  const during = turn ? ` in attempt ${turn.attempt} at work ${turn.workId}` : "";
  console.error(`mcpl-gateway${during}:`, error instanceof GatewayError ? error.message : error);
}

/** Rejects when `signal` aborts, as a handler may ignore it. */
const whenAborted = (signal: AbortSignal) =>
  new Promise<never>((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));

/** Takes turns and works them, until it is stopped. */
export class Run {
  /** No more turns are taken. */
  readonly #stopping = new AbortController();
  /** The gateway is no longer waited for. */
  readonly #leaving = new AbortController();
  readonly #underWay = new Set<AbortController>();
  readonly #silenceSeconds: number;
  readonly #onError: NonNullable<RunOptions["onError"]>;

  constructor(
    private readonly connection: Connection,
    private readonly handler: TurnHandler,
    private readonly options: RunOptions,
  ) {
    this.#silenceSeconds = options.silenceSeconds ?? 60;
    this.#onError = options.onError ?? printError;
  }

  async untilStopped(): Promise<void> {
    const { concurrency = 4, graceMs = 5000, signal } = this.options;
    if (typeof this.handler !== "function")
      throw new TypeError("run needs a function to call for each turn.");
    if (!Number.isInteger(concurrency) || concurrency < 1)
      throw new RangeError("concurrency must be a whole number, from 1.");
    if (signal?.aborted) return;

    let timer: ReturnType<typeof startTimer> | undefined;
    const cutOff = () => {
      const reason = new TurnError("The run was stopped.", { phase: "aborted", retryInSeconds: 0 });
      for (const turn of this.#underWay) turn.abort(reason);
      timer = startTimer(LAST_ENDS_MS, () => this.#leaving.abort());
    };
    const stop = () => {
      this.#stopping.abort();
      timer ??= startTimer(graceMs, cutOff);
    };
    const faults: unknown[] = [];
    const stopFor = (error: unknown) => {
      if (error !== this.#stopping.signal.reason) faults.push(error);
      stop();
    };
    signal?.addEventListener("abort", stop);
    try {
      // A gateway that has never answered may be a wrong address, which must not wait for ever.
      const first = await this.connection.json<TakenTurn | undefined>(this.#next(0));
      const lanes = Array.from({ length: concurrency }, (_, lane) => this.#lane(lane ? undefined : first));
      await Promise.all(lanes.map((lane) => lane.catch(stopFor)));
    } catch (error) {
      stopFor(error);
    }
    clearTimeout(timer);
    signal?.removeEventListener("abort", stop);
    if (faults.length > 0) throw faults[0];
  }

  async #lane(first: TakenTurn | undefined): Promise<never> {
    for (let taken = first; ; taken = await this.#insist(this.#next(WAIT_SECONDS)))
      if (taken) await this.#work(taken);
  }

  #next(wait: number): Call {
    const { model, routing } = this.options;
    const requestId = crypto.randomUUID();
    return {
      method: "POST",
      path: "/v1/turns/next",
      body: { wait, silenceSeconds: this.#silenceSeconds, model, routing, requestId },
      repeatable: true,
      timeoutMs: 1000 * (wait + WAIT_SECONDS),
      signal: this.#stopping.signal,
    };
  }

  /** Repeats a call for as long as the gateway is away. */
  async #insist<Answer>(call: Call): Promise<Answer> {
    for (let failures = 1; ; failures++) {
      try {
        return await this.connection.json<Answer>(call);
      } catch (error) {
        if (!(error instanceof GatewayError) || isFinal(error)) throw error;
        this.#onError(error);
        await pauseAfter(failures, call.signal);
      }
    }
  }

  async #work(taken: TakenTurn): Promise<void> {
    const { turnMs = 900_000 } = this.options;
    const life = new AbortController();
    const { signal } = life;
    const abortIfEnded = (error: unknown) => {
      if (isTurnEnded(error)) life.abort(error);
      throw error;
    };
    const send: SendInTurn = (call) => this.connection.json<never>({ ...call, signal }).catch(abortIfEnded);
    const usage = { inputTokens: 0, outputTokens: 0 };
    const turn = activeTurn(taken, send, signal, usage);
    const beating = this.#keepAlive(taken.turnId, send);
    const limit = startTimer(turnMs, () => life.abort(new TurnError(`The turn took over ${turnMs} ms.`)));
    this.#underWay.add(life);

    let end: TurnEnd | undefined = { phase: "completed" };
    try {
      await Promise.race([whenAborted(signal), this.#answer(turn, send)]);
    } catch (error) {
      const { phase, retryInSeconds } = error instanceof TurnError ? error : new TurnError("");
      end = isTurnEnded(error) ? undefined : { phase, retryInSeconds };
      if (phase !== "aborted") this.#onError(error, turn);
    } finally {
      clearInterval(beating);
      clearTimeout(limit);
      this.#underWay.delete(life);
      life.abort(TURN_IS_OVER);
    }
    if (end) await this.#end(turn, { ...end, usage });
  }

  async #answer(turn: ActiveTurn, send: SendInTurn): Promise<void> {
    const { turnId, signal } = turn;
    const text = await wholeText(await this.handler(turn), turnId, send, signal);
    if (text.trim() === "") return;
    const unposted = await speakReply(text, turn, (call) => this.#insist({ ...call, signal }), signal);
    if (unposted) this.#onError(new Error(unposted.text, { cause: unposted }), turn);
  }

  #keepAlive(turnId: string, send: SendInTurn) {
    const silenceMs = 1000 * this.#silenceSeconds;
    const limits = { repeatable: true, retryForMs: 0, timeoutMs: silenceMs };
    const beat = () => send({ method: "POST", path: path`/v1/turns/${turnId}/alive`, body: {}, ...limits });
    return setInterval(() => void beat().catch(() => {}), silenceMs / BEATS_PER_SILENCE);
  }

  /** A turn whose end doesn't get through falls silent, and its work comes again. */
  async #end(turn: ActiveTurn, body: TurnEnd): Promise<void> {
    const { signal } = this.#leaving;
    const call = { path: path`/v1/turns/${turn.turnId}/end`, body, repeatable: true, signal };
    await this.#insist({ method: "POST", ...call }).catch((error: unknown) => {
      if (!signal.aborted) this.#onError(error, turn);
    });
  }
}
