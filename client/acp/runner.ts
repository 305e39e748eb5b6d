import type { TurnUsage } from "../../contract/turns.js";
import { isObject, messageOf } from "../../util/json.js";
import { GatewayClient } from "../client.js";
import { GatewayError } from "../failures.js";
import { TurnError, type ActiveTurn } from "../turn.js";
import { IdleSessions } from "./idle-sessions.js";
import { AgentFailure, Session } from "./session.js";
import type { Access, RunSettings } from "./settings.js";

/**
 * The last attempt before work is parked gets a new session, in case the old one is what fails, as when it holds an
 * image that its model refuses. An operator's retry brings as many attempts again.
 */
const ATTEMPTS_UNTIL_PARKED = 5;

/** How soon a turn goes on after the runner itself has died. */
const RUNNER_SILENCE_SECONDS = 30;
const PLACE = ["serverId", "channelId", "threadId"] as const;
const UNPOSTED = new Set(["not-posted", "expired", "cancelled", "rejected"]);

/** What a runner tells its operator. */
export type RunnerEvent =
  | { type: "ready"; program: string }
  | { type: "answered" }
  | { type: "note"; text: string }
  | { type: "failed"; reason: string; stderr?: string; turnId?: string };

export const failureOf = (error: unknown) => ({
  reason: messageOf(error),
  stderr: (error instanceof AgentFailure && error.stderr) || undefined,
});

/** Works an agent's turns with an Agent Client Protocol program. */
export class Runner {
  readonly #gateway: GatewayClient;
  readonly #idle = new IdleSessions();
  readonly #working = new Map<string, Promise<unknown>>();
  /** The name that it gave at its trial. */
  #program = "";

  constructor(
    private readonly settings: RunSettings,
    private readonly access: Access,
    private readonly report: (event: RunnerEvent) => void,
  ) {
    this.#gateway = new GatewayClient(access);
  }

  /** The turns that the program is working. */
  get turnIds(): string[] {
    return [...this.#working.keys()];
  }

  /** Resolves once `signal` has stopped it. Rejects, having taken no turn, if the program can't be used. */
  async run(signal: AbortSignal): Promise<void> {
    try {
      await this.#checkAccess(signal);
      const trial = this.#newSession({ id: "trial" });
      const { name, version } = await trial.open("trial", signal).finally(() => trial.stop());
      await trial.launchOf(name, signal);
      this.#program = name;
      this.report({ type: "ready", program: `${name} ${version}`.trim() });
      await this.#gateway.run((turn) => this.#work(turn), {
        signal,
        concurrency: this.settings.concurrency,
        silenceSeconds: RUNNER_SILENCE_SECONDS,
        graceMs: 0,
        // The agent isn't told of `>>` lines, so any that it writes are quotes or code.
        routing: false,
        onError: (error, turn) => this.report({ type: "failed", ...failureOf(error), turnId: turn?.turnId }),
      });
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      await Promise.allSettled(this.#working.values());
      await this.#idle.keepOnly(0);
    }
  }

  /** So that a wrong address or token is told at once, and not after the program's slow start. */
  async #checkAccess(signal: AbortSignal): Promise<void> {
    let retries = 0;
    const onRetry = ({ message }: Error) => {
      if (retries++ === 0) this.report({ type: "note", text: `Waiting for ${this.access.url}: ${message}` });
    };
    await new GatewayClient({ ...this.access, onRetry }).settings({ signal });
  }

  #work(turn: ActiveTurn): Promise<string | undefined> {
    const answer = this.#answer(turn).finally(() => this.#working.delete(turn.turnId));
    this.#working.set(turn.turnId, answer);
    return answer;
  }

  #newSession(conversation: ActiveTurn["conversation"]): Session {
    return new Session(this.settings, this.access, conversation, (text) =>
      this.report({ type: "note", text }),
    );
  }

  async #sessionFor({ conversation, attempt, signal }: ActiveTurn): Promise<Session> {
    const idle = this.#idle.take(conversation.id);
    if (idle?.running) return idle;
    await idle?.stop();
    await this.#idle.keepOnly(this.settings.concurrency - this.#working.size);
    const session = this.#newSession(conversation);
    await session.open(attempt % ATTEMPTS_UNTIL_PARKED === 0 ? "fresh" : "saved", signal, this.#program);
    return session;
  }

  async #answer(turn: ActiveTurn): Promise<string | undefined> {
    const session = await this.#sessionFor(turn);
    const published: unknown[] = turn.earlier.flatMap(({ tool, result }) =>
      tool === "channel_publish" ? [result] : [],
    );
    const response = await session.prompt(turn, (outcome) => published.push(outcome));
    this.#idle.put(turn.conversation.id, session);
    // Not yet in the stable protocol, but the stock agents send it.
    turn.countUsage((response as { usage?: TurnUsage | null }).usage ?? {});
    if (response.stopReason === "refusal") throw new TurnError("Its model refused.", { phase: "refused" });
    if (response.stopReason === "cancelled") throw new TurnError("It gave up the turn.");
    this.report({ type: "answered" });
    for (const outcome of published) if (await this.#isReply(turn, outcome)) return undefined;
    return response.text;
  }

  /** Whether a `channel_publish` left a post in the turn's own conversation, or on its way there. */
  async #isReply({ conversation, events, signal }: ActiveTurn, outcome: unknown): Promise<boolean> {
    const requestId = isObject(outcome) && isObject(outcome.data) && outcome.data.requestId;
    if (typeof requestId !== "string") return false;
    const post = await this.#gateway.post(requestId, { signal }).catch((error: unknown) => {
      // Work can stay parked for longer than a post's record is kept.
      if (!(error instanceof GatewayError && error.code === "unknown-post")) throw error;
    });
    if (!post || UNPOSTED.has(post.state)) return false;
    return (
      events.some(({ id }) => id === post.replyTo) || PLACE.every((key) => post[key] === conversation[key])
    );
  }
}
