import type { InboxEvent } from "../../contract/events.js";
import { ANSWER_CHARS } from "../../contract/resources.js";
import { invalid, notSaved } from "../../contract/wording.js";
import { replaceRules, showRules } from "../../inbox/attention/rule-calls.js";
import { readHistory } from "../../oversight/history.js";
import { StoreUnavailable } from "../../queue/agent-store.js";
import { onChannel } from "./channels.js";
import { isConfined, confinementOf } from "./confinement.js";
import { remind } from "./remind.js";
import { defineTool } from "./tool.js";

const inboxRead = defineTool({
  name: "inbox_read",
  classes: ["comms"],
  description:
    "Reads the events in your inbox that you haven't acknowledged, oldest first. They come again until you pass a later call their cursor as ackThrough.",
  annotations: { idempotentHint: true, destructiveHint: false, openWorldHint: false },
  audiences: ["agent", "reader"],
  async run(agent, { ackThrough, limit, wait, until }, call) {
    const { inbox, context } = agent;
    const { audience } = call;
    if (context.mode.quiesced) return { kind: "inbox-quiesced" };
    if (ackThrough !== undefined && call.turn) {
      return invalid(
        "in a turn, ackThrough would acknowledge other conversations' events. The turn's end acknowledges its own",
      );
    }
    if (call.turnId !== undefined && (await isConfined(agent, call))) return { kind: "confined" };
    if (ackThrough !== undefined) {
      const result = await inbox.acknowledge(ackThrough, audience);
      if (!result) return invalid("ackThrough isn't the id of an event in your inbox");
      if (result.status !== "stored") return notSaved(result.status);
    }
    const stopping = wait > 0 ? call.signal : undefined;
    const waiting = new AbortController();
    const stop = () => waiting.abort();
    call.cancellation.listen(stop);
    stopping?.addEventListener("abort", stop);
    try {
      const waitMs = stopping?.aborted ? 0 : wait * 1000;
      const { events, cursor, more, gap } = await inbox.reading.read(
        // Within what an MCP result shows whole, so that its cursor never covers an event that was left out.
        { audience, limit, bytes: ANSWER_CHARS, waitMs, untilWake: until === "wake" },
        waiting,
      );
      const parsed = events.map(({ json }) => JSON.parse(json) as InboxEvent);
      return { kind: "inbox-page", page: { events: parsed, cursor, more, gap: gap || undefined } };
    } catch (error) {
      if (error instanceof StoreUnavailable && ackThrough !== undefined) return { kind: "inbox-unread" };
      throw error;
    } finally {
      stopping?.removeEventListener("abort", stop);
    }
  },
});

const history = defineTool({
  name: "history",
  description:
    "Reads or searches what you heard and said in the last days, oldest first, with edits and deletions applied. It opens and acknowledges nothing.",
  annotations: { readOnlyHint: true, openWorldHint: false },
  classes: ["comms"],
  run: async (agent, input, call) => readHistory(agent, input, await confinementOf(agent, call)),
});

const wakeRules = defineTool({
  name: "wake_rules",
  classes: ["comms", "control"],
  description:
    "Shows the rules for what wakes you or, given rules, replaces them all. The first rule that matches an event decides; with debounceMs, you wake once after a burst has paused that long. Common tags: chat:addressed, chat:mention, chat:dm, chat:ambient, chat:from-bot. What doesn't wake you still reaches your inbox.",
  annotations: { idempotentHint: true, openWorldHint: false },
  run: ({ inbox, channels }, { rules }) =>
    rules ? replaceRules(inbox.settings, channels, rules) : showRules(inbox.settings, channels),
});

const sleep = defineTool({
  name: "sleep",
  classes: ["control"],
  description:
    "Keeps messages and events from waking you for a time, unless someone addresses you. They still reach your inbox, and you are woken when the time is up.",
  annotations: { destructiveHint: false, openWorldHint: false },
  run: ({ inbox }, { seconds }) => inbox.sleep.begin(seconds),
});

const tuneOut = defineTool({
  name: "tune_out",
  classes: ["comms", "control"],
  description:
    "Holds a busy channel's messages from you without leaving it. When the tune-out ends, you wake once with the newest of them, and the channel goes back to being open or closed.",
  annotations: { destructiveHint: false, openWorldHint: true },
  run: (agent, input) =>
    onChannel(agent, input, (channel) => {
      const { tuneOuts } = agent.inbox;
      if (input.mode === "check") return tuneOuts.check(channel);
      return input.mode === "enter"
        ? tuneOuts.enter(channel, input)
        : tuneOuts.cancel(channel, { reason: "cancelled" });
    }),
});

const readerSummary = defineTool({
  name: "reader_summary",
  classes: ["comms"],
  description: "Passes the agent your summary of a tuned-out channel. The tune-out goes on.",
  annotations: { destructiveHint: false, openWorldHint: false },
  audiences: ["reader"],
  run: (agent, input) =>
    onChannel(agent, input, (channel) => agent.inbox.tuneOuts.summarise(channel, input.text, input.wake)),
});

const cancelTuneOut = defineTool({
  name: "cancel_tune_out",
  classes: ["comms", "control"],
  description: "Ends a channel's tune-out, which wakes the agent with the newest messages that it held.",
  annotations: { idempotentHint: true, destructiveHint: false, openWorldHint: false },
  audiences: ["reader"],
  run: (agent, input) =>
    onChannel(agent, input, (channel) =>
      agent.inbox.tuneOuts.cancel(channel, { reason: "reader", note: input.text }),
    ),
});

export const INBOX_TOOLS = [
  inboxRead,
  wakeRules,
  sleep,
  remind,
  tuneOut,
  readerSummary,
  cancelTuneOut,
  history,
];
