import { LRUCache } from "lru-cache";
import { RECORD_WAIT_MS, type EndedState } from "../../contract/posts.js";
import { outcomeOf, type Finding } from "../../contract/wording.js";
import { noticeText, type PutBack } from "../../contract/wording/post.js";
import type { ExpectedEcho, Inbox } from "../../inbox/inbox.js";
import type { AgentContext } from "../../queue/agent-context.js";
import type { Change } from "../../queue/change.js";
import { Alarm } from "../../reach/rpc/alarm.js";
import { report } from "../endings.js";
import type { Ledger } from "../ledger.js";
import type { Post } from "../post.js";
import { hasFailed, type Ended, type Ending } from "../records.js";
import { FailureStreaks } from "../troubles.js";

// Not `max`, which would allocate all of its slots at once.
const latestTries = () => new LRUCache<string, number>({ maxSize: 10_000, sizeCalculation: () => 1 });

export interface Aftermath {
  echo?: ExpectedEcho;
  putBack?: PutBack;
  /** The agent asked for this end, so it needn't be woken by it. */
  expected?: boolean;
  /** The server answered as it does when all is well, so this isn't counted as its failure. */
  asUsual?: boolean;
}

/** Someone decided against these words, so they make no draft. */
const isGivenUp = ({ state }: Ending) => state === "cancelled" || state === "rejected";

type NoticeManner = { expected?: boolean; late?: boolean };

/** Records how posts end, with their drafts and notices, and words the answer. */
export class Recorder {
  /** The unconfirmed posts that a late receipt can still settle: each id's latest try, by its `order`. */
  #awaitingReceipt?: LRUCache<string, number>;
  #alarm?: Alarm;
  readonly failures: FailureStreaks;

  constructor(
    private readonly context: AgentContext,
    private readonly ledger: Ledger,
    private readonly inbox: Inbox,
  ) {
    this.failures = new FailureStreaks(context);
  }

  end(post: Post, ending: Ending, { echo, expected, putBack }: Aftermath = {}): void {
    const { id, record, place } = post;
    const ended = this.#ended(post, ending);
    // A restart would find an expired post expired, and doubt an unconfirmed one again.
    const inLimbo = post.restartMaySend && (ending.state === "not-posted" || isGivenUp(ending));
    post.moveTo({
      is: "ending",
      answer: inLimbo ? { kind: "post-in-limbo", requestId: id, place, putBack } : report(id, ended),
    });
    void this.context.store.change("retry", (change) => {
      this.ledger.waiting.delete(change, id);
      echo?.settle(change, ending.messageId, ending.state === "not-posted");
      const answer = report(id, ended, this.#file(change, post, ended, post.detached, post.replaces));
      if (post.detached) this.#notify(change, post, answer, ending, { expected });
      change.afterCommit(() => {
        this.ledger.live.delete(id);
        post.moveTo({ is: "ended", answer });
      });
    });
    const { trace } = this.context;
    const { serverId, channelId } = place;
    if (ending.state === "posted") trace({ type: "post:posted", requestId: id, serverId, channelId });
    else trace({ type: "post:failed", ...post.ids, state: ending.state, code: ending.told.code });
    if (ending.state === "unconfirmed") (this.#awaitingReceipt ??= latestTries()).set(id, record.order);
    else this.#awaitingReceipt?.delete(id);
    this.answerSoon(post);
  }

  /** Callers of an ending post wait only briefly for its end to be stored. */
  answerSoon(post: Post): void {
    const { store, clock } = this.context;
    const { lastAnswer } = post;
    if (!lastAnswer || !post.hasListeners) return;
    if (!store.mayAct) return post.tell(lastAnswer);
    post.answerByMs ??= clock.monotonicMs() + RECORD_WAIT_MS;
    (this.#alarm ??= new Alarm(clock, () => this.#answerOverdue())).setBy(post.answerByMs);
  }

  /** A receipt that came after its post had ended unconfirmed. */
  settleLate(post: Post, ending: Ending): void {
    const { id, record } = post;
    if (ending.state === "posted") this.failures.note(post.place.serverId, ending);
    const resent = (this.ledger.live.get(id) ?? post) !== post;
    if (resent || this.#awaitingReceipt?.peek(id) !== record.order) return;
    this.#awaitingReceipt.delete(id);
    const { state } = ending;
    if (state === "unconfirmed" || (record.doubt && state !== "posted")) return;
    const ended = this.#ended(post, ending);
    void this.context.store.change("retry", (change) => {
      const draft = this.#file(change, post, ended, true, "unconfirmed");
      this.#notify(change, post, report(id, ended, draft), ending, { late: true });
    });
    this.context.trace({ type: "post:settled-late", ...post.ids, state });
  }

  #answerOverdue(): void {
    const nowMs = this.context.clock.monotonicMs();
    for (const post of this.ledger.live.values()) {
      const { answerByMs, lastAnswer } = post;
      if (answerByMs === undefined || !lastAnswer) continue;
      if (answerByMs <= nowMs) post.tell(lastAnswer);
      else this.#alarm?.setBy(answerByMs);
    }
  }

  #ended({ record: { identity, route, acceptedAtMs, approved } }: Post, ending: Ending): Ended {
    // The compiler checks a union of records one kind at a time, and either kind is made here.
    return {
      identity,
      route,
      acceptedAtMs,
      approved,
      endedAtMs: this.context.clock.nowMs(),
      ending,
    } as Ended;
  }

  /** `unheard`: the caller no longer has the words at hand. */
  #file(change: Change, { id, record }: Post, ended: Ended, unheard: boolean, replaces?: EndedState) {
    const { ledger } = this;
    const { words, doubt, route } = record;
    if (!hasFailed(ended)) {
      this.context.usage.add(route.place.serverId, "posts", 1);
      ledger.file(change, id, ended, words, replaces);
      ledger.dropDraft(change, id);
      return undefined;
    }
    const kept = doubt && ended.ending.state !== "unconfirmed" ? { ...ended, ending: doubt } : ended;
    ledger.file(change, id, kept, words, replaces);
    const wanted = (words.speech || unheard) && !isGivenUp(ended.ending);
    return wanted || ledger.drafts.get(id) ? ledger.keepDraft(change, id, { ended: kept, words }) : undefined;
  }

  #notify(change: Change, post: Post, finding: Finding, { state }: Ending, how: NoticeManner): void {
    const told = outcomeOf(finding);
    const { serverId, channelId } = told.data as { serverId: string; channelId: string };
    this.inbox.append(change, {
      type: "notice",
      wake: state !== "posted" && !how.expected,
      code: told.code,
      text: noticeText(post.id, told, how.late ?? false),
      serverId,
      channelId,
      data: {
        ...told.data,
        threadId: post.record.route.threadId,
        state,
        effect: told.effect,
        next: told.next,
      },
    });
  }
}
