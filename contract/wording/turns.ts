import type { ContentBlock } from "../events.js";
import type { Trouble } from "../troubles.js";
import type { EarlierCall, TakenTurn } from "../turns.js";
import { counted, cut, named, oneLine } from "./phrases.js";

const CALLS_IN_PROMPT = 20;
const CHARS_IN_PROMPT = 1000;

/** What `earlier` says when it can't give a call's result. */
export const IN_PLACE_OF_RESULT = {
  withheld: "This tool has already run. Its result is not shown.",
  unknown: "This call was made, and its result isn't known. It may have taken effect.",
  notRun: "This call was not run.",
  tooLong: "This was too long to keep.",
};

export function notOpenText(end: string): string {
  if (end === "unknown") return "There is no turn with this id, or it ended long ago.";
  if (end === "silent") return "The turn was silent for too long and has failed, so nothing was done.";
  return `The turn has ended${end === "ending" ? "" : ` as ${end}`}, so nothing was done.`;
}

// A result can hold anyone's words, so it stays one quoted line.
const brief = (value: unknown) => oneLine(cut(JSON.stringify(value), CHARS_IN_PROMPT));

const lineOf = ({ tool, arguments: args, result }: EarlierCall) =>
  `- ${named(tool)} ${brief(args)} → ${typeof result === "string" ? result : `${result.code}: ${brief(result.data.result ?? result.text)}`}`;

function retryText(attempt: number, earlier: EarlierCall[]): string {
  const opening = `This is attempt ${attempt} at these events, because the last one didn't finish.`;
  if (earlier.length === 0) return opening;
  const left = earlier.length - CALLS_IN_PROMPT;
  return [
    `${opening} Earlier attempts made these calls. Don't repeat what they did, or say again in other words what they posted.`,
    ...(left > 0 ? [`- ${counted(left, "earlier call")}, not shown`] : []),
    ...earlier.slice(-CALLS_IN_PROMPT).map(lineOf),
  ].join("\n");
}

/** A turn's events as the model reads them, with what this host has to say about them. */
export function promptOf(
  transcript: ContentBlock[],
  { attempt, omitted, earlier }: Pick<TakenTurn, "attempt" | "omitted" | "earlier">,
): ContentBlock[] {
  const prompt = [...transcript];
  if (omitted > 0)
    prompt.unshift({
      type: "text",
      text: `Not shown: ${counted(omitted, "earlier event")} that didn't wake you.`,
    });
  if (attempt > 1) prompt.push({ type: "text", text: retryText(attempt, earlier) });
  return prompt;
}

export function workTroubles(
  agentId: string,
  {
    parkedCount: parked,
    hasRoomToPark,
    isFull,
  }: { parkedCount: number; hasRoomToPark: boolean; isFull: boolean },
): Trouble[] {
  if (parked === 0 && !isFull) return [];
  const turns = `/admin/agents/${encodeURIComponent(agentId)}/turns`;
  const fix = `See why in the console's Work tab, and retry or drop it there. Or GET ${turns}?state=${isFull ? "waiting" : "parked"}, then POST ${turns}/{workId}/retry or /drop.`;
  const overflow = hasRoomToPark ? "" : " No more can be, so work that fails now holds up its conversation.";
  const text = isFull
    ? "No new work is handed out, because too much is running or waiting for another attempt."
    : `${counted(parked, "piece")} of work failed and ${parked === 1 ? "is" : "are"} parked, unanswered.${overflow}`;
  return [{ code: isFull ? "work-full" : "work-parked", level: "fail", text, fix }];
}
