import type { Cancellation } from "../util/cancellation.js";
import { storeObstacle } from "../contract/obstacle.js";
import { SPEECH_LIMITS } from "../contract/posts.js";
import { outcomeOf, type Finding } from "../contract/wording.js";
import { needsApproval } from "../lifecycle/approval.js";
import { needsOpen } from "../lifecycle/decide.js";
import { StoreUnavailable } from "../queue/agent-store.js";
import type { Change, ChangeStatus } from "../queue/change.js";
import { isDestination, type NoDestination } from "./destinations.js";
import { failure, notPosted, outcomesOf, report, type Answer } from "./endings.js";
import { fingerprint } from "./keys.js";
import { busyWith, closesOf, isTemporary, postObstacle } from "./outbox/clearance.js";
import type { Outbox } from "./outbox/outbox.js";
import { Post } from "./post.js";
import type { PostRates } from "./rate.js";
import { hasFailed, isEnded } from "./records.js";
import type { Address, Destination, Ended, Failed, Failure, Identity, Waiting, Words } from "./records.js";

export interface Submission {
  id: string;
  identity: Identity;
  words: Words;
  address?: Address;
  route: Destination | NoDestination;
  /** The failed post that this tries again. */
  earlier?: Failed;
}

/** The posts of one piece of work, by a hash of their words and place. */
export interface SaidByWork {
  get(hash: string): string | undefined;
  includes(requestId: string): boolean;
  /** Throws if the turn has ended meanwhile, so that the change does nothing. */
  set(change: Change, hash: string, requestId: string): void;
}

export interface Terms {
  /** The caller's key. */
  requestId?: string;
  /** The turn that the words belong to. */
  turnId?: string;
  traceparent?: string;
  /** With it, the same words to the same place are posted once, under whatever key. */
  said?: SaidByWork;
  whenDown?: "refuse" | "queue";
  expiresInSeconds?: number;
  cancellation?: Cancellation;
}

/** New words, a post under way to join, or an answer that is known already. */
export type Planned = Submission | Post | Finding;

/** One answer, once it is known whether the change was stored. */
type AnswerOnceStored = (status: ChangeStatus) => Answer;

export interface Submitted {
  status: ChangeStatus;
  /** One for each submission. */
  answers: Answer[];
}

interface Extras {
  /** Recorded in the same change as the words. */
  addAck?: (change: Change) => void;
  /** The answer to new words. A repeat still gets its first outcome. */
  refusal?: Finding;
}

/** Accepts or refuses words, once for each key. All that one call submits is recorded in one change. */
export class Acceptance {
  constructor(
    private readonly outbox: Outbox,
    private readonly rates: PostRates,
  ) {}

  /** Accepts what the key hasn't done yet, and answers the rest from its records. Throws StoreUnavailable. */
  submit(submissions: Submission[], terms: Terms, { addAck, refusal }: Extras): Promise<Submitted | Finding> {
    const { ledger, context } = this.outbox;
    const { requestId: key, said } = terms;
    const parts = Math.max(1, submissions.length);
    const isNew = key === undefined || ledger.isSurelyUnused(key, parts);
    const hashes = said ? submissions.map(hashOfWordsAndPlace) : [];
    const twinIds = () => hashes.flatMap((hash) => (hash && said?.get(hash)) ?? []);
    const plan = (change: Change, mayRepeat: boolean) => {
      addAck?.(change);
      // Lazily, so that each part sees the ones before it accepted.
      return submissions.values().map((each, index) => {
        const planned = mayRepeat ? this.#plan(each, refusal) : (refusal ?? each);
        const hash = hashes[index];
        if (planned instanceof Post || "kind" in planned || !said || !hash) return planned;
        return this.#saidBefore(change, each.id, said, hash) ?? planned;
      });
    };
    // Most words are said for the first time, and then there is nothing to load.
    if (isNew && twinIds().length === 0) return this.accept(terms, (change) => plan(change, false));

    return context.store.withLookups(async (lookups) => {
      const ids = key === undefined ? [] : await ledger.loadKey(lookups, key, parts);
      // One can be recorded while another loads. One that isn't committed yet needs no loading.
      for (const loaded = new Set<string>(); ;) {
        const twins = twinIds().filter((id) => !loaded.has(id));
        if (twins.length === 0) break;
        await ledger.archive.load(lookups, twins);
        for (const id of twins) loaded.add(id);
      }
      let reused = false;
      const submitted = await this.accept(terms, (change) => {
        reused = ids.some((id) => this.#standsForOtherWords(id, submissions, said));
        return reused ? [] : plan(change, key !== undefined);
      });
      // The first use may have come since the key was loaded, and with more parts.
      return reused && key !== undefined
        ? this.#keyReused(key, await ledger.loadKey(lookups, key))
        : submitted;
    });
  }

  /** `plan` runs in that change, so nothing can come between what it reads and the acceptance. */
  async accept(terms: Terms, plan: (change: Change) => Iterable<Planned>): Promise<Submitted> {
    const { ledger, context } = this.outbox;
    const { status, value: replies } = await context.store.change("refuse", (change) => {
      const accepted: Post[] = [];
      return Array.from(plan(change), (planned): AnswerOnceStored => {
        if (planned instanceof Post) return () => this.outbox.follow(planned);
        if ("kind" in planned) return () => planned;
        const post = this.#judge(change, planned, terms, accepted);
        if (!(post instanceof Post)) return this.#refuse(change, planned, post);
        accepted.push(post);
        ledger.waiting.set(change, post.id, post.record);
        if (post.replaces) ledger.archive.delete(change, post.id, post.replaces);
        this.outbox.add(post);
        return (stored) => (stored === "stored" ? this.#start(post, terms) : this.#withdraw(post, stored));
      });
    });
    return { status, answers: replies.map((reply) => reply(status)) };
  }

  #standsForOtherWords(id: string, submissions: Submission[], said: SaidByWork | undefined): boolean {
    const first = this.#recordOf(id);
    // A later attempt at a piece of work may word its reply anew, if the first wording certainly wasn't posted.
    if (!first || (isNotPosted(first) && said?.includes(id))) return false;
    const submission = submissions.find((each) => each.id === id);
    return !submission || !isRepeat(submission, first);
  }

  /** Only words that certainly weren't posted, and weren't given up, are tried again by a repeat. */
  #plan(submission: Submission, refusal: Finding | undefined): Planned {
    const { id, route } = submission;
    const earlier = this.#recordOf(id);
    if (!isEnded(earlier) || !hasFailed(earlier) || earlier.ending.state !== "not-posted")
      return this.#answerAgain(id) ?? refusal ?? submission;
    // A repeat that has lost its way goes where the first try was meant to.
    const lost = !isDestination(route) && route.kind === "no-destination";
    return refusal ?? { ...submission, earlier, route: lost ? (earlier.route ?? route) : route };
  }

  /** The answer for words that their work has said before. Otherwise it notes that `id` says them. */
  #saidBefore(change: Change, id: string, said: SaidByWork, hash: string): Post | Finding | undefined {
    const twinId = said.get(hash);
    const twin = twinId === undefined ? undefined : this.#recordOf(twinId);
    if (twinId !== undefined && !isNotPosted(twin))
      return this.#answerAgain(twinId) ?? { kind: "said-long-ago" };
    said.set(change, hash, id);
    return undefined;
  }

  /** A post counts as under way until its end is stored. */
  #recordOf(id: string): Waiting | Ended | undefined {
    const { ledger } = this.outbox;
    return ledger.live.get(id)?.record ?? ledger.find(id);
  }

  #answerAgain(id: string): Post | Finding | undefined {
    const { live, drafts } = this.outbox.ledger;
    const record = this.#recordOf(id);
    return isEnded(record) ? report(id, record, drafts.get(id) && "kept") : live.get(id);
  }

  async #keyReused(requestId: string, ids: string[]): Promise<Finding> {
    const parts = await outcomesOf(
      ids
        .flatMap((id) => this.#answerAgain(id) ?? [])
        .map((known) => (known instanceof Post ? this.outbox.follow(known) : known)),
    );
    const [first, second] = parts;
    if (!first) throw new StoreUnavailable("the key's first use wasn't stored");
    const original = second ? outcomeOf({ kind: "post-parts", parts, requestId }) : first;
    return { kind: "key-reused", requestId, original };
  }

  #judge(change: Change, submission: Submission, terms: Terms, accepted: Post[]): Post | Failure {
    const { outbox } = this;
    const { id, identity, words, route, earlier } = submission;
    if (!isDestination(route)) return failure("not-posted", route);
    const { place } = route;
    const channel = this.outbox.destinations.channelAt(place);
    if (!channel) return notPosted({ place, obstacle: { code: "server-gone" } });

    const held = needsApproval(channel, route.threadId);
    const queueWhenDown = held || terms.whenDown === "queue";
    const met = postObstacle(channel, route);
    // Whether the store is back is for the commit to find out.
    const clear = !met || met.code === "store-refused";
    const obstacle = clear || (queueWhenDown && isTemporary(met)) ? this.rates.obstacleTo(channel) : met;
    if (obstacle) return notPosted({ place, obstacle });
    // Parts for one server leave in turn, so that a crash leaves at most one of them in doubt.
    const previous = accepted.findLast(({ record }) => record.route.place.serverId === place.serverId);
    const atOnce =
      clear &&
      !held &&
      !previous &&
      outbox.isClear(place) &&
      !busyWith(channel) &&
      !(words.speech && needsOpen(channel));
    if (!atOnce && !(held ? outbox.held : outbox.queued).hasRoomFor(words))
      return notPosted({ place, obstacle: { code: "outbox-full" } });

    this.rates.count(change, channel);
    const nowMs = outbox.context.clock.nowMs();
    const { expiresInSeconds = SPEECH_LIMITS[held ? "heldExpirySeconds" : "defaultExpirySeconds"] } = terms;
    const record = {
      state: held ? "held" : atOnce ? "leaving" : "accepted",
      identity,
      words,
      route,
      order: outbox.nextOrder,
      acceptedAtMs: nowMs,
      deadlineMs: nowMs + Math.ceil(expiresInSeconds * 1000),
      closes: closesOf(channel),
      doubt: earlier?.ending.state === "unconfirmed" ? earlier.ending : undefined,
    } as const;
    return new Post(id, record, queueWhenDown, earlier?.ending.state, previous?.listen());
  }

  #refuse(change: Change, submission: Submission, ending: Failure): AnswerOnceStored {
    const { ledger, context, recorder } = this.outbox;
    const { id, identity, words, address, earlier } = submission;
    const route = isDestination(submission.route) ? submission.route : undefined;
    const nowMs = context.clock.nowMs();
    const ended = { identity, route, acceptedAtMs: nowMs, endedAtMs: nowMs, ending };
    let draft: "kept" | "no-room" | undefined;
    // A refusal now says nothing about an earlier sending, and mustn't replace a final outcome.
    if (earlier && earlier.ending.state !== "not-posted") draft = "kept";
    else {
      ledger.file(change, id, ended, words, earlier?.ending.state);
      if (words.speech || ledger.drafts.get(id))
        draft = ledger.keepDraft(change, id, { ended, words, address: route ? undefined : address });
    }
    return (status) => {
      if (route) recorder.failures.note(route.place.serverId, ending);
      else this.outbox.destinations.traceMissing(submission.route);
      return report(id, ended, status === "stored" ? draft : undefined);
    };
  }

  /** A caller that merely went away may come back with the same key, so only its own word stops a post. */
  #start(post: Post, { cancellation }: Terms): Answer {
    post.accepted();
    if (cancellation?.withdrawn) this.outbox.callOff(post);
    else if (cancellation) {
      // Last first, so that ending one post doesn't let the next leave.
      const earlier: (() => void) | undefined = cancellation.listen(() => {
        if (cancellation.withdrawn) this.outbox.callOff(post);
        earlier?.();
      });
    }
    return this.outbox.follow(post);
  }

  /** A record that may have been stored is followed by one that ends it. */
  #withdraw(post: Post, status: "refused" | "unconfirmed"): Answer {
    const ending = notPosted({ place: post.place, obstacle: storeObstacle(status) });
    if (status === "unconfirmed") this.outbox.end(post, ending);
    else this.outbox.discard(post, { kind: "post-report", requestId: post.id, told: ending.told });
    return this.outbox.follow(post);
  }
}

const isNotPosted = (record?: Waiting | Ended) => isEnded(record) && record.ending.state === "not-posted";

function hashOfWordsAndPlace({ words, route }: Submission): string | undefined {
  if (!isDestination(route)) return undefined;
  const content = words.content.map((block) => (block.type === "text" ? String(block.text).trim() : block));
  return fingerprint([content, route.place.serverId, route.place.channelId, route.threadId]);
}

/** Whether a submission has the words and the channel that its id already stands for. */
function isRepeat({ identity, route }: Submission, first: Waiting | Ended): boolean {
  if (first.identity.print !== identity.print) return false;
  if (first.identity.aim === identity.aim || !first.route) return true;
  // Such as the speech of a turn that we no longer know.
  if (!isDestination(route)) return route.kind === "no-destination";
  return (
    route.place.serverId === first.route.place.serverId &&
    route.place.channelId === first.route.place.channelId &&
    route.threadId === first.route.threadId
  );
}
