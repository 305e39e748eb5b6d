import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { isoTime, sleep } from "../../util/clock.js";
import { AUDIENCES, inboxPage, type Audience } from "../../contract/events.js";
import { LIMITS } from "../../contract/limits.js";
import { ownTurn } from "../../util/own-turn.js";
import { agentSettings, settingsPatch } from "../../contract/settings.js";
import { outcomeOf } from "../../contract/wording.js";
import { ruleWarningText } from "../../contract/wording/inbox.js";
import { NOTICES } from "../../contract/wording/notices.js";
import type { Page } from "../../inbox/feed/reading.js";
import { rulesToStore, ruleWarnings } from "../../inbox/attention/rule-calls.js";
import { rereadBlob } from "../../oversight/rereading.js";
import { StoreUnavailable } from "../../queue/agent-store.js";
import type { Agent } from "../agent.js";
import { eventFrame, openEventStream } from "../http/event-stream.js";
import { Problem, storeProblem, badRequest } from "../http/problem.js";
import { sendJsonText } from "../http/respond.js";
import { agentRoute, limit, type Route } from "./route.js";

const PAGE_BYTES = 8 << 20;
// All that a reader who has stopped reading can keep in memory.
const STREAM_PAGE_BYTES = 256 << 10;
const SMALL_PAGE_CHARS = 32 << 10;
const STREAM_RETRY_MS = 250;
/** Types that no browser runs. SVG is an image that it does. */
const INERT_TYPE = /^(text\/plain(; charset=utf-8)?|image\/(png|jpeg|gif|webp|avif)|(audio|video)\/[\w.-]+)$/;

const audience = z.enum(AUDIENCES);
const whoReads = {
  audience: audience.default("agent"),
  after: z
    .string()
    .optional()
    .describe("A cursor or an event's id. By default, the last acknowledged event."),
  consumer: z.string().min(1).max(200).optional().describe("A new name takes over; earlier ones get 409."),
  include: z
    .literal("acknowledged")
    .optional()
    .describe("Also give events that a turn or `only` has acknowledged."),
};

const consumerReplaced = () =>
  new Problem(409, "consumer-replaced", "Another consumer has taken over this inbox.");

/** Checks the cursor, then takes over if the consumer is new. Gives where to read from. */
async function startReading(
  { inbox: { reading } }: Agent,
  { audience, after, consumer }: { audience: Audience; after?: string; consumer?: string },
) {
  const position = after === undefined ? undefined : reading.position(audience, after);
  if (after !== undefined && !position)
    throw new Problem(
      400,
      "invalid-cursor",
      `That isn't a cursor or an event's id from the ${audience}'s events.`,
    );
  const claim = consumer === undefined ? "stored" : await reading.claim(audience, consumer);
  if (claim === "replaced") throw consumerReplaced();
  if (claim !== "stored") throw storeProblem(claim);
  return position;
}

const readInbox = agentRoute({
  method: "get",
  path: "/v1/inbox",
  summary: "Reads events. Reading acknowledges nothing.",
  query: z.strictObject({
    ...whoReads,
    limit,
    wait: z.coerce.number().min(0).max(60).default(0).describe("Seconds to hold an empty answer."),
    until: z.literal("wake").optional().describe("Also hold an answer that has no waking event."),
  }),
  answer: inboxPage,
  async handle(agent, exchange) {
    const { audience, consumer, include, limit, wait, until } = exchange.query;
    const after = await startReading(agent, exchange.query);
    const waitMs = wait * 1000;
    const untilWake = until === "wake";
    const request = { audience, after, consumer, include, limit, bytes: PAGE_BYTES, waitMs, untilWake };
    const { events, cursor, more, gap, replaced } = await agent.inbox.reading.read(request, exchange);
    if (replaced) throw consumerReplaced();
    const rest = JSON.stringify({ cursor, more, gap: gap || undefined }).slice(1);
    sendJsonText(exchange.response, 200, `{"events":[${events.map(({ json }) => json).join(",")}],${rest}`);
  },
});

const acknowledge = agentRoute({
  method: "post",
  path: "/v1/inbox/ack",
  summary: "Marks an event as handled, and all before it unless `only` is set.",
  query: z.strictObject({ audience: audience.optional() }),
  body: z.strictObject({ id: z.string(), audience: audience.optional(), only: z.boolean().optional() }),
  answer: z.object({ acknowledged: z.string() }),
  async handle({ inbox }, { body, query }) {
    const result = await inbox.acknowledge(body.id, body.audience ?? query.audience, body.only);
    if (!result) throw new Problem(400, "unknown-event", "That isn't the id of an event in this inbox.");
    if (result.status !== "stored") throw storeProblem(result.status);
    return { acknowledged: body.id };
  },
});

const charsIn = ({ events }: Page) => events.reduce((chars, { json }) => chars + json.length, 0);

function framesOf({ events, gap, from }: Page, nowMs: number): string {
  const notice = gap
    ? eventFrame(JSON.stringify({ id: from, at: isoTime(nowMs), ...NOTICES.trimmed() }), from)
    : "";
  return notice + events.map(({ id, json }) => eventFrame(json, id)).join("");
}

const streamEvents = agentRoute({
  method: "get",
  path: "/v1/events",
  summary: "Streams events, from Last-Event-ID or else the last acknowledged one.",
  query: z.strictObject(whoReads),
  answer: "text/event-stream",
  async handle(agent, exchange) {
    const { query, request, response, signal } = exchange;
    const asked = { ...query, limit: LIMITS.pageSize, bytes: STREAM_PAGE_BYTES, waitMs: Infinity };
    const { clock } = agent.context;
    let after = await startReading(agent, { ...query, after: request.get("Last-Event-ID") || query.after });
    const stream = openEventStream(response, signal, clock);
    while (!signal.aborted) {
      try {
        const page = await agent.inbox.reading.read({ ...asked, after }, exchange);
        // Its next attempt gets the 409.
        if (page.replaced) break;
        after = page.next;
        // One commit wakes every reader, and pages from memory to a socket with room wait for no I/O.
        if (page.more || charsIn(page) > SMALL_PAGE_CHARS) await ownTurn(clock);
        await stream.send(framesOf(page, clock.calendarMs()));
      } catch (error) {
        if (!(error instanceof StoreUnavailable)) throw error;
        await sleep(clock, STREAM_RETRY_MS);
      }
    }
    response.end();
  },
});

const settingsView = agentSettings.extend({ warnings: z.array(z.string()) });

function viewSettings({ inbox, channels }: Agent): z.infer<typeof settingsView> {
  const { current } = inbox.settings;
  return { ...current, warnings: ruleWarnings(current.wake, channels).map(ruleWarningText) };
}

const getSettings = agentRoute({
  method: "get",
  path: "/v1/settings",
  summary: "Gives the agent's settings.",
  answer: settingsView,
  handle: viewSettings,
});

const patchSettings = agentRoute({
  method: "patch",
  path: "/v1/settings",
  summary: "Changes the settings that are given, and keeps the others.",
  body: settingsPatch.extend({ warnings: z.array(z.string()).optional().describe("Ignored.") }),
  answer: settingsView,
  async handle(agent, { body: { warnings: _ignored, ...patch } }) {
    if (patch.retentionDays !== undefined && !agent.inbox.settings.mayKeepFor(patch.retentionDays))
      throw badRequest("The operator's config sets retentionDays. Nothing was changed.");
    if (patch.wake && agent.denies("wake_rules")) {
      // Settings that were read may be sent back whole.
      if (!isDeepStrictEqual(patch.wake, agent.inbox.settings.current.wake))
        throw new Problem(403, "forbidden", "The operator's config denies wake_rules. Nothing was changed.");
      delete patch.wake;
    }
    const wake = patch.wake && (await rulesToStore(agent.inbox.settings, agent.channels, patch.wake));
    if (wake && !Array.isArray(wake)) throw badRequest(outcomeOf(wake).text);
    const { status } = await agent.inbox.settings.change({ ...patch, wake });
    if (status !== "stored") throw storeProblem(status);
    return viewSettings(agent);
  },
});

const getBlob = agentRoute({
  method: "get",
  path: "/v1/blobs/{id}",
  summary: "Downloads large media or a long tool result.",
  answer: "application/octet-stream",
  async handle(agent, { params, response }) {
    const blob = await rereadBlob(agent, params.id ?? "");
    if (!blob) throw new Problem(404, "unknown-blob", "There is no such blob, or it is no longer kept.");
    const bytes = Buffer.from(blob.base64, "base64");
    response
      .writeHead(200, {
        "Content-Type": INERT_TYPE.test(blob.mimeType) ? blob.mimeType : "application/octet-stream",
        "Content-Length": bytes.length,
        "Content-Disposition": "attachment",
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "private",
      })
      .end(bytes);
  },
});

export const INBOX_ROUTES: Route<Agent>[] = [
  readInbox,
  acknowledge,
  streamEvents,
  getSettings,
  patchSettings,
  getBlob,
];
