import { DECISION_WORDING } from "./wording/decision.js";
import { DECLINE_WORDING } from "./wording/decline.js";
import { GENERAL_WORDING } from "./wording/general.js";
import { HISTORY_WORDING } from "./wording/history.js";
import { INBOX_WORDING } from "./wording/inbox.js";
import { LOOKUP_WORDING } from "./wording/lookup.js";
import { RELAY_WORDING } from "./wording/relay.js";
import { REMINDER_WORDING } from "./wording/reminders.js";
import { RESOURCE_WORDING } from "./wording/resources.js";
import { SPEECH_WORDING } from "./wording/speech.js";
import { storeObstacle } from "./obstacle.js";
import type { Outcome } from "./outcome.js";

/** The one table from what happened to what the agent is told. */
const WORDING = {
  ...GENERAL_WORDING,
  ...LOOKUP_WORDING,
  ...DECISION_WORDING,
  ...DECLINE_WORDING,
  ...SPEECH_WORDING,
  ...INBOX_WORDING,
  ...HISTORY_WORDING,
  ...REMINDER_WORDING,
  ...RELAY_WORDING,
  ...RESOURCE_WORDING,
};

type Kind = keyof typeof WORDING;

/** What happened, as data. The type is derived from the table, so none can lack its words. */
export type Finding<K extends Kind = Kind> = {
  [P in K]: { kind: P } & Parameters<(typeof WORDING)[P]>[0];
}[K];

export function outcomeOf(finding: Finding): Outcome {
  return (WORDING[finding.kind] as (finding: Finding) => Outcome)(finding);
}

/** `problem` is a clause without its full stop. */
export const invalid = (problem: string) => ({ kind: "invalid-arguments", problem }) as const;

/** For a change to the agent's own state that wasn't, or may not have been, stored. */
export const notSaved = (status: "refused" | "unconfirmed") =>
  ({ kind: "not-saved", obstacle: storeObstacle(status) }) as const;
