import { randomBytes } from "node:crypto";
import { systemClock, within } from "../../util/clock.js";
import type { JsonObject } from "../../util/json.js";
import { KeyedLock } from "../../util/keyed-lock.js";
import type { OwnPost } from "./memory.js";
import { piecesOf, type Piece } from "./outgoing.js";
import type { Parts } from "./parts.js";
import type { Place } from "./platform.js";
import { keyOf } from "./recent.js";

const SAVE_WAIT_MS = 500;

const notPosted = (reason: string) => ({ delivered: false, reason });

/** Answers `channels/publish` with a receipt that claims no more than the platform proved. */
export class Poster {
  /** The messages of a long post stay together. */
  readonly #byChat = new KeyedLock();

  constructor(private readonly parts: Parts) {}

  /** Throws when it can't be known whether anything was posted, which a host takes as unconfirmed. */
  async publish({ channelId, threadId: asked, content }: JsonObject): Promise<JsonObject> {
    const { directory, adapter, attempts, memory } = this.parts;
    const chat = directory.find(channelId);
    if (!chat) return notPosted("this connector has no such channel");
    const threadId = asked ?? undefined;
    if (threadId !== undefined && (typeof threadId !== "string" || threadId === "" || !chat.threads))
      return notPosted("this channel has no such thread");
    let pieces: Piece<unknown>[];
    try {
      pieces = piecesOf(content, adapter.format);
    } catch (error) {
      return notPosted(attempts.judge(error).reason);
    }
    const deadlineMs = attempts.deadline();
    const receipt = await this.#byChat.run(chat.id, () => this.#post({ chat, threadId }, pieces, deadlineMs));
    // An agent that has the id can then edit the post after any restart. A slow store mustn't hold the receipt up.
    if (receipt.delivered) await within(systemClock, SAVE_WAIT_MS, memory.save());
    return receipt;
  }

  async #post(place: Place, pieces: Piece<unknown>[], deadlineMs: number): Promise<JsonObject> {
    const { adapter, attempts, memory } = this.parts;
    const post: OwnPost = { chatId: place.chat.id, threadId: place.threadId, textIds: [], fileIds: [] };
    if (adapter.findAgain) post.reactions = {};
    let messageId: string | undefined;
    const receipt = () => ({
      delivered: true,
      messageId: messageId && memory.idPrefix + messageId,
      threadId: place.threadId ?? null,
    });

    for (const [posted, piece] of pieces.entries()) {
      const target = { ...place, nonce: randomBytes(12).toString("hex") };
      const send = () =>
        "text" in piece ? adapter.postText(target, piece.text) : adapter.postFile(target, piece.file);
      try {
        const id = await attempts.run(send, deadlineMs);
        if (id === undefined) continue;
        post["text" in piece ? "textIds" : "fileIds"].push(id);
        memory.posts.set(keyOf(post.chatId, (messageId ??= id)), post);
      } catch (error) {
        const { certain, reason } = attempts.judge(error);
        if (posted === 0 && certain) return notPosted(reason);
        if (posted === 0) throw new Error(`the platform didn't confirm it: ${reason}`, { cause: error });
        const rest = certain ? "the rest weren't" : "the next may have been, and any after it weren't";
        const told = `${posted} of its ${pieces.length} messages ${posted === 1 ? "was" : "were"} posted`;
        return { ...receipt(), partial: true, reason: `${told}; ${rest}: ${reason}` };
      }
    }
    return receipt();
  }
}
