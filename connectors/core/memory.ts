import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { isObject } from "../../util/json.js";
import { RPC } from "../../reach/rpc-error.js";
import type { Host } from "./host.js";
import type { Chat } from "./platform.js";
import { Recent } from "./recent.js";

const MOST_CHATS = 2000;
export const MOST_POSTS = 500;
const MOST_HANDLED = 1000;
const MOST_HEARD = 500;
const BETWEEN_SAVES_MS = 1000;
/** A host that answers one of these keeps no state for us. */
const NOT_KEPT: number[] = [RPC.methodNotFound, RPC.featureSetOff, RPC.capabilityDenied];

const chatSchema = z.object({
  id: z.string(),
  kind: z.enum(["dm", "group"]),
  label: z.string(),
  threads: z.boolean(),
  broughtBy: z.union([z.string(), z.literal(true)]).optional(),
}) satisfies z.ZodType<Chat>;

/**
 * What the host was last told of each person's emoji, by `reactionKey`. `found`: a look-up told it, and no event.
 * Without this record, a message isn't searched for missed reactions.
 */
const reactionsSchema = z
  .record(
    z.string(),
    z.object({ on: z.boolean(), atMs: z.number(), changes: z.int(), found: z.boolean().optional() }),
  )
  .optional();

/** The messages that one post became. */
const postSchema = z.object({
  chatId: z.string(),
  threadId: z.string().optional(),
  textIds: z.array(z.string()),
  fileIds: z.array(z.string()),
  reactions: reactionsSchema,
});
export type OwnPost = z.infer<typeof postSchema>;

/** A message that the host was given. */
const heardSchema = z.object({
  threadId: z.string().optional(),
  author: z.object({ id: z.string(), name: z.string(), bot: z.boolean().optional() }),
  sentAtMs: z.number(),
  editedAtMs: z.number().optional(),
  reactions: reactionsSchema,
});

const savedSchema = z.object({
  account: z.string(),
  idPrefix: z.string().default(""),
  sinceMs: z.number(),
  gaps: z.array(z.tuple([z.string(), z.number()])),
  handled: z.array(z.tuple([z.string(), z.number()])),
  chats: z.array(chatSchema),
  posts: z.array(z.tuple([z.string(), postSchema])),
  heard: z.array(z.tuple([z.string(), heardSchema])).default([]),
});

/**
 * What a connector must know after a restart. The host keeps it, as MCPL state, so it needs no disk of its own and
 * is backed up and moved with everything else.
 */
export class Memory {
  /** Every event from before this time has been dealt with, except in the chats of `gaps`. */
  sinceMs: number;
  /** Chats whose missed events have yet to be fetched, and from when. */
  readonly gaps = new Map<string, number>();
  /** Events around `sinceMs` and after it that have been dealt with, and when each was sent. */
  readonly handled = new Recent<string, number>(MOST_HANDLED);
  /** Chats that the platform wouldn't list again, or that are listed because an allowed author spoke there. */
  readonly chats = new Recent<string, Chat>(MOST_CHATS);
  /** The posts that the agent may edit or delete. */
  readonly posts = new Recent<string, OwnPost>(MOST_POSTS);
  /** By `keyOf`, the messages to look up after a gap, where the platform keeps no record of changes. */
  readonly heard = new Recent<string, z.infer<typeof heardSchema>>(MOST_HEARD);
  /** Goes in front of message ids once another bot has used the same ones, which the host would take for repeats. */
  idPrefix = "";
  #kept = false;
  #changed = false;
  #saving = false;

  constructor(
    private readonly host: Host,
    private readonly featureSet: string,
    private readonly account: string,
    startedAtMs: number,
  ) {
    this.sinceMs = startedAtMs;
  }

  /** Throws rather than take state that it can't read as empty. */
  async load(prefixIfReplacing: string): Promise<void> {
    const reply = await this.host.request("state/get", { featureSet: this.featureSet });
    if (reply.kind === "error" && NOT_KEPT.includes(reply.code)) return;
    if (reply.kind !== "result") throw new Error("The host didn't give this connector its saved state.");
    this.#kept = true;
    const data = isObject(reply.result) ? reply.result.data : undefined;
    if (data === undefined || data === null) return this.save();
    const { data: saved } = savedSchema.safeParse(data);
    if (!saved) {
      throw new Error(
        "This connector's saved state can't be read. Restore a backup. Or, to start afresh: take the server out of the config, reload, run `mcpl-gateway purge --server ID`, and put it back.",
      );
    }
    // Another bot's chats and posts aren't this one's.
    const isReplacing = saved.account !== this.account;
    this.idPrefix = isReplacing ? prefixIfReplacing : saved.idPrefix;
    if (isReplacing) return this.save();
    this.sinceMs = saved.sinceMs;
    for (const [chatId, sinceMs] of saved.gaps) this.gaps.set(chatId, sinceMs);
    for (const [key, sentAtMs] of saved.handled) this.handled.set(key, sentAtMs);
    for (const chat of saved.chats) this.chats.set(chat.id, chat);
    for (const [key, post] of saved.posts) this.posts.set(key, post);
    for (const [key, message] of saved.heard) this.heard.set(key, message);
  }

  /** The platform's id for a message that the host names. Undefined for one of an earlier bot. */
  platformId(messageId: string): string | undefined {
    return messageId.startsWith(this.idPrefix) ? messageId.slice(this.idPrefix.length) : undefined;
  }

  /** The first change is saved at once, and those that follow it share a save each second. */
  saveSoon(): void {
    this.#changed = true;
    if (!this.#saving) void this.#keepSaving();
  }

  async saveIfChanged(): Promise<void> {
    if (this.#changed) await this.save();
  }

  /** A save that fails is tried again later. */
  async save(): Promise<void> {
    this.#changed = false;
    if (!this.#kept) return;
    const data: z.infer<typeof savedSchema> = {
      account: this.account,
      idPrefix: this.idPrefix,
      sinceMs: this.sinceMs,
      gaps: [...this.gaps],
      handled: [...this.handled],
      chats: [...this.chats.values()],
      posts: [...this.posts],
      heard: [...this.heard],
    };
    // One name for every checkpoint, so that the host keeps only the latest.
    const update = { featureSet: this.featureSet, checkpoint: "latest", parent: null, data };
    const reply = await this.host.request("state/update", update);
    if (reply.kind !== "result" && !(reply.kind === "error" && NOT_KEPT.includes(reply.code)))
      this.saveSoon();
  }

  async #keepSaving(): Promise<void> {
    this.#saving = true;
    while (this.#changed) {
      await this.save();
      await sleep(BETWEEN_SAVES_MS);
    }
    this.#saving = false;
  }
}
