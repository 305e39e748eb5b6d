import { isoTime, within } from "../util/clock.js";
import type { JsonObject } from "../util/json.js";
import type { Outcome } from "../contract/outcome.js";
import { RECORD_WAIT_MS } from "../contract/posts.js";
import type { Conversation, TakenTurn, TurnEnd, TurnPhase, WorkState, WorkView } from "../contract/turns.js";
import { IN_PLACE_OF_RESULT, notOpenText, workTroubles } from "../contract/wording/turns.js";
import type { Inbox } from "../inbox/inbox.js";
import type { AgentContext } from "../queue/agent-context.js";
import { StoreUnavailable } from "../queue/agent-store.js";
import type { ChangeStatus } from "../queue/change.js";
import type { Relay } from "../relay/relay.js";
import type { SaidByWork } from "../speech/acceptance.js";
import type { Speaking, Speech } from "../speech/speech.js";
import { Board, type OpenTurn } from "./board.js";
import { SPEECH } from "./calls.js";
import { HandOut, type TurnRequest } from "./hand-out.js";
import { setParkedWorkAside } from "./set-aside.js";
import { ShownTurns } from "./shown/shown-turns.js";
import { restoreShownState } from "./shown/state.js";
import { Sorter } from "./sorter.js";
import { restoreStates, type TurnStates } from "./states.js";
import { conversationIdIn, runs, wakingNumberOf, workIdOf, type LastEnd, type Work } from "./work.js";

const SALT = "salt";
const UPKEEP_EVERY_MS = 5000;
/** No model answers this fast, so a call that follows another so soon was asked for in the same step. */
const SAME_ROUND_MS = 250;

/** A call named a turn that has ended, or one that isn't known. It did nothing. */
export class TurnNotOpen extends Error {
  constructor(readonly end: LastEnd | "ending" | "unknown") {
    super(notOpenText(end));
  }
}

/** The handed-out turn that a call belongs to. */
export interface CallingTurn {
  turnId: string;
  workId: string;
  conversation: Conversation;
  replyTo?: string;
  said: SaidByWork;
}

/**
 * One agent's turns: those that it is handed with their work, and those that its runtime begins itself. Each way in
 * throws StoreUnavailable while nothing has taken effect.
 */
export class Turns {
  readonly #board: Board;
  readonly #sorter: Sorter;
  readonly #handOut: HandOut;
  #stopChore?: () => void;

  /** Writes nothing. */
  static async restore(context: AgentContext, inbox: Inbox, speech: Speech, relay: Relay): Promise<Turns> {
    const shown = new ShownTurns(await restoreShownState(context, speech.destinations, speech.rates));
    return new Turns(context, await restoreStates(context.store), shown, inbox, relay);
  }

  private constructor(
    private readonly context: AgentContext,
    private readonly states: TurnStates,
    readonly shown: ShownTurns,
    private readonly inbox: Inbox,
    relay: Relay,
  ) {
    const claimedThrough = new Map<string, number>();
    for (const [, work] of states.work.entries()) {
      const { id } = work.conversation;
      claimedThrough.set(id, Math.max(claimedThrough.get(id) ?? 0, wakingNumberOf(work)));
    }
    const board = (this.#board = new Board(context, states, inbox, shown));
    const sorter = (this.#sorter = new Sorter(context, inbox.feed, states.omitted, claimedThrough));
    this.#handOut = new HandOut(context, { states, board, sorter, shown, inbox, relay });
    context.troubles.watch(() => workTroubles(context.agentId, board));
  }

  get parkedCount(): number {
    return this.#board.parkedCount;
  }

  start(): void {
    this.shown.start();
    this.#board.onParked = () => this.#startChore();
    this.#board.start();
    const salt = this.states.salt.get(SALT);
    if (salt !== undefined) this.#sort(salt);
  }

  /** Handed-out turns stay open for the next holder. Resolves once the others' last frames have left. */
  stop(): Promise<void> {
    this.#board.onParked = () => {};
    this.#stopChore?.();
    this.#sorter.stop();
    return this.shown.stop();
  }

  /** Undefined if no work is due in time, or `signal` aborts first. */
  async next(request: TurnRequest, signal: AbortSignal): Promise<TakenTurn | undefined> {
    this.#sort(this.states.salt.get(SALT) ?? (await this.#makeSalt()));
    return this.#handOut.next(request, signal);
  }

  /** A sign of life. Throws TurnNotOpen. */
  async alive(turnId: string): Promise<void> {
    const turn = this.#board.open.get(turnId);
    if (turn) turn.heardAtMs = this.context.clock.nowMs();
    else if (!this.shown.heard(turnId)) throw new TurnNotOpen(await this.#endOf(turnId));
  }

  /**
   * Keeps a turn that couldn't be delivered while `wait` runs. If `signal` has aborted by then, or the process dies,
   * its work comes again and has used up no attempt. Gives whether the caller still has the turn.
   */
  async keepUndelivered(turnId: string, wait: () => Promise<void>, signal: AbortSignal): Promise<boolean> {
    await Promise.all([this.#board.markUndelivered(turnId, true), wait()]);
    if (!signal.aborted) await this.#board.markUndelivered(turnId, undefined);
    if (signal.aborted) this.#board.giveBack(turnId);
    return !signal.aborted;
  }

  /** Throws TurnNotOpen. */
  async chunk(turnId: string, delta: string): Promise<void> {
    await this.alive(turnId);
    await this.shown.chunk(turnId, delta);
  }

  /** Gives the phase that stands, which is the first, or else why it isn't stored. Throws TurnNotOpen. */
  async end(
    turnId: string,
    end: TurnEnd,
  ): Promise<{ phase: TurnPhase } | { status: "refused" | "unconfirmed" }> {
    const { phase } = end;
    const turn = this.#board.open.get(turnId);
    if (turn) {
      const { status, value: isFirst } = await this.#endWork(turn, end);
      if (status !== "stored") return { status };
      if (isFirst) return { phase };
    }
    const own = await this.shown.end(turnId, phase, end.usage);
    if (own) return { phase: own };
    const first = await this.#endOf(turnId);
    // Any other end would read as accepted, while the work has gone to another turn.
    if (first === phase || first === "completed") return { phase: first };
    throw new TurnNotOpen(first);
  }

  /**
   * Runs a call that names a turn. For a handed-out turn it is recorded first, so that a later attempt knows of it
   * whatever becomes of this one. `actsAtOnce`: its effect doesn't wait for a commit of its own. Throws TurnNotOpen.
   */
  async during(
    turnId: string,
    { tool, args, actsAtOnce }: { tool: string; args: JsonObject; actsAtOnce?: boolean },
    run: (turn?: CallingTurn) => Promise<Outcome>,
  ): Promise<Outcome> {
    const { store, clock } = this.context;
    const { work: records, calls } = this.states;
    const turn = this.#board.open.get(turnId);
    if (!turn) return this.alive(turnId).then(() => run());
    const { workId, work, lastRound } = turn;
    const sameRound = turn.callsInFlight > 0 || clock.nowMs() - (lastRound?.endedAtMs ?? 0) < SAME_ROUND_MS;
    const expectOpen = () => {
      if (!runs(records.get(workId), turnId)) throw new TurnNotOpen("ending");
    };
    let index = 0;
    const begun = store.change(actsAtOnce ? "refuse" : "retry", (change) => {
      expectOpen();
      index = calls.begin(change, workId, tool, args, sameRound ? lastRound?.round : undefined);
    });
    const round = (turn.lastRound = (sameRound && lastRound) || { round: index, endedAtMs: 0 });
    let result: Outcome | string = IN_PLACE_OF_RESULT.notRun;
    turn.callsInFlight++;
    try {
      if (actsAtOnce && (await begun).status !== "stored")
        throw new StoreUnavailable("a call wasn't recorded");
      const { conversation, replyTo } = work;
      const said = calls.saidIn(workId, expectOpen);
      result = IN_PLACE_OF_RESULT.unknown;
      return (result = await run({ turnId, workId, conversation, replyTo, said }));
    } catch (error) {
      if (error instanceof TurnNotOpen) result = IN_PLACE_OF_RESULT.notRun;
      throw error;
    } finally {
      const finished = store.change("retry", (change) => {
        // A speech's posts have their own records, so its result can go with the commit that ends the turn.
        change.canWait = tool === SPEECH;
        calls.finish(change, workId, index, result);
      });
      if (tool !== SPEECH) await within(clock, RECORD_WAIT_MS, finished);
      turn.callsInFlight--;
      turn.heardAtMs = round.endedAtMs = clock.nowMs();
    }
  }

  /** Runs a speech that names a turn, giving it what that turn adds. Throws TurnNotOpen, but only for a handed-out turn. */
  async speak(
    turnId: string,
    args: JsonObject,
    say: (terms: Pick<Speaking, "turn" | "said">) => Promise<Outcome>,
  ): Promise<Outcome> {
    const { shown } = this;
    const sayIn = (calling?: CallingTurn) => {
      const { replyTo, routing } = shown.spoke(turnId) ?? {};
      return say({
        said: calling?.said,
        turn: { replyTo, routing, noteStrayClosing: () => shown.noteStrayClosing() },
      });
    };
    if (this.#board.open.has(turnId)) return this.during(turnId, { tool: SPEECH, args }, sayIn);
    if (shown.recordOf(turnId)) return sayIn();
    const end = await this.#endOf(turnId);
    if (end !== "unknown") throw new TurnNotOpen(end);
    return say({});
  }

  /** Oldest first. Of the work that has had no turn, it gives each conversation's next. */
  list(state: WorkState | undefined, limit: number): WorkView[] {
    const all = Array.from(this.states.work.entries(), ([, work]) => work);
    if (state === undefined || state === "waiting") {
      for (const { conversation } of this.#sorter.all()) {
        const work = this.#handOut.unstarted(conversation.id);
        if (work && all.push(work) >= this.states.work.size + limit) break;
      }
    }
    return all
      .filter((work) => work.state === (state ?? work.state))
      .sort((a, b) => wakingNumberOf(a) - wakingNumberOf(b))
      .slice(0, limit)
      .map((work) => this.#viewOf(work));
  }

  /** The operator's order. `running`: running work can't be retried. */
  async order(workId: string, kind: "retried" | "dropped"): Promise<ChangeStatus | "unknown" | "running"> {
    const { status, value } = await this.context.store.change("refuse", (change) => {
      change.freesSpace = true;
      const recorded = this.states.work.get(workId);
      const work = recorded ?? this.#handOut.unstarted(conversationIdIn(workId));
      if (!work || workIdOf(work) !== workId) return "unknown";
      if (!recorded && kind === "retried") return "stored";
      if (!recorded) this.#sorter.claim(change, work.conversation.id, wakingNumberOf(work));
      return this.#board.apply(change, workId, work, { kind }) ? "stored" : "running";
    });
    return status === "stored" ? value : status;
  }

  async #endWork({ workId, work }: OpenTurn, { phase, retryInSeconds, usage }: TurnEnd) {
    const { turnId } = work.turn;
    await this.alive(turnId);
    if (phase === "completed") await this.shown.finishPreview(turnId);
    return this.context.store.change("refuse", (change) => {
      change.freesSpace = true;
      if (!runs(this.states.work.get(workId), turnId)) return false;
      const mayWithhold =
        phase === "refused" &&
        this.inbox.settings.current.toolResultGuard &&
        this.states.calls.lastRound(workId).length > 0;
      const retryInMs = retryInSeconds === undefined ? undefined : retryInSeconds * 1000;
      this.#board.apply(
        change,
        workId,
        work,
        { kind: "ended", turnId, end: phase, retryInMs, mayWithhold },
        usage,
      );
      return true;
    });
  }

  /** Most agents never park any work, and so have no such chore. */
  #startChore(): void {
    this.#stopChore ??= this.context.store.keepUp(UPKEEP_EVERY_MS, async () => {
      // What a failed run leaves, the next one finds.
      if (this.parkedCount > 0)
        await setParkedWorkAside(this.context, this.states, this.inbox).catch(() => {});
    });
  }

  #sort(salt: string): void {
    this.inbox.wakeByConversation();
    this.#sorter.start(salt);
  }

  async #makeSalt(): Promise<string> {
    const { store, random } = this.context;
    const { status, value } = await store.change("refuse", (change) => {
      change.freesSpace = true;
      const salt = this.states.salt.get(SALT) ?? random.uuid();
      this.states.salt.set(change, SALT, salt);
      return salt;
    });
    if (status !== "stored") throw new StoreUnavailable("the first turn couldn't be prepared");
    return value;
  }

  async #endOf(turnId: string): Promise<LastEnd | "unknown"> {
    return this.shown.endOf(turnId) ?? (await this.states.ends.get(turnId))?.end ?? "unknown";
  }

  #viewOf(work: Work): WorkView {
    const { state, conversation, attempt, eventIds, lastEnd } = work;
    const workId = workIdOf(work);
    const turnId = state === "running" ? work.turn.turnId : undefined;
    const retryAt = state === "waiting" && attempt > 0 ? isoTime(work.retryAtMs) : undefined;
    const earlier = this.states.calls.list(workId, false);
    return { workId, state, conversation, attempt, eventIds, turnId, retryAt, lastEnd, earlier };
  }
}
