import { z } from "zod";
import { isoTime } from "../../util/clock.js";
import type { InboxEvent } from "../../contract/events.js";
import { LIMITS } from "../../contract/limits.js";
import { notSaved, type Finding } from "../../contract/wording.js";
import { reminderNotice, type ReminderView } from "../../contract/wording/reminders.js";
import type { AgentContext } from "../../queue/agent-context.js";
import type { Change } from "../../queue/change.js";
import type { Job } from "../../queue/jobs.js";
import type { Feed } from "../feed/feed.js";
import { digest, type TableOf } from "../state.js";
import { DM, hasTag, PRIVATE } from "../tags.js";

const EARLIEST = "earliest";
/** So that many that fall due together don't hold the thread. */
const FIRED_AT_ONCE = 100;

/** All that a reply needs of the event that a reminder is about, which may be trimmed before it is due. */
const aboutSchema = z.object({
  replyTo: z.string().optional(),
  serverId: z.string().optional(),
  channelId: z.string().optional(),
  threadId: z.string().optional(),
  privateTags: z.array(z.string()).optional(),
});
type About = z.infer<typeof aboutSchema>;

const reminderRecord = aboutSchema.extend({ note: z.string(), dueAtMs: z.number() });
type Reminder = z.infer<typeof reminderRecord>;

export const REMINDERS = {
  state: "reminders",
  name: "reminders",
  schema: reminderRecord,
  loses: "what the agent asked to be reminded of",
};

export function aboutEvent(event: InboxEvent): About {
  const privateTags = [DM, PRIVATE].filter((tag) => hasTag(event, tag));
  return {
    replyTo: event.id,
    serverId: event.serverId,
    channelId: event.type === "message" || event.type === "backlog" ? event.channelId : undefined,
    threadId: event.type === "message" ? event.threadId : undefined,
    privateTags: privateTags.length > 0 ? privateTags : undefined,
  };
}

/** What a reply to a reminder answers: an event in the place of the one it is about, and as private. */
export function answeredByReply(notice: Extract<InboxEvent, { type: "notice" }>): InboxEvent {
  const { id, at, wake, serverId, channelId } = notice;
  if (serverId === undefined) return notice;
  const { threadId, privateTags: tags = [] } = notice.data as About;
  const event = { id, at, wake, serverId, tags, content: [] };
  return channelId === undefined
    ? { ...event, type: "event" }
    : { ...event, type: "message", channelId, channelLabel: channelId, threadId };
}

const viewOf = (reminderId: string, { dueAtMs, ...rest }: Reminder): ReminderView => ({
  reminderId,
  at: isoTime(dueAtMs),
  ...rest,
});

/** Notes that the agent leaves for itself. Each becomes one waking notice, in the change that deletes it. */
export class Reminders {
  readonly #job: Job;

  constructor(
    private readonly context: AgentContext,
    private readonly table: TableOf<typeof REMINDERS>,
    private readonly feed: Feed,
  ) {
    this.#job = context.jobs.define("reminder", () => this.#fireDue());
    this.#schedule();
  }

  /** Its id follows from what was asked, so a call that is repeated while it waits sets no second one. */
  async set(note: string, when: { atMs: number } | { inMs: number }, about: About): Promise<Finding> {
    const { clock } = this.context;
    const inMs = "inMs" in when ? when.inMs : when.atMs - clock.calendarMs();
    if (inMs < 0 || inMs > LIMITS.reminderAheadMs)
      return { kind: "reminder-out-of-range", now: isoTime(clock.calendarMs()) };
    const id = digest(JSON.stringify([note, when, about]));
    const reminder = { note, dueAtMs: clock.nowMs() + Math.ceil(inMs), ...about };
    return this.#record((change) => {
      const earlier = this.table.get(id);
      if (earlier) return { kind: "reminder-set", reminder: viewOf(id, earlier), again: true };
      if (this.table.size >= LIMITS.reminders) return { kind: "reminders-full" };
      this.table.set(change, id, reminder);
      change.afterCommit(() => this.#job.wake(EARLIEST, reminder.dueAtMs));
      return { kind: "reminder-set", reminder: viewOf(id, reminder), again: false };
    });
  }

  /** The soonest first. */
  list(): ReminderView[] {
    return this.#soonestFirst().map(([id, reminder]) => viewOf(id, reminder));
  }

  cancel(reminderId: string): Promise<Finding> {
    return this.#record((change) => {
      if (!this.table.get(reminderId)) return { kind: "reminder-unknown", reminderId };
      this.table.delete(change, reminderId);
      return { kind: "reminder-cancelled", reminderId };
    });
  }

  async #record(transition: (change: Change) => Finding): Promise<Finding> {
    const { status, value } = await this.context.store.change("refuse", transition);
    if (status === "stored") return value;
    // A cancellation that was undone may have hidden its reminder just as it fell due.
    this.#schedule();
    return notSaved(status);
  }

  async #fireDue(): Promise<void> {
    const { store, clock } = this.context;
    const { status } = await store.change("retry", (change) => {
      for (const [id, reminder] of this.#soonestFirst().slice(0, FIRED_AT_ONCE)) {
        if (reminder.dueAtMs > clock.nowMs()) break;
        this.table.delete(change, id);
        this.feed.append(change, reminderNotice(viewOf(id, reminder)));
      }
    });
    if (status === "stored") this.#schedule();
  }

  #soonestFirst(): [string, Reminder][] {
    return [...this.table.entries()].sort(([, a], [, b]) => a.dueAtMs - b.dueAtMs);
  }

  #schedule(): void {
    const [first] = this.#soonestFirst();
    if (first) this.#job.wake(EARLIEST, first[1].dueAtMs);
  }
}
