import { within } from "../contract/clock.js";
import { isObject, type JsonObject } from "../contract/json.js";
import { LIMITS } from "../contract/limits.js";
import { RPC, RpcError } from "../reach/rpc-error.js";
import type { Connection } from "../reach/link.js";
import { descriptorSchema, idOf, type Descriptor } from "./descriptor.js";
import type { ServerChannels } from "./server-channels.js";
import type { Session } from "./session.js";

const ASK_FOR_LIST_AFTER_MS = 1000;
// Servers give up on their channels if the answer is late, so an outage mustn't hold it for long.
const STORE_WAIT_MS = 5000;

interface Announcement {
  /** A registration reasserts every decision; a change leaves what we observed. */
  afresh: boolean;
  offered: unknown[];
  /** Offered too, as a deliberate change to what we hold. */
  updated?: unknown[];
  removed: unknown[];
}

interface Verdict {
  id: unknown;
  accepted: boolean;
  reason?: string;
}

function listIn(params: JsonObject, member: string, absent?: unknown[]): unknown[] {
  const list = params[member] ?? absent;
  if (!Array.isArray(list)) throw new RpcError(RPC.invalidParams, `${member} must be an array`);
  return list;
}

const readRegister = (params: JsonObject): Announcement => ({
  afresh: true,
  offered: listIn(params, "channels"),
  removed: [],
});

const offeredIn = ({ offered, updated = [] }: Announcement) => offered.concat(updated);

const readChanged = (params: JsonObject): Announcement => ({
  afresh: false,
  offered: listIn(params, "added", []),
  updated: listIn(params, "updated", []),
  removed: listIn(params, "removed", []),
});

/** Has the server's announcements of its channels reach the catalogue. */
export function takeRegistrations(server: ServerChannels): void {
  const { link, catalogue } = server;
  const capability = "channels.register";
  for (const [method, read] of [
    ["channels/register", readRegister],
    ["channels/changed", readChanged],
  ] as const) {
    link.handle(method, {
      capability,
      handle: (params, { connection }) => accept(server, connection, read(params)),
      answerEarly: (params) => ({ results: judge(server, offeredIn(read(params))).results }),
    });
  }
  link.handle("channels/list", {
    capability,
    handle: () => ({
      channels: catalogue.shown().flatMap(({ entry }) => (entry.removed ? [] : [entry.descriptor])),
    }),
  });
  link.on("up", (connection) => {
    server.context.clock.after(ASK_FOR_LIST_AFTER_MS, () => {
      if (!server.session?.heardOfChannels) void askForList(server, connection);
    });
  });
  // A wider grant or `channels.allow` admits channels that the server won't offer again by itself.
  link.on("grant", (connection) => void askForList(server, connection));
  link.on("settings", () => link.connection && void askForList(server, link.connection));
}

async function askForList(server: ServerChannels, connection: Connection): Promise<void> {
  if (!connection.grant.has("channels.register")) return;
  const reply = await connection.request("channels/list", {});
  const offered = reply.kind === "result" && isObject(reply.result) ? reply.result.channels : undefined;
  if (Array.isArray(offered)) await accept(server, connection, { afresh: false, offered, removed: [] });
}

function judge(server: ServerChannels, offered: unknown[]): { accepted: Descriptor[]; results: Verdict[] } {
  const accepted: Descriptor[] = [];
  let { room } = server.catalogue;
  const results = offered.map((candidate): Verdict => {
    const id = idOf(candidate);
    const { data: descriptor } = descriptorSchema.safeParse(candidate);
    if (!descriptor)
      return { id, accepted: false, reason: "a descriptor needs an id of 1 to 4096 characters" };
    if (!server.allows(descriptor.id))
      return { id, accepted: false, reason: "this host doesn't allow the channel" };
    const known = server.catalogue.known(descriptor.id);
    if ((!known || known.entry.removed) && room-- <= 0) {
      return {
        id,
        accepted: false,
        reason: `over the limit of ${LIMITS.channelsPerServer} channels per server`,
      };
    }
    accepted.push(descriptor);
    return { id, accepted: true };
  });
  return { accepted, results };
}

async function accept(server: ServerChannels, connection: Connection, announcement: Announcement) {
  const { context, catalogue, link } = server;
  const session = server.session?.connection === connection ? server.session : undefined;
  let removed = 0;
  for (const id of announcement.removed) {
    const channel = typeof id === "string" ? catalogue.known(id) : undefined;
    if (!channel) continue;
    removed++;
    catalogue.put({ descriptor: channel.descriptor, removed: true });
    channel.removals++;
    session?.listed.delete(channel);
    session?.observed.delete(channel);
    server.review(channel);
  }
  const { accepted, results } = judge(server, offeredIn(announcement));
  const updatedIds = new Set(announcement.updated?.map(idOf));
  for (const descriptor of accepted) {
    // Some servers forget a subscription once we have accepted it, so only an update takes it back.
    const subscribed = catalogue.known(descriptor.id)?.descriptor.initiallyOpen;
    const withdrawn = updatedIds.has(descriptor.id) && descriptor.initiallyOpen === false;
    if (subscribed && !withdrawn) descriptor.initiallyOpen = true;
    const channel = catalogue.put({ descriptor });
    session?.listed.add(channel);
    session?.substituted.delete(channel);
    if (announcement.afresh) session?.observed.delete(channel);
    server.review(channel);
  }
  if (announcement.afresh) session?.substituted.clear();
  for (const { id, accepted } of results) if (!accepted && typeof id === "string") session?.noteRefused(id);
  const refused = results.length - accepted.length;
  context.trace({
    type: "channels:registered",
    serverId: link.id,
    accepted: accepted.length,
    refused,
    removed,
  });
  const stored = within(context.clock, STORE_WAIT_MS, context.store.flush());
  if (session) reconcileAfterAnswer(server, session, stored);
  await stored;
  return { results };
}

/** Servers count a channel only once it is accepted, so no open may overtake the answer. */
function reconcileAfterAnswer(server: ServerChannels, session: Session, stored: Promise<unknown>): void {
  session.heardOfChannels = true;
  const answering = stored
    .then(() => new Promise(setImmediate))
    .then(() => {
      if (session.answering === answering) session.answering = undefined;
      session.stopWaitingForRegistration();
      server.reconciler.now();
      server.listener.registered(server);
    });
  session.answering = answering;
}
