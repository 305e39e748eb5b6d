import { textOf } from "../contract/events.js";
import type { DraftView } from "../contract/posts.js";
import { outcomeOf, invalid, notSaved, type Finding } from "../contract/wording.js";
import { cut, named } from "../contract/wording/phrases.js";
import { StoreUnavailable } from "../queue/agent-store.js";
import type { Acceptance, Planned, Terms } from "./acceptance.js";
import { isDestination, type NoDestination } from "./destinations.js";
import { outcomesOf, viewOf, type Answer } from "./endings.js";
import type { Outbox } from "./outbox/outbox.js";
import {
  hasFailed,
  isEnded,
  type Address,
  type Destination,
  type Draft,
  type Ended,
  type Waiting,
} from "./records.js";

const LISTED_CHARS = 500;
const byPart = new Intl.Collator("en", { numeric: true });

export interface Resending extends Terms {
  /** Another destination than the draft's own. */
  to?: Address;
  confirmDuplicate?: boolean;
}

const noSuchDraft = (id: string): Finding => invalid(`you have no draft ${named(id)}`);

/** Words that weren't posted. A draft is its post's record, so a retry and a resend can't both post it. */
export class Drafts {
  constructor(
    private readonly outbox: Outbox,
    private readonly acceptance: Acceptance,
  ) {}

  /** The newest, oldest first. */
  list(
    limit: number,
    skipNewest = 0,
    isShown: (draft: Draft) => boolean = () => true,
  ): Extract<Finding, { kind: "draft-list" }> {
    const { ledger } = this.outbox;
    const shown = [...ledger.drafts.entries()].filter(([, draft]) => isShown(draft));
    const drafts = shown
      .sort(
        ([a, one], [b, other]) => one.ended.acceptedAtMs - other.ended.acceptedAtMs || byPart.compare(a, b),
      )
      .slice(-limit - skipNewest, -skipNewest || undefined)
      .map(([id, draft]) => draftView(id, ledger.waiting.get(id) ?? draft.ended, draft, LISTED_CHARS));
    return { kind: "draft-list", drafts, total: shown.length };
  }

  /** Whether all of these that are drafts pass the test. */
  every(ids: string[], test: (draft: Draft) => boolean): boolean {
    return ids.flatMap((id) => this.outbox.ledger.drafts.get(id) ?? []).every(test);
  }

  /** Throws StoreUnavailable. */
  read(ids: string[]): Promise<Finding> {
    const { ledger, context } = this.outbox;
    return context.store.withLookups(async (lookups) => {
      await ledger.archive.load(lookups, ids);
      const drafts: DraftView[] = [];
      for (const id of ids) {
        const record = ledger.find(id);
        const draft = ledger.drafts.get(id);
        if (!record || (!draft && (!isEnded(record) || hasFailed(record)))) return noSuchDraft(id);
        drafts.push(draftView(id, record, draft));
      }
      return { kind: "draft-list", drafts, total: drafts.length };
    });
  }

  async dismiss(ids: string[]): Promise<Finding> {
    const { ledger, context } = this.outbox;
    const { status, value } = await context.store.change("refuse", (change): Finding => {
      const drafts: DraftView[] = [];
      for (const id of ids) {
        const draft = ledger.drafts.get(id);
        if (!draft) return noSuchDraft(id);
        if (ledger.waiting.get(id)) {
          return invalid(`draft ${named(id)} is on its way; the posts tool can cancel it`);
        }
        drafts.push(draftView(id, draft.ended, draft, LISTED_CHARS));
      }
      for (const id of ids) ledger.dropDraft(change, id);
      return { kind: "drafts-dismissed", drafts };
    });
    return status === "stored" ? value : notSaved(status);
  }

  /** Verbatim, and in the order given. */
  async resend(ids: string[], resending: Resending): Promise<Finding> {
    const answers: Answer[] = [];
    // Earlier drafts may be on their way, so a failed read can only be this one's answer.
    for (const id of ids) answers.push(...(await this.#resend(id, resending).catch(notRead)));
    return { kind: "post-parts", parts: await outcomesOf(answers) };
  }

  #resend(id: string, resending: Resending): Promise<Answer[]> {
    const { ledger, context, destinations } = this.outbox;
    return context.store.withLookups(async (lookups) => {
      await ledger.archive.load(lookups, [id]);
      const found = await destinations.resolve(resending.to ?? ledger.drafts.get(id)?.address ?? {});
      const { status, answers } = await this.acceptance.accept(resending, () => [
        this.#plan(id, found, resending),
      ]);
      // The dismissal that it saw may have failed along with it.
      const dismissed = answers.some((answer) => "kind" in answer && answer.kind === "invalid-arguments");
      return dismissed && status !== "stored" ? [{ kind: "not-read" }] : answers;
    });
  }

  /** `found`: where the draft goes if it has no destination of its own, or is given another. */
  #plan(id: string, found: Destination | NoDestination, { to, confirmDuplicate }: Resending): Planned {
    const { ledger } = this.outbox;
    const record = ledger.find(id);
    const draft = ledger.drafts.get(id);
    if (isEnded(record) && !hasFailed(record))
      return {
        kind: "posted",
        requestId: id,
        place: record.route.place,
        receipt: record.ending,
        already: true,
      };
    if (!draft) return noSuchDraft(id);
    const underWay = ledger.live.get(id);
    if (underWay) return underWay;
    const { ended: earlier, words } = draft;
    if (earlier.ending.state === "unconfirmed" && !confirmDuplicate)
      return { kind: "draft-in-doubt", draftId: id };
    const route = (to ? undefined : earlier.route) ?? found;
    return isDestination(route)
      ? { id, identity: earlier.identity, words, route, earlier }
      : { kind: "post-report", requestId: id, told: outcomeOf(route), draft: "kept" };
  }
}

function notRead(error: unknown): Finding[] {
  if (error instanceof StoreUnavailable) return [{ kind: "not-read" }];
  throw error;
}

function draftView(
  id: string,
  record: Waiting | Ended,
  draft: Draft | undefined,
  mostChars = Infinity,
): DraftView {
  const { state, serverId, channelId, messageId } = viewOf(id, record);
  const text = draft && textOf(draft.words.content);
  const told = draft?.ended.ending.told;
  return {
    id,
    text: text && cut(text, mostChars),
    truncated: (text?.length ?? 0) > mostChars || undefined,
    reason: told?.code,
    explanation: told?.text,
    state,
    serverId,
    channelId,
    messageId,
  };
}
