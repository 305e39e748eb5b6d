import { setTimeout as sleep } from "node:timers/promises";
import { FEATURE_SET, type Connector } from "../rig/connector.js";
import type { Call } from "../rig/scripted-server.js";
import type { Session } from "../rig/session.js";
import { newChannel, now, type Arrival, type Channel, type Connection, type Message } from "./history.js";
import type { World } from "./world.js";

/** How a connector serves one request. `act` does the real thing, to other params if given, and records it. */
export type Manner = (method: string, params: any, act: (params?: any) => Promise<any>) => Promise<unknown>;

export const WELL: Manner = (_method, _params, act) => act();
const WATCHED = ["channels/open", "channels/close", "channels/publish", "channels/acknowledge"];

/** A connector that keeps its own record of what it was asked and what it really did. */
export class Witness {
  readonly channels = new Map<string, Channel>();
  manner = WELL;
  /** Requests, its own and the gateway's, that have not ended. */
  busy = 0;
  readonly connections: Connection[] = [];
  #seen = new WeakMap<Session, Connection & { readTo: number; line: Promise<unknown> }>();
  #count = 0;

  constructor(
    private readonly world: World,
    readonly agentId: string,
    readonly connector: Connector,
    private readonly serial: boolean,
  ) {
    connector.on("initialize", (_, { session, usual }) => (this.#connection(session), usual()));
    for (const method of WATCHED) connector.on(method, (params, call) => this.#serve(method, params, call));
  }

  get id() {
    return this.connector.id;
  }

  /** Its connections that have registered and not ended, oldest first. */
  get sessions() {
    return this.connector.sessions.filter((session) => session.registered && !session.closed);
  }

  addChannel(traits: Partial<Channel> = {}) {
    const channel = newChannel(this.id, `${this.id}:c${this.channels.size}.`, traits);
    this.channels.set(channel.id, channel);
    this.world.channels.push(channel);
    this.list(channel);
    return channel;
  }

  list({ id, initiallyOpen, threads }: Channel) {
    const capabilities = {
      history: { maxMessages: 500, supportsBeforeMessage: true },
      acknowledgment: { kind: "reaction", supportsValue: true },
      ...(threads && { publish: { target: "exact" } }),
    };
    this.announce("channels/changed", {
      added: this.connector.chat.put([{ id, initiallyOpen, capabilities }]),
    });
  }

  delist(channel: Channel) {
    this.connector.chat.channels.delete(channel.id);
    for (const session of this.connector.sessions) {
      if (session.closed || !session.open.delete(channel.id)) continue;
      channel.changes.push({ connection: this.#connection(session), at: now(), open: false });
    }
    this.announce("channels/changed", { removed: [channel.id] });
  }

  /** Like a real connector, it says a thing once, whatever the answer. */
  announce(method: string, params: unknown) {
    for (const session of this.connector.sessions) {
      if (session.policy && !session.closed) void this.#ask(session, method, params);
    }
  }

  /** Someone writes. Gives a function that hands it to the gateway, and can do so again. */
  write(message: Message, lane: "incoming" | "push", threadId?: string) {
    const tags = [message.ambient ? "chat:ambient" : "chat:mention"];
    const content = [{ type: "text", text: message.text }];
    const written =
      message.channel && this.connector.chat.write(message.channel.id, message.text, { tags, threadId });
    if (written && lane === "incoming") {
      return () => this.#hand(message, "channels/incoming", { messages: [written] });
    }
    const event = {
      featureSet: FEATURE_SET,
      eventId: `event-${message.text}`,
      timestamp: written?.timestamp ?? new Date().toISOString(),
      payload: { content },
      ...(written && {
        tags,
        origin: { mcplChannelId: written.channelId, messageId: written.messageId, threadId, authorId: "u1" },
      }),
    };
    return () => this.#hand(message, "push/event", event);
  }

  /** At a calm, drops what no later round needs. */
  forget() {
    const live = this.sessions.map((session) => this.#connection(session));
    this.connections.splice(0, Infinity, ...live);
    for (const connection of live) connection.echoes = [];
    for (const channel of this.channels.values()) {
      const changes = live.flatMap(
        (one) => channel.changes.findLast((change) => change.connection === one) ?? [],
      );
      Object.assign(channel, { calls: [], readings: [], requests: [], acknowledgments: [], changes });
    }
    const { frames, sessions } = this.connector;
    frames.length = 0;
    sessions.splice(0, Infinity, ...sessions.filter((session) => !session.closed));
  }

  #connection(session: Session) {
    if (!this.#seen.has(session)) {
      const [name, openedAt] = [`${this.id}#${++this.#count}`, now()];
      const connection = { name, openedAt, replacedAt: Infinity, echoes: [] };
      this.#seen.set(session, Object.assign(connection, { readTo: openedAt, line: Promise.resolve() }));
      this.connections.push(connection);
    }
    return this.#seen.get(session)!;
  }

  async #hand(message: Message, method: string, params: unknown) {
    const session = this.sessions.at(-1);
    if (!session) return undefined;
    const send = { connection: this.#connection(session), start: now(), end: Infinity, accepted: false };
    message.sends.push(send);
    this.world.history.messages.add(message);
    const { result, lost } = await this.#ask(session, method, params);
    send.end = now();
    send.accepted = (result?.results?.[0] ?? result)?.accepted === true;
    return send.accepted ? "accepted" : lost ? "link-lost" : "refused";
  }

  async #ask(session: Session, method: string, params: unknown) {
    const connection = this.#connection(session);
    const start = now();
    this.busy++;
    const answer = await session.request(method, params);
    this.busy--;
    if (answer.lost) return answer;
    connection.echoes.push({ start, end: now() });
    connection.readTo = Math.max(connection.readTo, start);
    for (const older of this.connections.filter((other) => other.openedAt < connection.openedAt)) {
      older.replacedAt = Math.min(older.replacedAt, now());
    }
    return answer;
  }

  async #serve(method: string, params: any, call: Call) {
    const connection = this.#connection(call.session);
    const arrival = { connection, start: connection.readTo, end: now() };
    if (method === "channels/open" || method === "channels/close") {
      this.channels.get(params.channelId)!.requests.push({ ...arrival, open: method === "channels/open" });
    }
    const act = (actual = params) => this.#act(method, actual, call, arrival);
    this.busy++;
    const served = this.serial
      ? connection.line.then(() => sleep(2)).then(() => this.manner(method, params, act))
      : this.manner(method, params, act);
    connection.line = served.catch(() => {});
    return served.finally(() => this.busy--);
  }

  async #act(method: string, params: any, { session, usual, afterAnswer }: Call, arrival: Arrival) {
    // A connector that was killed does nothing more.
    if (session.closed) return {};
    const { channelId, threadId } = params;
    const channel = this.channels.get(channelId)!;
    const at = now();
    const result = await usual(params);
    if (method === "channels/acknowledge") channel.acknowledgments.push(params.messageId);
    else if (method === "channels/publish") {
      const place = { serverId: this.id, channelId, threadId, messageId: result.messageId };
      const delivery = { ...arrival, ...place, postedAt: at, answeredAt: at };
      this.world
        .wordsOf(
          params.content
            .map((block: any) => block.text)
            .join("")
            .trim(),
        )
        .deliveries.push(delivery);
      afterAnswer(() => (delivery.answeredAt = now()));
    } else {
      channel.changes.push({ connection: arrival.connection, at, open: method === "channels/open" });
      channel.changes.sort((a, b) => a.at - b.at);
    }
    return result;
  }
}
