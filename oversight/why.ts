import type { InboxEvent } from "../contract/events.js";
import type { WhyStep } from "../contract/operator-views.js";
import { named } from "../contract/wording/phrases.js";
import { DROPPED, replyText, turnText, wakeText } from "../contract/wording/why.js";
import { isVersion } from "../inbox/chronicle/chronicle.js";
import type { DroppedNote } from "../inbox/chronicle/notes.js";
import { ChronicleReader, type Item } from "../inbox/chronicle/reader.js";
import { isFrom, msOf, TOPICS, type Ref } from "../inbox/chronicle/refs.js";
import { changeIn, DELETED, EDITED } from "../inbox/tags.js";
import { START } from "../queue/event-log.js";
import { isoTime } from "../util/clock.js";
import type { AgentParts } from "./parts.js";

/** Of each kind of entry, the newest. */
const MOST_ENTRIES = 200;
const MOST_LOADED_CHARS = 32 << 20;

interface Question {
  messageId?: string;
  /** In place of `messageId`. */
  eventId?: string;
  serverId?: string;
  channelId?: string;
}

type Talk = Extract<InboxEvent, { type: "message" | "event" }>;
type Told = Omit<WhyStep, "at">;

const isTalk = (item: Item): item is Talk => item.type === "message" || item.type === "event";
const channelOf = (item: Item) => ("channelId" in item ? item.channelId : undefined);

/** What became of one message, in order. Empty if nothing is on record. Throws StoreUnavailable. */
export async function explain(agent: AgentParts, question: Question): Promise<WhyStep[]> {
  const { context, inbox } = agent;
  await inbox.backfill.runForReader();
  const reader = new ChronicleReader(inbox.chronicle);
  const story = new Story(reader);
  await story.begin(agent, question);
  // A notice or a backlog can wake the agent for it, and a turn then takes that.
  await story.follow(story.eventIds.map(TOPICS.event));
  await story.follow(story.eventIds.map(TOPICS.event));
  await story.follow(story.turnIds.map(TOPICS.turn));

  const steps = story.entries.flatMap(([ref, item]) =>
    stepsOf(item, story.subjects.has(ref)).map((step) => ({ at: isoTime(msOf(ref)), ...step })),
  );
  const at = isoTime(context.clock.nowMs());
  return [...steps, ...presentOf(agent, story).map((step) => ({ at, ...step }))];
}

/** The entries that bear on one message. */
class Story {
  /** Those that are the message itself. */
  readonly subjects = new Set<Ref>();
  /** Undefined stands for an event that is gone. */
  readonly #items = new Map<Ref, Item | undefined>();
  cutShort = false;

  constructor(private readonly reader: ChronicleReader) {}

  /** Oldest first. */
  get entries(): [Ref, Item | undefined][] {
    return [...this.#items].sort(([a], [b]) => (a < b ? -1 : 1));
  }

  get items(): Item[] {
    return this.entries.flatMap(([, item]) => item ?? []);
  }

  get eventIds(): string[] {
    return this.items.flatMap((item) => ("id" in item ? item.id : []));
  }

  get turnIds(): string[] {
    return [...new Set(this.items.flatMap((item) => (item.type === "turn" ? (item.turnId ?? []) : [])))];
  }

  async begin({ inbox }: AgentParts, { messageId, eventId, serverId, channelId }: Question): Promise<void> {
    const event = eventId === undefined ? undefined : await inbox.event(eventId);
    const ref = event && inbox.chronicle.refOf(event);
    if (ref) this.#items.set(ref, event);
    if (messageId !== undefined) {
      const narrowed = serverId !== undefined && channelId !== undefined;
      const channel = narrowed ? inbox.chronicle.keyOf({ serverId, channelId }) : "";
      const topics = [TOPICS.versions(messageId, channel), TOPICS.mentions(messageId, channel)];
      const refs = await this.reader.under(topics, MOST_ENTRIES);
      await this.#load(refs);
      const isElsewhere = (item?: Item) =>
        item
          ? (serverId ?? item.serverId) !== item.serverId ||
            (channelId ?? channelOf(item)) !== channelOf(item)
          : !narrowed && (serverId ?? channelId) !== undefined;
      for (const each of refs) {
        const item = this.#items.get(each);
        if (isElsewhere(item)) this.#items.delete(each);
        else if (!item && !this.cutShort && !isFrom(each, "note")) this.#items.set(each, undefined);
      }
    }
    for (const each of this.#items.keys()) this.subjects.add(each);
  }

  async follow(topics: string[]): Promise<void> {
    await this.#load(await this.reader.latest(topics, MOST_ENTRIES));
  }

  async #load(refs: Ref[]): Promise<void> {
    this.cutShort ||= refs.length >= MOST_ENTRIES;
    for await (const [ref, item] of this.reader.load(refs.filter((each) => !this.#items.has(each)))) {
      this.#items.set(ref, item);
      if (this.reader.chars > MOST_LOADED_CHARS) return void (this.cutShort = true);
    }
  }
}

function stepsOf(item: Item | undefined, isSubject: boolean): Told[] {
  if (!item) {
    const text =
      "It arrived, but its event is gone: replaced or taken back before it was read, or dropped to make room.";
    return [{ step: "arrived", text }];
  }
  const where = { serverId: item.serverId, channelId: channelOf(item) };
  switch (item.type) {
    case "message":
    case "event":
      return arrivalOf(item).map((step) => ({ ...step, ...where, eventId: item.id }));
    case "backscrolled":
      return [];
    case "dropped":
      return droppedOf(item).map((step) => ({ ...step, ...where }));
    case "turn":
      return [
        {
          step: item.turnId === undefined ? item.phase : item.phase === "started" ? "turn" : "turn-ended",
          text: turnText(item),
          turnId: item.turnId,
        },
      ];
    case "post":
      return [
        {
          step: isSubject ? "own-post" : item.state,
          text: replyText(item),
          ...where,
          requestId: item.requestId,
        },
      ];
    default: {
      const what =
        item.type === "notice" ? `The notice ${named(item.code)}` : `The event of type ${item.type}`;
      const text = `${what}, event ${item.id}, ${item.wake ? "woke" : "didn't wake"} the agent.`;
      return [{ step: item.wake ? "woke" : "quiet", text, eventId: item.id }];
    }
  }
}

const fromWhere = (serverId: string | undefined, channel: string | undefined, author: string | undefined) =>
  `${author === undefined ? "" : ` from author ${named(author)}`}${channel === undefined ? "" : ` in ${named(channel)}`} on server ${named(serverId ?? "")}`;

function arrivalOf(event: Talk): Told[] {
  const isMessage = event.type === "message";
  const from = fromWhere(event.serverId, isMessage ? event.channelLabel : undefined, event.author?.id);
  const changed = changeIn(event.tags);
  let [step, what] = [
    "arrived",
    isMessage && event.recovered ? "It was recovered from history" : "It arrived",
  ];
  if (changed === EDITED) [step, what] = ["edited", "An edit of it arrived"];
  else if (changed === DELETED) [step, what] = ["deleted", "Its deletion arrived"];
  else if (isMessage && !isVersion(event))
    [step, what] = ["mentioned", "A reaction or a summary arrived under its id"];
  const arrived = { step, text: `${what}${from}, as event ${event.id}.` };
  const woke = event.wake && !event.audience;
  if (step !== "arrived" && step !== "edited" && !woke) return [arrived];
  return [arrived, { step: woke ? "woke" : "quiet", text: wakeText(woke, event.wakeReason, event.wakeRule) }];
}

function droppedOf({ reason, serverId, channelId, authorId }: DroppedNote): Told[] {
  const [step, text] = DROPPED[reason];
  const arrived = { step: "arrived", text: `It arrived${fromWhere(serverId, channelId, authorId)}.` };
  return reason === "retracted" ? [{ step, text }] : [arrived, { step, text }];
}

/** What hasn't ended, or never happened. */
function presentOf({ inbox, speech }: AgentParts, story: Story): Told[] {
  const { items, eventIds, turnIds } = story;
  const steps: Told[] = speech.posts
    .unfinished(
      ({ words: { replyTo = "", turnId = "" } }) => eventIds.includes(replyTo) || turnIds.includes(turnId),
    )
    .map((post) => ({ step: post.state, text: replyText(post), requestId: post.requestId }));
  const heard = items.find((item) => isTalk(item) && !item.audience);
  const isRunning = turnIds.some(
    (id) => !items.some((item) => item.type === "turn" && item.turnId === id && item.phase !== "started"),
  );
  if (isRunning) steps.push({ step: "running", text: "Its turn is still running." });
  else if (heard && "id" in heard && turnIds.length === 0) {
    steps.push(
      inbox.feed.isAcknowledged(inbox.feed.positionOf(heard.id) ?? START)
        ? { step: "acknowledged", text: "No turn took it, and it is no longer waiting in the inbox." }
        : {
            step: "waiting",
            text: "It is still in the inbox: no turn has taken it, and it isn't acknowledged.",
          },
    );
  }
  const hasReply = items.some((item) => item.type === "post") || steps.some(({ requestId }) => requestId);
  if (heard && !hasReply) steps.push({ step: "no-reply", text: "No post on record answers it." });
  if (story.cutShort)
    steps.push({ step: "incomplete", text: "There is more than can be shown. Name its server and channel." });
  if (!inbox.backfill.isDone)
    steps.push({
      step: "incomplete",
      text: "Events from before the upgrade are still being indexed. Ask again shortly.",
    });
  return steps;
}
