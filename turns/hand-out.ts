import type { JsonObject } from "../util/json.js";
import { textOf, type InboxEvent } from "../contract/events.js";
import { TURN_LIMITS, type TakenTurn } from "../contract/turns.js";
import { loadTranscript } from "../contract/wording/transcript.js";
import { promptOf } from "../contract/wording/turns.js";
import type { Inbox } from "../inbox/inbox.js";
import type { AgentContext } from "../queue/agent-context.js";
import { StoreUnavailable } from "../queue/agent-store.js";
import type { Change } from "../queue/change.js";
import { positionText, type Position } from "../queue/event-log.js";
import type { Relay } from "../relay/relay.js";
import { positionsOf, type Board, type OpenTurn } from "./board.js";
import { Line } from "./line.js";
import type { ShownTurns } from "./shown/shown-turns.js";
import type { Sorter } from "./sorter.js";
import type { TurnStates } from "./states.js";
import { wakingNumberOf, workIdOf, type Work } from "./work.js";

const LOADED_AT_ONCE = 16;

export interface TurnRequest {
  /** May be Infinity. */
  waitMs: number;
  silenceMs: number;
  model?: JsonObject;
  routing?: boolean;
  /** A repeat with it gets the same turn, while that is open. */
  requestId?: string;
}

interface Parts {
  states: TurnStates;
  board: Board;
  sorter: Sorter;
  shown: ShownTurns;
  inbox: Inbox;
  relay: Relay;
}

type Loaded = { at: Position; event: InboxEvent }[];

/** Gives each worker that asks the oldest work that is due. Each way in throws StoreUnavailable. */
export class HandOut {
  readonly #line: Line;
  /** Conversations whose new work there was no room to record. */
  readonly #heldBack = new Set<string>();

  constructor(
    private readonly context: AgentContext,
    private readonly parts: Parts,
  ) {
    const { board, sorter } = parts;
    const line = (this.#line = new Line(context.clock, (id) => this.#dueIn(id)));
    sorter.onWaking = (id) => line.offer(id);
    sorter.canWait = () => board.open.size > 0 && !line.hasIdleWorker;
    board.onFree = (id) => {
      line.offer(id);
      // It may have made room for more work.
      if (this.#heldBack.size > 0 && !board.isFull) this.#offerHeldBack();
    };
    context.mode.on("resumed", () => line.wakeAll());
  }

  async next(request: TurnRequest, signal: AbortSignal): Promise<TakenTurn | undefined> {
    const { clock, mode } = this.context;
    const { board, sorter } = this.parts;
    const line = this.#line;
    const untilMs = clock.monotonicMs() + request.waitMs;
    try {
      for (let leftMs = 0; !signal.aborted;) {
        const repeated = request.requestId === undefined ? undefined : board.openByKey.get(request.requestId);
        if (repeated)
          return await this.#present(repeated, await this.#load(positionsOf(repeated.work)), signal);
        const id = mode.quiesced ? undefined : line.draw();
        if (id !== undefined) {
          const taken = await this.#take(id, request).finally(() => line.letGo(id));
          if (taken) return await this.#present(taken.turn, taken.loaded, signal);
        } else if (this.#heldBack.size > 0 && !board.isFull) this.#offerHeldBack();
        else if (sorter.isBehind && !mode.quiesced && !board.isFull) await sorter.sortMore();
        else if ((leftMs = untilMs - clock.monotonicMs()) > 0) await line.wait(leftMs, signal);
        else break;
      }
      return undefined;
    } finally {
      line.wakeOne();
    }
  }

  /** The work that a conversation's next waking event would make. It has no record yet. */
  unstarted(conversationId: string): Work | undefined {
    const sorted = this.parts.sorter.get(conversationId);
    const eventIds = sorted?.events.nextWork().map(positionText) ?? [];
    if (!sorted || eventIds.length === 0) return undefined;
    return {
      state: "waiting",
      retryAtMs: 0,
      conversation: sorted.conversation,
      eventIds,
      omitted: 0,
      attempt: 0,
    };
  }

  #dueIn(id: string): number | undefined {
    const { board, sorter } = this.parts;
    const work = board.current(id);
    if (work)
      return work.state === "waiting" && work.retryAtMs <= this.context.clock.nowMs()
        ? wakingNumberOf(work)
        : undefined;
    return this.#heldBack.has(id) ? undefined : sorter.get(id)?.events.firstWaking?.n;
  }

  #offerHeldBack(): void {
    const [id = ""] = this.#heldBack;
    this.#heldBack.delete(id);
    this.#line.offer(id);
  }

  /** Undefined if the conversation turns out to have nothing due. */
  async #take(id: string, request: TurnRequest): Promise<{ turn: OpenTurn; loaded: Loaded } | undefined> {
    const { store, random, mode } = this.context;
    const { board, sorter, shown, inbox } = this.parts;
    const recorded = board.current(id);
    if (!recorded && board.isFull) return void this.#heldBack.add(id);
    if (!recorded) sorter.forgetHandled(id);
    const found = this.#dueIn(id) === undefined ? undefined : (recorded ?? this.unstarted(id));
    if (!found) return undefined;

    const workId = workIdOf(found);
    const positions = positionsOf(found);
    const waking = positions.at(-1) as Position;
    const isOver = () => !found.setAside && inbox.feed.isAcknowledged(waking);
    let loaded = isOver() ? [] : await this.#load(positions, !recorded);
    const replyTo = recorded ? recorded.replyTo : await this.#replyTo(loaded);
    const begin = await shown.prepare({
      replyTo,
      model: request.model,
      routing: request.routing,
      ofWork: true,
      conversationId: found.conversation.id,
    });
    const turn = {
      turnId: random.uuid(),
      takenAtMs: this.context.clock.nowMs(),
      silenceMs: request.silenceMs,
      requestId: request.requestId,
    };

    const { status } = await store.change("refuse", (change) => {
      // Finishing work is what makes room in a full store.
      change.freesSpace = true;
      if (board.current(id) !== recorded || mode.quiesced) return;
      if (!recorded && (isOver() || sorter.get(id)?.events.firstWaking?.n !== waking.n)) return;
      if (!recorded) sorter.claim(change, id, waking.n);
      if (isOver() || loaded.at(-1)?.at.n !== waking.n)
        return void board.apply(change, workId, found, { kind: "dropped" });
      if (!recorded) loaded = loaded.filter(({ at }) => !inbox.feed.isAcknowledged(at));
      const work = recorded ?? this.#shaped(change, found, loaded, replyTo);
      if (board.apply(change, workId, work, { kind: "taken", turn })) begin(change, turn.turnId);
    });
    if (status === "unconfirmed") board.applySoon(workId, { kind: "given-back", turnId: turn.turnId });
    if (status !== "stored") throw new StoreUnavailable("a turn couldn't be recorded");
    const open = board.open.get(turn.turnId);
    return open && { turn: open, loaded };
  }

  /** New work holds the events that were loaded, and counts the others. */
  #shaped(change: Change, work: Work, loaded: Loaded, replyTo: string | undefined): Work {
    const { sorter } = this.parts;
    const { id } = work.conversation;
    const kept = new Set(loaded.map(({ at }) => at.n));
    const leftOut = positionsOf(work).filter(({ n }) => !kept.has(n));
    sorter.passOver(change, id, leftOut);
    const eventIds = loaded.map(({ event }) => event.id);
    return { ...work, eventIds, replyTo, omitted: sorter.takeOmitted(change, id) };
  }

  /** Newest first, so that for `isNew` work it can stop at what is too old or too much. Gives them oldest first. */
  async #load(positions: Position[], isNew = false): Promise<Loaded> {
    const { inbox, sorter } = this.parts;
    const wanted = positions
      .slice(-1 - TURN_LIMITS.quietEvents)
      .filter((at) => !isNew || at === positions.at(-1) || !sorter.isTooOld(at));
    const loaded: Loaded = [];
    let charsLeft = isNew ? TURN_LIMITS.eventChars : Infinity;
    while (wanted.length > 0 && charsLeft > 0) {
      const some = wanted.splice(-LOADED_AT_ONCE).reverse();
      const entries = await Promise.all(some.map((at) => inbox.feed.serveOne(at)));
      for (const [index, at] of some.entries()) {
        const json = entries[index]?.json;
        if (json && (charsLeft -= json.length) < 0 && loaded.length > 0) continue;
        const event = json ? (JSON.parse(json) as InboxEvent) : await inbox.setAside.get(positionText(at));
        if (event) loaded.push({ at, event });
      }
    }
    return loaded.reverse();
  }

  /** The waking event if it can be replied to, or else the last message before it. */
  async #replyTo(loaded: Loaded): Promise<string | undefined> {
    const isSaid = (event?: InboxEvent) => event?.type === "message" || event?.type === "backlog";
    const waking = loaded.at(-1)?.event;
    if (waking?.type === "notice" && isSaid(await this.parts.inbox.repliedTo(waking.id))) return waking.id;
    return loaded.findLast(({ event }) => isSaid(event))?.event.id;
  }

  async #present(turn: OpenTurn, loaded: Loaded, signal: AbortSignal): Promise<TakenTurn | undefined> {
    const { board, states, shown, inbox, relay } = this.parts;
    const { workId, work } = turn;
    const { conversation, attempt, omitted, replyTo } = work;
    const { turnId } = work.turn;
    const events = loaded.map(({ event }) => event);
    const { turnIndex = 0, model } = shown.recordOf(turnId) ?? {};
    const said = events.findLast((event) => "content" in event);
    const userMessage = said && textOf(said.content);
    turn.callsInFlight++;
    try {
      const [transcript, injections] = await Promise.all([
        loadTranscript(events, (id) => inbox.blob(id)),
        relay.gatherContext({ turnId, turnIndex, conversationId: conversation.id, userMessage, model }),
      ]);
      if (signal.aborted) return undefined;
      turn.isHandedOut = true;
      const earlier = states.calls.list(workId, true);
      const prompt = promptOf(transcript, { attempt, omitted, earlier });
      return { turnId, workId, attempt, conversation, events, omitted, replyTo, prompt, earlier, injections };
    } finally {
      turn.heardAtMs = this.context.clock.nowMs();
      if (--turn.callsInFlight === 0 && !turn.isHandedOut)
        board.applySoon(workId, { kind: "given-back", turnId });
    }
  }
}
