import assert from "node:assert";
import { LIMITS } from "../contract/limits.js";
import type { TurnUsage } from "../contract/turns.js";
import type { TurnNote } from "../inbox/chronicle/notes.js";
import type { Inbox } from "../inbox/inbox.js";
import type { AgentContext } from "../queue/agent-context.js";
import type { Change } from "../queue/change.js";
import { parsePosition, type Position } from "../queue/event-log.js";
import type { Job } from "../queue/jobs.js";
import type { Table } from "../queue/table.js";
import { BusyMap } from "../util/busy-map.js";
import type { ShownTurns } from "./shown/shown-turns.js";
import type { TurnStates } from "./states.js";
import { runs, step, wakingNumberOf, type LastEnd, type Running, type Work, type WorkInput } from "./work.js";

/** A running turn's signs of life. They aren't stored, so after a restart its silence is counted anew. */
export interface OpenTurn {
  workId: string;
  work: Running;
  heardAtMs: number;
  callsInFlight: number;
  /** A worker has been given it, or may have been. */
  isHandedOut: boolean;
  /** The round of its last tool call, and when that ended. */
  lastRound?: { round: number; endedAtMs: number };
}

export function positionsOf({ eventIds }: Work): Position[] {
  return eventIds.flatMap((id) => parsePosition(id) ?? []);
}

/** All recorded work. It takes each step, with what follows from it, and keeps the deadlines. */
export class Board {
  /** Called when a conversation may be free for a turn. */
  onFree: (conversationId: string) => void = () => {};
  onParked = (): void => {};
  /** As committed, by turn id. */
  readonly open = new BusyMap<string, OpenTurn>();
  /** Those of them that were taken with a key, by that key. */
  readonly openByKey = new BusyMap<string, OpenTurn>();
  /** As committed. */
  parkedCount = 0;
  /** By conversation, the ids of its work that isn't parked. Only the operator's retry makes that more than one. */
  readonly #active: Table<readonly string[]>;
  readonly #deadlines: Job;

  constructor(
    private readonly context: AgentContext,
    private readonly states: TurnStates,
    private readonly inbox: Inbox,
    private readonly shown: ShownTurns,
  ) {
    this.#deadlines = context.jobs.define("work", () => this.#meetDeadlines());
    const active = new Map<string, string[]>();
    for (const [workId, work] of states.work.entries())
      if (work.state !== "parked") active.getOrInsert(work.conversation.id, []).push(workId);
    this.#active = context.store.memoryTable<readonly string[]>(active);
  }

  start(): void {
    for (const [workId, work] of this.states.work.entries()) this.#committed(workId, undefined, work);
    for (const [turnId, turn] of this.open.entries()) {
      if (turn.work.turn.undelivered) this.giveBack(turnId);
      else turn.isHandedOut = true;
    }
  }

  /** The work that a conversation must finish before any other: the running one, or else the oldest. */
  current(conversationId: string): Work | undefined {
    const all = this.#active.get(conversationId)?.flatMap((id) => this.states.work.get(id) ?? []);
    return (
      all?.find(({ state }) => state === "running") ??
      all?.sort((a, b) => wakingNumberOf(a) - wakingNumberOf(b))[0]
    );
  }

  /** The one place where work changes its state. `work` is its pending record, or a new one. Gives what it has become. */
  apply(
    change: Change,
    workId: string,
    work: Work,
    input: WorkInput,
    usage?: TurnUsage,
  ): Work | "done" | undefined {
    const { calls, work: records } = this.states;
    const next = step(work, input, this.context.clock.nowMs(), this.hasRoomToPark);
    if (!next) return undefined;
    const { id } = work.conversation;
    if (next === "done") {
      for (const at of positionsOf(work)) this.inbox.feed.acknowledgeOnly(change, at);
      if (work.setAside)
        for (const eventId of work.eventIds) this.inbox.setAside.delete(change, eventId, "kept");
      records.delete(change, workId);
      calls.forget(change, workId);
    } else {
      assert(
        next.state !== "running" || this.current(id)?.state !== "running",
        "Two turns in one conversation",
      );
      records.set(change, workId, next);
      if (next.guarded && !work.guarded) calls.withholdLastRound(change, workId);
    }
    const others = (this.#active.get(id) ?? []).filter((other) => other !== workId);
    const active = next === "done" || next.state === "parked" ? others : [...others, workId];
    if (active.length > 0) this.#active.set(change, id, active);
    else this.#active.delete(change, id);
    if (work.state === "running")
      this.#endTurn(change, work, input.kind === "ended" ? input.end : "aborted", usage);
    this.#note(change, workId, work, input, next);
    change.afterCommit(() => this.#committed(workId, work, next === "done" ? undefined : next));
    return next;
  }

  /** For a step that nobody waits for. */
  applySoon(workId: string, input: WorkInput): void {
    void this.context.store.change("retry", (change) => {
      const work = this.states.work.get(workId);
      if (work) this.apply(change, workId, work, input);
    });
  }

  /** Ends an open turn that no worker has. It doesn't count as an attempt. */
  giveBack(turnId: string): void {
    const turn = this.open.get(turnId);
    if (turn) this.applySoon(turn.workId, { kind: "given-back", turnId });
  }

  /** An open turn that is marked so is given back by the agent's next holder. */
  async markUndelivered(turnId: string, undelivered: true | undefined): Promise<void> {
    const { workId = "" } = this.open.get(turnId) ?? {};
    await this.context.store.change("retry", (change) => {
      change.freesSpace = true;
      const work = this.states.work.get(workId);
      if (runs(work, turnId))
        this.states.work.set(change, workId, { ...work, turn: { ...work.turn, undelivered } });
    });
  }

  /** Whether there is no room to begin more work. Parked work takes none, or failures would stop every conversation. */
  get isFull(): boolean {
    return this.states.work.size - this.parkedCount >= LIMITS.activeWork;
  }

  get hasRoomToPark(): boolean {
    return this.parkedCount < LIMITS.parkedWork;
  }

  #note(change: Change, workId: string, work: Work, input: WorkInput, next: Work | "done"): void {
    const { serverId, channelId, threadId } = work.conversation;
    const { attempt } = next === "done" ? work : next;
    const add = (facts: Pick<TurnNote, "turnId" | "phase" | "tookMs" | "parked">) =>
      this.inbox.chronicle.addTurn(
        change,
        { type: "turn", serverId, channelId, threadId, workId, attempt, ...facts },
        work.eventIds,
      );
    if (work.state === "running") {
      const { turnId, takenAtMs } = work.turn;
      const tookMs = takenAtMs && this.context.clock.nowMs() - takenAtMs;
      const parked = (next !== "done" && next.state === "parked") || undefined;
      add({ turnId, phase: input.kind === "ended" ? input.end : "aborted", tookMs, parked });
    }
    if (input.kind === "taken") add({ turnId: input.turn.turnId, phase: "started" });
    else if (input.kind === "retried" || input.kind === "dropped") add({ phase: input.kind });
  }

  #endTurn(change: Change, { turn: { turnId } }: Running, end: LastEnd, usage?: TurnUsage): void {
    this.states.ends.put(change, turnId, { end }, "recent");
    this.shown.endWith(change, turnId, end, usage);
  }

  #committed(workId: string, before: Work | undefined, work: Work | undefined): void {
    const { clock, trace } = this.context;
    const nowMs = clock.nowMs();
    if (before?.state === "running") {
      this.open.delete(before.turn.turnId);
      if (before.turn.requestId !== undefined) this.openByKey.delete(before.turn.requestId);
    }
    this.parkedCount += Number(work?.state === "parked") - Number(before?.state === "parked");
    if (work?.state === "running") {
      const turn = { workId, work, heardAtMs: nowMs, callsInFlight: 0, isHandedOut: false };
      this.open.set(work.turn.turnId, turn);
      if (work.turn.requestId !== undefined) this.openByKey.set(work.turn.requestId, turn);
      return this.#deadlines.wake("", nowMs + work.turn.silenceMs);
    }
    if (work?.state === "waiting" && work.retryAtMs > nowMs) this.#deadlines.wake("", work.retryAtMs);
    if (work?.state === "parked") this.onParked();
    if (work?.state === "parked" && before)
      trace({ type: "work:parked", workId, attempts: work.attempt, lastEnd: work.lastEnd });
    const conversation = (work ?? before)?.conversation;
    if (conversation) this.onFree(conversation.id);
  }

  #meetDeadlines(): void {
    const nowMs = this.context.clock.nowMs();
    let nextMs = Infinity;
    for (const { workId, work, heardAtMs, callsInFlight } of this.open.values()) {
      const { turnId, silenceMs } = work.turn;
      const silentAtMs = (callsInFlight > 0 ? nowMs : heardAtMs) + silenceMs;
      if (silentAtMs <= nowMs) this.applySoon(workId, { kind: "ended", turnId, end: "silent" });
      else nextMs = Math.min(nextMs, silentAtMs);
    }
    for (const [, work] of this.states.work.entries()) {
      if (work.state !== "waiting") continue;
      if (work.retryAtMs <= nowMs) this.onFree(work.conversation.id);
      else nextMs = Math.min(nextMs, work.retryAtMs);
    }
    if (nextMs < Infinity) this.#deadlines.wake("", nextMs);
  }
}
