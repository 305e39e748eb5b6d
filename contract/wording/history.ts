import type { MessageEvent, InboxEvent } from "../events.js";
import { outcome, needsOperator } from "../outcome.js";
import { counted, named, sentences } from "./phrases.js";
import type { OwnPost } from "./transcript.js";

/** As it reads now. Its `id` can be a later call's `before`. */
export type PastMessage = (MessageEvent | Extract<InboxEvent, { type: "event" }> | OwnPost) & {
  id: string;
  own?: true;
  edited?: true;
  requestId?: string;
  /** An own post that may or may not have been posted. */
  unconfirmed?: true;
};

export interface HistoryPage {
  /** Oldest first. */
  messages: PastMessage[];
  /** Where to go on. Absent when there is nothing earlier. */
  before?: string;
  /** Set when it stopped before the page was full: it has seen nothing older than this. */
  lookedBackTo?: string;
  /** Some stored events aren't indexed yet. */
  incomplete?: true;
}

export interface HistoryFound {
  page: HistoryPage;
  searched: boolean;
  retentionDays: number;
  /** A turn limited it to one channel. */
  confined: boolean;
}

function howFar({ page: { before, lookedBackTo }, retentionDays }: HistoryFound): string {
  if (before === undefined)
    return `Nothing earlier is kept; history lasts at most ${counted(retentionDays, "day")}.`;
  const goOn = `call again with before: ${named(before)}.`;
  return lookedBackTo
    ? `This call looked back only to ${lookedBackTo}. To look further, ${goOn}`
    : `For earlier ones, ${goOn}`;
}

export const HISTORY_WORDING = {
  "history-page": (found: HistoryFound) => {
    const { page, searched, confined } = found;
    const text = sentences(
      `${counted(page.messages.length, searched ? "matching message" : "message")}${confined ? " in this turn's channel" : ""}, oldest first.`,
      page.incomplete
        ? "Messages from before this host's upgrade are still being indexed, so some may be missing; call again shortly."
        : howFar(found),
    );
    return outcome("done", "none", page.incomplete ? "retry-later" : "none", text, {
      ...page,
      more: page.before !== undefined,
    });
  },

  confined: (_found: object) =>
    needsOperator(
      "not-permitted",
      "Nothing was done: this call reaches beyond the turn's own channel, which history can read. Only the operator can allow more.",
    ),

  "tool-unconfined": ({ tool }: { tool: string }) =>
    needsOperator(
      "not-permitted",
      `Nothing was done: ${named(tool)} could reach beyond the turn's own channel, which history can read. The operator can allow it in turns by naming it in its server's tools.allow.`,
    ),

  "history-not-allowed": ({ asked }: { asked: string }) =>
    needsOperator(
      "not-permitted",
      `The operator doesn't allow channel ${named(asked)}, so nothing was read.`,
    ),
};
