import type { ToolInput } from "../contract/tool-inputs.js";
import { invalid, type Finding } from "../contract/wording.js";
import type { HistoryPage, PastMessage } from "../contract/wording/history.js";
import { ChronicleReader, END } from "../inbox/chronicle/reader.js";
import { hasRole, isRef, justBefore, msOf, TOPICS, type Ref } from "../inbox/chronicle/refs.js";
import { Channel } from "../lifecycle/channel.js";
import { parsePosition } from "../queue/event-log.js";
import { isoTime, nextTurn, type Clock } from "../util/clock.js";
import { isWithin, threadAt, type Confinement } from "./confinement.js";
import type { AgentParts } from "./parts.js";
import { isAllowed } from "./rereading.js";
import { asTheyReadNow, isSaid, wordsOf, type Said } from "./versions.js";

/** One call's work: entries looked at, characters loaded, and characters answered. */
const MOST = { entries: 5000, loaded: 16 << 20, answered: 1 << 20 };
const SEARCHED_AT_ONCE = 500;
const MOST_TERMS = 20;
/** Each term is a pass over a text, and a long text can be built to make every pass slow. */
const SCANNED_CHARS_AT_ONCE = 1 << 20;

type Question = ToolInput<"history">;

/** The bound that a cursor, or the id of an event, stands for. */
export function boundOf(before: string | undefined): string | undefined {
  if (before === undefined || isRef(before)) return before ?? END;
  const position = parsePosition(before.replace(/^r/, ""));
  return position && justBefore(position);
}

/** What the agent heard and said. `turn`: the one whose channel it must keep to. Throws StoreUnavailable. */
export async function readHistory(
  agent: AgentParts,
  question: Question,
  turn?: Confinement,
): Promise<Finding> {
  const { context, inbox } = agent;
  const below = boundOf(question.before);
  if (below === undefined) return invalid("before must be an earlier answer's before, or a message's id");
  const terms = [...new Set(question.query?.toLowerCase().match(/\S+/g))];
  if (terms.length > MOST_TERMS) return invalid(`query can have at most ${MOST_TERMS} words`);
  const topics = await topicsOf(agent, question, turn);
  if (!Array.isArray(topics)) return topics;
  await inbox.backfill.runForReader();
  const incomplete = !inbox.backfill.isDone || undefined;

  const searched = terms.length > 0;
  const hasAllTerms = matcherOf(context.clock, terms);
  const isWanted = async (said: Said) =>
    isAllowed(agent, said) &&
    (!turn || isWithin(agent.channels, turn, said)) &&
    (!searched || hasAllTerms(said));
  const page = await pageOf(new ChronicleReader(inbox.chronicle), {
    topics,
    below,
    isWanted,
    searched,
    limit: question.limit,
  });
  const { retentionDays } = inbox.settings.current;
  return { kind: "history-page", page: { ...page, incomplete }, searched, retentionDays, confined: !!turn };
}

async function topicsOf(
  { channels, inbox }: AgentParts,
  question: Question,
  turn?: Confinement,
): Promise<string[] | Finding> {
  const { channelId, serverId = turn?.serverId, threadId } = question;
  const named = channelId === undefined ? undefined : await channels.find({ channelId, serverId });
  if (named && !(named instanceof Channel)) return named;
  if (named?.removedBy === "operator") return { kind: "history-not-allowed", asked: channelId ?? "" };
  const place = named?.place ?? turn;
  if (!place) return threadId === undefined ? [TOPICS.all] : invalid("threadId needs its channelId");
  if (turn && (place.serverId !== turn.serverId || place.channelId !== turn.channelId))
    return { kind: "confined" };

  const key = inbox.chronicle.keyOf(place);
  const topics = [threadId === undefined ? TOPICS.channel(key) : TOPICS.thread(key, threadId)];
  // A thread that is listed as a channel is posted to as that channel, even while it is heard in its parent.
  const listed = threadAt(channels, { ...place, threadId: threadId ?? turn?.threadId });
  if (listed && (!turn || (threadId ?? turn.threadId) === turn.threadId))
    topics.push(TOPICS.channel(inbox.chronicle.keyOf(listed.place)));
  return topics;
}

function matcherOf(clock: Clock, terms: string[]): (said: Said) => Promise<boolean> {
  let scanned = 0;
  return async (said) => {
    const text = `${said.type === "post" ? "" : (said.author?.name ?? "")} ${wordsOf(said)}`.toLowerCase();
    for (const term of terms) {
      scanned += text.length;
      if (scanned > SCANNED_CHARS_AT_ONCE) {
        scanned = 0;
        await nextTurn(clock);
      }
      if (!text.includes(term)) return false;
    }
    return true;
  };
}

interface Search {
  topics: string[];
  below: string;
  limit: number;
  searched: boolean;
  isWanted(said: Said): Promise<boolean>;
}

/** It looks for one message more than it gives, to know whether there are earlier ones. */
async function pageOf(reader: ChronicleReader, search: Search): Promise<HistoryPage> {
  const { topics, limit, searched } = search;
  const messages: PastMessage[] = [];
  let { below } = search;
  let [looked, chars] = [0, 0];
  let refs: Ref[] = [];
  while (looked < MOST.entries && reader.chars < MOST.loaded) {
    if (refs.length === 0)
      refs = await reader.latest(topics, searched || looked > 0 ? SEARCHED_AT_ONCE : limit + 1, below);
    if (refs.length === 0) return { messages: messages.reverse() };
    const said = refs.filter((ref) => hasRole(ref, "said"));
    const items = await reader.loadSome(said);
    const wanted: [Ref, Said][] = [];
    for (const [index, item] of items.entries())
      if (isSaid(item) && (await search.isWanted(item))) wanted.push([said[index] ?? "", item]);
    for (const [index, message] of (
      await asTheyReadNow(reader, wanted, searched ? "last" : "first")
    ).entries()) {
      if (!message) continue;
      if (messages.length === limit || chars > MOST.answered)
        return { messages: messages.reverse(), before: below };
      messages.push(message);
      chars += JSON.stringify(message.content).length;
      below = wanted[index]?.[0] ?? below;
    }
    const firstLeft = said[items.length];
    const done = refs.splice(0, firstLeft === undefined ? Infinity : refs.indexOf(firstLeft));
    below = done.at(-1) ?? below;
    looked += done.length;
  }
  return { messages: messages.reverse(), before: below, lookedBackTo: isoTime(msOf(below)) };
}
