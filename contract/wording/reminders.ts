import type { NewEvent } from "../events.js";
import { LIMITS } from "../limits.js";
import { outcome, done, wrongCall } from "../outcome.js";
import { counted, named, sentences } from "./phrases.js";

export type ReminderView = {
  reminderId: string;
  at: string;
  note: string;
  replyTo?: string;
  serverId?: string;
  channelId?: string;
  threadId?: string;
  privateTags?: string[];
};

export const reminderNotice = ({ serverId, channelId, ...data }: ReminderView): NewEvent<"notice"> => ({
  type: "notice",
  wake: true,
  code: "reminder",
  text: sentences(
    `You asked to be reminded at ${data.at}, with this note: ${JSON.stringify(data.note)}.`,
    channelId !== undefined && "A reply to this notice goes to the conversation that it is about.",
  ),
  serverId,
  channelId,
  data,
});

export const REMINDER_WORDING = {
  "reminder-set": ({ reminder, again }: { reminder: ReminderView; again: boolean }) =>
    outcome(
      again ? "already" : "done",
      "done",
      "none",
      `${again ? "That reminder was already set. " : ""}You will be woken with your note at ${reminder.at}.`,
      reminder,
    ),

  "reminder-list": ({ reminders, total }: { reminders: ReminderView[]; total: number }) =>
    done(
      sentences(
        `You have ${counted(total, "reminder")} waiting.`,
        total > reminders.length && `These are the soonest ${reminders.length}.`,
      ),
      { reminders, total },
    ),

  "reminder-cancelled": (found: { reminderId: string }) =>
    done("The reminder is cancelled.", { reminderId: found.reminderId }),

  "reminder-unknown": ({ reminderId }: { reminderId: string }) =>
    wrongCall(
      "invalid-arguments",
      `Nothing was cancelled: no reminder ${named(reminderId)} is waiting. It may have come due, or been cancelled already.`,
    ),

  "reminder-out-of-range": ({ now }: { now: string }) =>
    wrongCall(
      "invalid-arguments",
      `No reminder was set: its time must be within a year from now, which is ${now}.`,
    ),

  "reminders-full": (_found: object) =>
    wrongCall(
      "too-large",
      `No reminder was set: you have ${LIMITS.reminders} waiting, the most there can be. Cancel one first.`,
    ),
};
