import type { Audience, ContentBlock, NewEvent, InboxEvent, MessageEvent } from "../contract/events.js";
import { messageOf } from "../util/json.js";
import { LIMITS } from "../contract/limits.js";
import type { TurnedAway } from "../contract/operator-views.js";
import type { SettingsPatch } from "../contract/settings.js";
import { INBOX_TROUBLES } from "../contract/wording/inbox-troubles.js";
import type { Channel } from "../lifecycle/channel.js";
import type { Channels } from "../lifecycle/channels.js";
import { LONG } from "../util/long-text.js";
import { giveWay } from "../util/steps.js";
import type { AgentContext } from "../queue/agent-context.js";
import { StoreUnavailable } from "../queue/agent-store.js";
import type { Change, ChangeResult } from "../queue/change.js";
import type { Blob } from "../queue/blobs.js";
import type { Link } from "../reach/link.js";
import { answeredByReply } from "./attention/reminders.js";
import { ruleTroubles } from "./attention/rule-calls.js";
import { presentBackscroll } from "./catch-up/history.js";
import type { ExpectedEcho } from "./intake/echoes.js";
import type { Feed } from "./feed/feed.js";
import { restoreParts, type Parts } from "./parts.js";
import { followDecision, missedIn, restoreServerInbox } from "./server-inbox.js";
import { blobsNeededFromMs, trim } from "./feed/trimming.js";

export type { ExpectedEcho };

const UPKEEP_EVERY_MS = 5000;
const PRUNE_EVERY_MS = 60_000;

/** What comes in for one agent. */
export class Inbox {
  readonly reading: Parts["reading"];
  readonly settings: Parts["settings"];
  readonly sleep: Parts["sleep"];
  readonly reminders: Parts["reminders"];
  readonly tuneOuts: Parts["tuneOutCalls"];
  readonly chronicle: Parts["chronicle"];
  readonly backfill: Parts["backfill"];
  readonly setAside: Parts["setAside"];
  #stopChores = () => {};
  #pruneAtMs = 0;

  /** Writes nothing. */
  static async restore(context: AgentContext, channels: Channels, defaults: SettingsPatch): Promise<Inbox> {
    return new Inbox(context, channels, await restoreParts(context, defaults));
  }

  private constructor(
    private readonly context: AgentContext,
    private readonly channels: Channels,
    private readonly parts: Parts,
  ) {
    this.reading = parts.reading;
    this.settings = parts.settings;
    this.sleep = parts.sleep;
    this.reminders = parts.reminders;
    this.chronicle = parts.chronicle;
    this.backfill = parts.backfill;
    this.setAside = parts.setAside;
    this.tuneOuts = parts.tuneOutCalls;
    channels.catchUp = parts.gapFiller;
    channels.on("decided", (channel) => {
      const from = parts.servers.get(channel.serverId);
      if (from) followDecision(from, channel);
    });
    channels.on("registered", ({ link }) => parts.servers.get(link.id)?.unlisted.registered());
    context.troubles.watch(function* () {
      for (const from of parts.servers.values())
        yield* [...from.unlisted.troubles, ...from.allowedAuthors.troubles];
      yield* ruleTroubles(parts.settings, channels);
    });
    context.troubles.watch(() => (this.nearlyFull ? [INBOX_TROUBLES.nearlyFull(context.agentId)] : []));
  }

  /** Restores the server's state and takes its traffic. Writes nothing. */
  attach(link: Link): Promise<void> {
    return (this.tuneOuts.attaching = this.#attach(link));
  }

  async #attach(link: Link): Promise<void> {
    const { servers, feeds, lanes, tuneOuts, olderSeen } = this.parts;
    const server = this.channels.server(link.id);
    if (!server) throw new Error("A server's channels are attached before its inbox");
    const from = await restoreServerInbox(server, feeds.agent, olderSeen);
    servers.set(link.id, from);
    lanes.open(from);
    tuneOuts.wakeAll(from);
    link.on("up", () => tuneOuts.wakeAll(from));
  }

  detach(serverId: string): void {
    this.parts.servers.delete(serverId);
  }

  /** Every state is restored; servers connect next. */
  start(): void {
    const { store } = this.context;
    const look = () => void this.#takeHandedOver();
    const lookAgain = () => {
      this.parts.handOver.mayHaveSome = true;
      look();
    };
    store.on("handed-over", lookAgain).on("recovered", look);
    // What an earlier holder left is older than anything that a server will send us.
    lookAgain();
    const stopUpkeep = store.keepUp(UPKEEP_EVERY_MS, () => this.#chore(this.#upkeep()));
    this.#stopChores = () => {
      store.off("handed-over", lookAgain).off("recovered", look);
      stopUpkeep();
    };
  }

  /** Stores what is held, or hands it over if deposed, and ends. Waits for the store: the caller bounds it. */
  async stop(): Promise<void> {
    this.#stopChores();
    for (const { server } of this.parts.servers.values()) await server.inbound.pending;
    await this.parts.intake.drained();
  }

  /** Ends once what is in the intake now is stored or handed over, whatever arrives meanwhile. */
  storedSoFar(): Promise<void> {
    return this.parts.intake.alone(async () => {});
  }

  /** The agent's own events. */
  get feed(): Feed {
    return this.parts.feeds.agent;
  }

  /** The agent takes turns, so a wake-up must come in the conversation that it is about. */
  wakeByConversation(): void {
    this.parts.unsorted.byConversation = true;
  }

  get nearlyFull(): boolean {
    return this.parts.feeds.agent.shareUsed() >= LIMITS.inboxDegradedShare;
  }

  isFull(): boolean {
    return this.parts.feeds.agent.shareUsed() >= 1;
  }

  /** Unacknowledged events. */
  get lag(): number {
    return this.parts.feeds.agent.lag;
  }

  missedIn(channel: Channel): number {
    const from = this.parts.servers.get(channel.serverId);
    return from ? missedIn(from, channel) : 0;
  }

  /** A server's backscroll, as it may be shown to a model. */
  async presentHistory(channel: Channel, messages: unknown[]): ReturnType<typeof presentBackscroll> {
    const from = this.parts.servers.get(channel.serverId);
    return from ? presentBackscroll(from, channel, messages, this.parts) : { messages: [] };
  }

  /** Those whom a server's `authors.allow` has kept from the agent, the latest first. */
  turnedAway(serverId: string): TurnedAway[] {
    return this.parts.servers.get(serverId)?.allowedAuthors.turnedAway ?? [];
  }

  /** Whether its server's `authors.allow` would let it in now. */
  allowsAuthorOf(event: Extract<InboxEvent, { type: "message" | "event" }>): boolean {
    const lane = event.type === "event" ? "push" : "incoming";
    const { author, origin, tags, content } = event;
    const from = this.parts.servers.get(event.serverId);
    return from?.allowedAuthors.allows({ lane, author, origin, tags, content }) ?? false;
  }

  /** Adds an event of the gateway's own to a `retry` change. Gives its id. */
  append(change: Change, { audience, ...event }: NewEvent<"notice" | "inference-request">): string {
    return this.parts.feeds[audience ?? "agent"].append(change, event).id;
  }

  /** Undefined for an id that is unknown, malformed or trimmed. Throws StoreUnavailable. */
  async event(id: string): Promise<InboxEvent | undefined> {
    const feed = this.#feedOf(id);
    const position = feed.positionOf(id);
    const entry = position && (await feed.entry(position));
    return entry ? (JSON.parse(entry.json) as InboxEvent) : position && this.setAside.get(id);
  }

  /** The event that a reply to `id` answers: for a burst, its last message, as private as any. Throws StoreUnavailable. */
  async repliedTo(id: string): Promise<InboxEvent | undefined> {
    const event = await this.event(id);
    if (event?.type === "notice" && event.code === "reminder") return answeredByReply(event);
    if (event?.type !== "notice" || event.code !== "burst-ended") return event;
    const { lastEventId, privateTags = [] } = event.data as { lastEventId?: string; privateTags?: string[] };
    const last = lastEventId === undefined ? undefined : await this.event(lastEventId);
    return last?.type === "message" ? { ...last, tags: [...last.tags, ...privateTags] } : (last ?? event);
  }

  /**
   * The agent's recent events that carry a server's `messageId`, oldest first. An edit or a reaction has the id of
   * its message, and channels can share ids. Throws StoreUnavailable.
   */
  async eventsWithMessageId(messageId: string): Promise<MessageEvent[]> {
    const member = `"messageId":${JSON.stringify(messageId)}`;
    return (await this.parts.feeds.agent.atHand())
      .filter(({ json }) => json.includes(member))
      .map(({ json }) => JSON.parse(json) as InboxEvent)
      .flatMap((event) =>
        event.type === "backlog" ? event.messages : event.type === "message" ? [event] : [],
      )
      .filter((event) => event.messageId === messageId);
  }

  /** Lets `work` add the acknowledgment of `id` to its own change. Undefined for an id that isn't one of ours. */
  async withAck<T>(
    id: string,
    work: (addAck: (change: Change) => void) => Promise<T>,
    only = false,
  ): Promise<T | undefined> {
    const addAck = await this.#feedOf(id).acknowledgment(id, only);
    return addAck && work(addAck);
  }

  /** Undefined for an id that isn't one of that audience's. Throws StoreUnavailable. */
  async acknowledge(id: string, audience?: Audience, only = false): Promise<ChangeResult | undefined> {
    if (audience && audience !== this.#feedOf(id).audience) return undefined;
    return this.withAck(
      id,
      (addAck) =>
        this.context.store.change("refuse", (change) => {
          change.freesSpace = true;
          addAck(change);
        }),
      only,
    );
  }

  /** Call just before a post leaves. */
  expectEcho(channel: Channel, text: string): ExpectedEcho {
    return this.parts.echoes.expect(channel, text);
  }

  /** A tool result's content, with text over `inlineMaxChars` and large media moved to blobs. Sync when nothing moves. */
  spill(content: ContentBlock[]): ContentBlock[] | Promise<ContentBlock[]> {
    return this.parts.large.ofResult(content, this.settings.current.inlineMaxChars);
  }

  /** Without `withMedia`, only one that belongs to an answer. Throws StoreUnavailable. */
  blob(id: string, withMedia = true): Promise<Blob | undefined> {
    return this.parts.large.get(id, withMedia);
  }

  /** Stores an answer that is too large to give. Gives its blob's id, unless the store can't take it. */
  async keep(mimeType: string, text: string): Promise<string | undefined> {
    if (text.length > LONG) await giveWay(this.context.clock, text.length);
    return this.parts.large.keep({ mimeType, base64: Buffer.from(text).toString("base64") });
  }

  #feedOf(id: string): Feed {
    const { agent, reader } = this.parts.feeds;
    return reader.positionOf(id) ? reader : agent;
  }

  #takeHandedOver(): Promise<void> {
    const { servers, intake, refusals, handOver } = this.parts;
    return this.#chore(handOver.take(servers, intake, refusals));
  }

  async #upkeep(): Promise<void> {
    const { context } = this;
    const { servers, feeds, echoes, large, tuneOuts } = this.parts;
    const { retentionMs } = this.settings;
    echoes.forgetOld();
    context.store.changeSoon((change) => {
      for (const { gaps, botWakes } of servers.values()) {
        gaps.upkeep(change);
        botWakes.forgetOld(change);
      }
    });
    void this.#takeHandedOver();
    for (const feed of Object.values(feeds)) await feed.advanceMark();
    // The rest reads the store, so it is done less often.
    const due = context.clock.monotonicMs() >= this.#pruneAtMs || context.store.needsRoom;
    if (due) this.#pruneAtMs = context.clock.monotonicMs() + PRUNE_EVERY_MS;
    for (const feed of Object.values(feeds))
      if (due || feed.shareUsed(feed.trimmed) > 1) await trim(context, feed, retentionMs);
    if (!due) return;
    const neededFromMs = await blobsNeededFromMs(context, feeds.agent, retentionMs);
    await large.prune(Math.min(tuneOuts.earliestMs, neededFromMs), retentionMs);
    await this.chronicle.prune();
    if (!context.store.needsRoom) await this.backfill.run();
  }

  /** What a failed run of a chore leaves, the next one finds. */
  #chore(run: Promise<void>): Promise<void> {
    return run.catch((error: unknown) => {
      if (!(error instanceof StoreUnavailable))
        this.context.trace({ type: "inbox:unreadable", error: messageOf(error) });
    });
  }
}
