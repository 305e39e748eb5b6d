import { setTimeout as sleep } from "node:timers/promises";
import type { ContentBlock } from "../../contract/events.js";
import { isObject, type JsonObject } from "../../util/json.js";
import { KeyedLock } from "../../util/keyed-lock.js";
import type { Reply } from "../../reach/link.js";
import { RPC } from "../../reach/rpc-error.js";
import { Downloads, mentionOf } from "./attachments.js";
import { pushSet } from "./manifest.js";
import type { Parts } from "./parts.js";
import type { Author, ChatEvent } from "./platform.js";
import type { Progress } from "./progress.js";
import { isKnown, noteTold, numbered } from "./reactions.js";
import { keyOf, Recent } from "./recent.js";
import { addressesBot, messageFor, pushFor, strangerPush } from "./wire.js";

const RETRY_MS = 1000;
const MOST_STRANGERS_LOGGED = 1000;
/** The first two mean that a new policy is on its way to us. */
const PASSING_ERRORS: number[] = [RPC.capabilityDenied, RPC.featureSetOff, RPC.unavailable, RPC.internal];

/** How long to wait before sending it again. Undefined once the host has stored it, or never will. */
function retryDelayMs(reply: Reply): number | undefined {
  if (reply.kind === "error") return PASSING_ERRORS.includes(reply.code) ? RETRY_MS : undefined;
  if (reply.kind !== "result") return RETRY_MS;
  const result = isObject(reply.result) ? reply.result : {};
  const verdict: unknown = Array.isArray(result.results) ? result.results[0] : result;
  const {
    accepted,
    refusal,
    retryable = refusal === "unavailable",
    retryAfterMs,
  }: JsonObject = Object(verdict);
  if (accepted !== false || retryable !== true) return undefined;
  return typeof retryAfterMs === "number" ? retryAfterMs : RETRY_MS;
}

/** Takes the platform's events to the host, each chat's in order. */
export class Inbound {
  readonly #byChat = new KeyedLock();
  readonly #loggedStrangers = new Recent<string, true>(MOST_STRANGERS_LOGGED);

  constructor(
    private readonly parts: Parts,
    private readonly progress: Progress,
  ) {}

  /** Resolves once the host has stored it, or it needs no storing. */
  take(event: ChatEvent): Promise<void> {
    this.progress.began(event);
    return this.#byChat.run(event.chat.id, async () => {
      if (!this.progress.hasHandled(event)) await this.#handle(event);
      this.progress.ended(event);
    });
  }

  async #handle(reported: ChatEvent): Promise<void> {
    const { selfId, authors, directory, seen, memory, host } = this.parts;
    const key = keyOf(reported.chat.id, reported.id);
    const heard = memory.heard.get(key);
    // An edit that was looked up can be overtaken by a newer one that came live.
    if (reported.kind === "edit" && reported.atMs < (heard?.editedAtMs ?? 0)) return;
    if (reported.kind === "reaction" && isKnown(memory, reported)) return;
    const original = seen.get(key) ?? heard;
    const author = reported.author ?? original?.author;
    const threadId = reported.threadId ?? (original ?? memory.posts.get(key))?.threadId;
    const event = { ...reported, author, threadId } as ChatEvent;

    if (author?.id === selfId) return;
    if (!author && (!authors.everyone || !directory.has(event.chat.id))) return;
    if (author && !authors.allows(author.id)) return this.#turnAway(event, author);
    if (event.kind === "message") seen.set(key, { author: event.author, threadId });
    if (!(await directory.admit(event.chat, author?.id))) return;

    const wanted = addressesBot(event) || directory.mayBeWanted(event.chat);
    // The gateway counts what a closed channel misses, and keeps it if the channel was about to open after all.
    if (!wanted && !host.isGateway) return;
    const attachments = "attachments" in event ? event.attachments : [];
    const files = wanted
      ? await new Downloads().blocksFor(attachments)
      : attachments.map((attachment) => mentionOf(attachment, "the channel wasn't open"));
    await this.#handOver(event.kind === "reaction" ? numbered(memory, event) : event, files);
    if (event.kind === "deletion") memory.heard.delete(key);
    else if (event.kind === "reaction") noteTold(memory, event);
    else if (this.parts.adapter.findAgain && (wanted || heard)) {
      const editedAtMs = event.lastEdit?.atMs ?? heard?.editedAtMs;
      // A message that is first met in an edit may have reactions that the host knows, and we don't.
      const reactions = heard || event.kind === "edit" ? heard?.reactions : {};
      memory.heard.set(key, {
        threadId,
        author: event.author,
        sentAtMs: event.sentAtMs,
        editedAtMs,
        reactions,
      });
    }
  }

  async #handOver(event: ChatEvent, files: ContentBlock[]): Promise<void> {
    for (;;) {
      const reply = await this.#send(event, files);
      const waitMs = reply && retryDelayMs(reply);
      if (waitMs === undefined) return;
      await sleep(waitMs);
    }
  }

  #send(event: ChatEvent, files: ContentBlock[]): Promise<Reply> | undefined {
    const { host, directory } = this.parts;
    const mayPush = host.grant.has("pushEvents");
    if (host.grant.has("channels.incoming") && (directory.isOpen(event.chat) || !mayPush))
      return host.request("channels/incoming", { messages: [messageFor(this.parts, event, files)] });
    return mayPush ? this.#push(pushFor(this.parts, event, files)) : undefined;
  }

  #push(push: JsonObject): Promise<Reply> {
    return this.parts.host.request("push/event", { featureSet: pushSet(this.parts.name), ...push });
  }

  /** The operator learns the id, which is how most people find their own. */
  async #turnAway(event: ChatEvent, author: Author): Promise<void> {
    const { name, host, directory, process } = this.parts;
    if (event.kind !== "message" || !(addressesBot(event) || directory.isOpen(event.chat))) return;
    if (host.isGateway && host.grant.has("pushEvents")) await this.#push(strangerPush(name, event, author));
    else if (!this.#loggedStrangers.has(author.id)) {
      this.#loggedStrangers.set(author.id, true);
      process.log(`Turned away the author ${JSON.stringify(author.id)}, who isn't allowed.`);
    }
  }
}
