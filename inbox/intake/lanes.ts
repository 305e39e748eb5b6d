import { isObject, type JsonObject } from "../../util/json.js";
import type { RefusalReason } from "../../contract/events.js";
import type { Capability } from "../../reach/capabilities.js";
import type { Connection, Inbound } from "../../reach/link.js";
import { RPC, RpcError } from "../../reach/rpc-error.js";
import type { Echoes } from "./echoes.js";
import { ACCEPTED, type IntakeResult, type Intake } from "./intake.js";
import { idIn, Malformed, readMessage, readPush, type Occurrence } from "./occurrence.js";
import { channelIdOfPush, locate, type Location, type NoLocation } from "./location.js";
import { MOST_NOTED_AT_ONCE, type MessageIds, type Refusals, type Refused } from "./refusals.js";
import type { ServerInbox } from "../server-inbox.js";
import { DELETED, hasAddressingTag, tagsInDm } from "../tags.js";

const MOST_ADMITTED_AT_ONCE = 1000;

const ERROR_CODES = { "not-allowed": RPC.channelForbidden, "unknown-channel": RPC.channelUnknown };

/** Of a message, or of a push's origin. */
const idsIn = (sent: unknown): MessageIds =>
  isObject(sent)
    ? { channelId: idIn(sent.mcplChannelId ?? sent.channelId), messageId: idIn(sent.messageId) }
    : {};

/** The two ways in, `channels/incoming` and `push/event`: checks each message, and puts it in the intake's line. */
export class Lanes {
  constructor(
    private readonly intake: Intake,
    private readonly refusals: Refusals,
    private readonly echoes: Echoes,
  ) {}

  open(from: ServerInbox): void {
    from.server.link.handle("channels/incoming", {
      capability: "channels.incoming",
      handle: (params, inbound) => this.#incoming(from, params, inbound),
      refused: (reason, params) => {
        const messages = Array.isArray(params?.messages) ? params.messages.length : 1;
        if (messages > 0) this.#refused(from, "channels.incoming", reason, messages);
        for (const sent of Array.isArray(params?.messages)
          ? params.messages.slice(0, MOST_NOTED_AT_ONCE)
          : [])
          this.refusals.note(from.id, reason, idsIn(sent));
      },
    });
    from.server.link.handle("push/event", {
      capability: "pushEvents",
      namesFeatureSet: true,
      handle: async (params, inbound) => {
        const [acceptance] = await from.server.inbound.map([params], (sent) =>
          this.#push(from, sent, inbound),
        );
        return acceptance;
      },
      refused: (reason, params) => {
        this.#refused(from, "pushEvents", reason, 1);
        this.refusals.note(from.id, reason, idsIn(params?.origin));
      },
    });
  }

  #refused(
    { id, server }: ServerInbox,
    capability: Capability,
    reason: RefusalReason,
    messages: number,
  ): void {
    const unadvertised = reason === "not-granted" && !server.advertises(capability);
    if (unadvertised) server.noteDenied(capability);
    this.refusals.count(id, reason, messages, unadvertised ? capability : undefined);
  }

  async #incoming(from: ServerInbox, { messages }: JsonObject, { connection, bytes }: Inbound) {
    if (!Array.isArray(messages)) throw this.#invalid(from, new Malformed("messages", "must be an array"));
    const { inbound } = from.server;
    const admit = async (sent: unknown) => {
      const message = isObject(sent) ? sent : {};
      const acceptance = await this.#message(from, message, connection, Math.ceil(bytes / messages.length));
      return { messageId: message.messageId, ...acceptance };
    };
    if (messages.length <= MOST_ADMITTED_AT_ONCE || !this.intake.hasRoomFor(bytes))
      return { results: await Promise.all(await inbound.map(messages, admit)) };
    const [results] = await inbound.map([messages], () => this.#inParts(messages, bytes, admit));
    return { results: await results };
  }

  /** A short message takes many times its size on its way to the store, so a long frame goes a part at a time. */
  async #inParts<T>(messages: unknown[], bytes: number, admit: (sent: unknown) => Promise<T>): Promise<T[]> {
    const parts: Promise<T[]>[] = [];
    await this.intake.addInParts(bytes, () => {
      const start = parts.length * MOST_ADMITTED_AT_ONCE;
      const end = start + MOST_ADMITTED_AT_ONCE;
      parts.push(Promise.all(messages.slice(start, end).map(admit)));
      return end < messages.length;
    });
    return (await Promise.all(parts)).flat();
  }

  #message(from: ServerInbox, sent: JsonObject, connection: Connection, bytes: number) {
    const invalid = ({ field, reason }: Malformed): Refused => ({
      ...this.refusals.refuse(from.id, "invalid", idsIn(sent)),
      reason: field.startsWith("coalesce") ? "coalesce_invalid" : `${field} ${reason}`,
    });
    const channelId = idIn(sent.channelId);
    if (channelId === undefined) return invalid(new Malformed("channelId", "must be a channel's id"));
    const location = locate(from.server, channelId, idIn(sent.threadId));
    if (typeof location === "string") return this.refusals.refuse(from.id, location, idsIn(sent));
    const occurrence = readMessage(sent, "incoming");
    if (occurrence instanceof Malformed) return invalid(occurrence);
    // Most messages have a tag, and then the channel's description needn't be read.
    if (!hasAddressingTag(occurrence.tags) && location.channel?.privacy === "dm")
      occurrence.tags = tagsInDm(occurrence.tags);
    return this.#admit(from, location, occurrence, connection, bytes);
  }

  #push(from: ServerInbox, sent: JsonObject, { connection, bytes }: Inbound) {
    const occurrence = readPush(sent, from.server.context.random);
    if (occurrence instanceof Malformed) throw this.#invalid(from, occurrence, idsIn(sent.origin));
    // Ahead of triage's own check, so that a stranger can't even make a channel known.
    if (!from.allowedAuthors.allows(occurrence)) {
      from.allowedAuthors.turnAway(occurrence);
      const { channelId: named = "", messageId } = idsIn(sent.origin);
      const channelId = from.server.catalogue.withRawId(named)[0]?.id ?? (named || undefined);
      const ids = { channelId, messageId, authorId: occurrence.author?.id };
      this.refusals.note(from.id, "author", ids, occurrence.tags.includes(DELETED));
      return ACCEPTED;
    }
    const location = locatePush(from, sent, occurrence, connection);
    if (typeof location !== "string") return this.#admit(from, location, occurrence, connection, bytes);
    const { reason, refusal } = this.refusals.refuse(from.id, location, idsIn(sent.origin));
    throw new RpcError(ERROR_CODES[location], reason, { refusal });
  }

  #admit(
    from: ServerInbox,
    location: Location,
    occurrence: Occurrence,
    connection: Connection,
    bytes: number,
  ): IntakeResult | Promise<IntakeResult> {
    if (!this.intake.hasRoomFor(bytes))
      return this.refusals.refuse(from.id, "store-away", {
        channelId: location.channel?.id,
        messageId: occurrence.messageId,
      });
    const posts = this.echoes.in(location);
    const { channel, thread } = location;
    return new Promise((answer) =>
      this.intake.add({ from, channel, thread, occurrence, bytes, connection, posts, answer }),
    );
  }

  #invalid(from: ServerInbox, { field, reason }: Malformed, ids?: MessageIds): RpcError {
    const { refusal } = this.refusals.refuse(from.id, "invalid", ids);
    return new RpcError(RPC.invalidParams, `${field} ${reason}`, { refusal, field, reason });
  }
}

function locatePush(
  { server }: ServerInbox,
  sent: JsonObject,
  push: Occurrence,
  { grant }: Connection,
): Location | NoLocation {
  const scope = isObject(sent.coalesce) ? sent.coalesce.channelId : undefined;
  if (typeof scope !== "string") {
    const channelId = channelIdOfPush(server, push);
    return channelId === undefined ? {} : locate(server, channelId, push.threadId);
  }
  // RFC-006 §3.2: a push into a channel's scope needs what an incoming message would. Traffic from before the
  // receipt can be handled after a drop, when the grant is empty.
  const denied = grant.has("pushEvents") && !grant.has("channels.incoming");
  return denied ? "not-allowed" : locate(server, scope, push.threadId);
}
