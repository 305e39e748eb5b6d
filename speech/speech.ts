import assert from "node:assert";
import type { ContentBlock } from "../contract/events.js";
import { invalid, notSaved, type Finding } from "../contract/wording.js";
import type { Inbox } from "../inbox/inbox.js";
import type { Channel } from "../lifecycle/channel.js";
import type { Channels } from "../lifecycle/channels.js";
import { matchesOf, type ChannelName } from "../lifecycle/lookup.js";
import type { AgentContext } from "../queue/agent-context.js";
import type { Change } from "../queue/change.js";
import type { Link } from "../reach/link.js";
import { LONG } from "../util/long-text.js";
import { giveWay } from "../util/steps.js";
import { Acceptance, type Submission, type Submitted, type Terms } from "./acceptance.js";
import { linksToBlobs, withBlobsInlined, type FindBlob } from "./attachments.js";
import { Destinations, isDestination } from "./destinations.js";
import { Drafts } from "./drafts.js";
import { outcomesOf } from "./endings.js";
import { fingerprint, fingerprintOfJson, hashOf, partId } from "./keys.js";
import { Ledger } from "./ledger.js";
import { Outbox } from "./outbox/outbox.js";
import { Posts } from "./posts.js";
import { PostRates } from "./rate.js";
import type { Address } from "./records.js";
import { PartDestinations } from "./routing/part-destinations.js";
import { splitSpeech } from "./routing/router.js";
import { speechTroubles } from "./troubles.js";

interface Acknowledging extends Terms {
  ack?: string;
}

export interface Speaking extends Acknowledging {
  /** What is known of the turn that `turnId` names. */
  turn?: { replyTo?: string; routing?: boolean; noteStrayClosing(): void };
  /** False makes `>>target` lines plain text. True lets them lead out of a private conversation. */
  routing?: boolean;
}

/** One agent's words going out. Each way in throws StoreUnavailable before anything happens. */
export class Speech {
  readonly posts: Posts;
  readonly drafts: Drafts;
  readonly #acceptance: Acceptance;

  /** Writes nothing. */
  static async restore(
    context: AgentContext,
    channels: Channels,
    inbox: Inbox,
    findBlob: FindBlob,
  ): Promise<Speech> {
    const destinations = new Destinations(context.trace, channels, inbox);
    const outbox = new Outbox(context, await Ledger.restore(context, inbox.chronicle), inbox, destinations);
    return new Speech(channels, new PostRates(context), outbox, findBlob);
  }

  private constructor(
    private readonly channels: Channels,
    readonly rates: PostRates,
    private readonly outbox: Outbox,
    private readonly findBlob: FindBlob,
  ) {
    this.#acceptance = new Acceptance(outbox, rates);
    this.posts = new Posts(outbox);
    this.drafts = new Drafts(outbox, this.#acceptance);
    const { store, mode, troubles } = outbox.context;
    troubles.watch(() => speechTroubles(outbox, outbox.destinations.links.values()));
    const wakeAll = () => outbox.wakeAll();
    store.on("recovered", wakeAll).on("deposed", wakeAll);
    mode.on("resumed", wakeAll).on("quiesced", wakeAll);
    channels.on("registered", ({ link }) => outbox.wake(link.id));
    channels.on("decided", (channel) => outbox.wakeChannel(channel.place));
  }

  /** Writes nothing. */
  async attach(link: Link): Promise<void> {
    await this.rates.attach(link.id);
    this.outbox.destinations.links.set(link.id, link);
    // Deferred until the link and its other listeners have dealt with the event.
    const wake = () => queueMicrotask(() => this.outbox.wake(link.id));
    for (const event of ["up", "drop", "grant", "settings"] as const) link.on(event, wake);
  }

  /** The server is no longer this agent's. */
  detach(serverId: string): void {
    this.outbox.destinations.links.delete(serverId);
    this.rates.detach(serverId);
    this.outbox.wake(serverId);
  }

  /** Every state is restored; servers connect and calls are served next. */
  start(): void {
    this.outbox.start();
  }

  /** Lets posts in flight end and starts no more. The caller bounds it. */
  async stop(): Promise<void> {
    await this.outbox.stop();
  }

  get destinations(): Destinations {
    return this.outbox.destinations;
  }

  /** Posts that are queued or being sent. */
  get outboxDepth(): number {
    return this.outbox.queued.count;
  }

  /** Posts that wait for a person. */
  get heldCount(): number {
    return this.outbox.held.count;
  }

  /** Words that weren't posted, or may not have been, and haven't been dismissed. */
  get draftCount(): number {
    return this.outbox.ledger.drafts.size;
  }

  /** Posts the content as it is, and opens nothing. */
  async publish(content: ContentBlock[], address: Address, terms: Acknowledging): Promise<Finding> {
    const { context, destinations } = this.outbox;
    const json = JSON.stringify(content);
    const identity = { print: fingerprintOfJson(json), aim: hashOf(address) };
    if (json.length > LONG) await giveWay(context.clock, json.length);
    const route = await destinations.resolve(address);
    const id = terms.requestId ?? context.random.uuid();
    const whole = linksToBlobs(content) ? await withBlobsInlined(content, this.findBlob) : content;
    const words = {
      content: Array.isArray(whole) ? whole : content,
      replyTo: address.replyTo,
      turnId: terms.turnId,
      traceparent: terms.traceparent,
    };
    const refusal = Array.isArray(whole) ? (isDestination(route) ? undefined : route) : whole;
    const submissions = [{ id, identity, words, route }];
    // Refused words aren't kept, so their event must come again.
    const submitted = await (refusal
      ? this.#acceptance.submit(submissions, terms, { refusal })
      : this.#submit(submissions, terms));
    if ("kind" in submitted) return submitted;
    if (terms.ack !== undefined && !refusal)
      return {
        kind: "post-parts",
        parts: await outcomesOf(submitted.answers),
        acked: submitted.status === "stored",
      };
    const [answer] = submitted.answers;
    assert(answer);
    if (answer === route) destinations.traceMissing(route);
    return answer;
  }

  /** Routes the text by its `>>` lines. Without a destination of its own, it answers what its turn answers. */
  async speak(text: string, address: Address, how: Speaking): Promise<Finding> {
    const { context, destinations } = this.outbox;
    const { turnId, turn, ack, requestId = context.random.uuid() } = how;
    const routing = how.routing ?? turn?.routing;
    const split = splitSpeech(text, routing !== false);
    if (typeof split === "string") return { kind: "speech-too-large", limit: split };
    if (split.strayClosings > 0) turn?.noteStrayClosing();
    const named = address.replyTo !== undefined || address.channelId !== undefined;
    const own = named ? address : { replyTo: turn?.replyTo };
    const routes = new PartDestinations(destinations, {
      address: own,
      alsoAnswers: [ack, turn?.replyTo],
      answersUnknown: !named && turnId !== undefined && !turn,
      routing,
    });
    const { parts, hasPrivate } = split;
    const print = fingerprint(text);
    if (text.length > LONG) await giveWay(context.clock, text.length);
    const replyTo = address.replyTo ?? turn?.replyTo;
    const several = parts.length > 1 ? parts.length : undefined;
    const submissions = await Promise.all(
      parts.map(async (part, index): Promise<Submission> => {
        const address = part.target === undefined ? own : { target: part.target };
        return {
          id: several ? partId(requestId, index) : requestId,
          identity: { print, aim: hashOf(address), parts: several },
          words: {
            content: [{ type: "text", text: part.text }],
            speech: true,
            replyTo,
            turnId,
            traceparent: how.traceparent,
          },
          address,
          route: await routes.of(part),
        };
      }),
    );

    // A turn with work acknowledges it at its end, so its words wait as those with an `ack` do.
    const submitted = await this.#submit(
      submissions,
      how.said ? { ...how, whenDown: how.whenDown ?? "queue" } : how,
    );
    if ("kind" in submitted) return submitted;
    const { answers, status } = submitted;
    if (parts.length === 0 && ack !== undefined && status !== "stored") return notSaved(status);
    const acked = ack === undefined ? undefined : status === "stored";
    const outcomes = await outcomesOf(answers);
    // Words that their work had said before keep the id that they were posted under.
    const { requestId: first = requestId } = (!several && outcomes[0]?.data) || {};
    return { kind: "post-parts", requestId: String(first), parts: outcomes, acked, hasPrivate };
  }

  /** Records the words and their `ack` in one change. */
  async #submit(submissions: Submission[], how: Acknowledging): Promise<Submitted | Finding> {
    if (how.ack === undefined) return this.#acceptance.submit(submissions, how, {});
    // An acknowledged event doesn't come again, so a refusal would leave it unanswered for good.
    const terms = { ...how, whenDown: how.whenDown ?? "queue" };
    const submit = (addAck: (change: Change) => void) =>
      this.#acceptance.submit(submissions, terms, { addAck });
    // A turn with work acknowledges only its own events, since other conversations go on beside it.
    const submitted = await this.outbox.inbox.withAck(how.ack, submit, how.said !== undefined);
    return submitted ?? invalid("ack isn't the id of one of your events");
  }

  /** A tuned-out channel's reader may post there, and learns of no other channel. */
  async speakAsReader(content: ContentBlock[], name: ChannelName, terms: Terms): Promise<Finding> {
    const { requestId } = terms;
    const servers = [...this.outbox.destinations.links.keys()]
      .filter((id) => id === (name.serverId ?? id))
      .flatMap((id) => this.channels.server(id) ?? []);
    // A repeat gets its outcome, even if the tune-out has ended since.
    const earlier = requestId === undefined ? undefined : await this.posts.status(requestId);
    const repeatsIn = ({ serverId, id }: Channel) =>
      earlier?.state !== "not-posted" && earlier?.serverId === serverId && earlier.channelId === id;
    const [channel, other] = matchesOf(name.channelId, servers).filter(
      (match) => match.desired === "tuned-out" || repeatsIn(match),
    );
    if (!channel || other) {
      return { kind: "not-tuned-out", asked: name.channelId, tunedOut: this.outbox.inbox.tuneOuts.places };
    }
    return this.publish(content, { serverId: channel.serverId, channelId: channel.id }, terms);
  }
}
