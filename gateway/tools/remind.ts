import { invalid, type Finding } from "../../contract/wording.js";
import { aboutEvent } from "../../inbox/attention/reminders.js";
import { isEventWithin, isWithin } from "../../oversight/confinement.js";
import { confinementOf, turnOf } from "./confinement.js";
import { defineTool } from "./tool.js";

export const remind = defineTool({
  name: "remind",
  description:
    "Wakes you once, later, with a note to yourself. Give replyTo, and a reply to the reminder goes to that conversation. It also lists and cancels reminders.",
  annotations: { destructiveHint: false, openWorldHint: false },
  classes: ["comms"],
  async run(agent, { action, note, at, inSeconds, replyTo, reminderId, limit }, call): Promise<Finding> {
    const { inbox, channels } = agent;
    const { reminders } = inbox;
    const confinement = await confinementOf(agent, call);
    if (action === "list") {
      const all = reminders
        .list()
        .filter(
          (each) =>
            !confinement ||
            isWithin(channels, confinement, { ...each, id: each.replyTo, tags: each.privateTags }),
        );
      return { kind: "reminder-list", reminders: all.slice(0, limit), total: all.length };
    }
    if (action === "cancel")
      return reminderId ? reminders.cancel(reminderId) : invalid("cancel needs a reminderId");
    if (note === undefined) return invalid("a reminder needs a note");
    if ((at === undefined) === (inSeconds === undefined)) return invalid("give either at or inSeconds");
    const turn = await turnOf(agent, call);
    const about = replyTo ?? turn?.replyTo;
    const event = about === undefined ? undefined : await inbox.repliedTo(about);
    if (replyTo !== undefined && !event) return invalid("replyTo isn't the id of an event in your inbox");
    // Its note would be the prompt of a turn over there, which could read what this one can't.
    if (confinement && event && about !== turn?.replyTo && !isEventWithin(channels, confinement, event))
      return { kind: "confined" };
    const when = at ? { atMs: Date.parse(at) } : { inMs: (inSeconds ?? 0) * 1000 };
    const hasPlace = event && (event.type !== "notice" || !turn);
    return reminders.set(note, when, hasPlace ? aboutEvent(event) : { ...turn, replyTo: undefined });
  },
});
