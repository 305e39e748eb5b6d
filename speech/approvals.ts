import type { z } from "zod";
import { isoTime } from "../util/clock.js";
import type { HeldPost, HeldPosts, verdictRequest } from "../contract/operator-views.js";
import { approvalNotice } from "../contract/wording/post.js";
import type { Outbox } from "./outbox/outbox.js";
import { failure } from "./endings.js";
import type { Post } from "./post.js";
import { sizeOf } from "./records.js";

const PAGE_CHARS = 1024 * 1024;

/** What a person decided about a held post. */
export type Verdict = z.infer<typeof verdictRequest> & { approved: boolean };

function viewOf({ id: requestId, place, record }: Post): HeldPost {
  const { words, route, acceptedAtMs, deadlineMs } = record;
  return {
    requestId,
    serverId: place.serverId,
    channelId: place.channelId,
    channelLabel: place.label,
    threadId: route.threadId,
    replyTo: words.replyTo,
    turnId: words.turnId,
    content: words.content,
    acceptedAt: isoTime(acceptedAtMs),
    expiresAt: isoTime(deadlineMs),
  };
}

/** Oldest first. Nobody should approve words that they can't see, so a page is cut between posts, never within one. */
export function listHeld({ ledger, held }: Outbox, limit: number, after = 0): HeldPosts {
  const posts: HeldPost[] = [];
  let chars = 0;
  for (const post of ledger.live.values()) {
    if (post.stage !== "held" || post.record.order <= after) continue;
    chars += sizeOf(post.record.words);
    if (posts.length === limit || (posts.length > 0 && chars > PAGE_CHARS))
      return { posts, total: held.count, cursor: `${after}` };
    posts.push(viewOf(post));
    after = post.record.order;
  }
  return { posts, total: held.count };
}

/** Whether the verdict is about this post, and comes in time. */
export const awaits = ({ stage, record }: Post, { acceptedAt }: Verdict): boolean =>
  stage === "held" && (acceptedAt === undefined || Date.parse(acceptedAt) === record.acceptedAtMs);

/** The verdict and its notice are one change. An approved post joins its channel's queue once that is stored. */
export function applyVerdict(outbox: Outbox, post: Post, { approved, reason }: Verdict): void {
  const { context, ledger, inbox } = outbox;
  const { id, place } = post;
  if (!approved) return outbox.end(post, failure("rejected", { kind: "post-rejected", place, reason }));
  post.moveTo({ is: "approving" });
  const record = { ...post.record, state: "accepted", approved: true } as const;
  void context.store.change("retry", (change) => {
    ledger.waiting.set(change, id, record);
    inbox.append(change, approvalNotice(id, place, record.route.threadId, reason));
    change.afterCommit(() => {
      context.trace({ type: "post:approved", ...post.ids });
      // It may have been cancelled, or have expired, meanwhile.
      if (post.stage === "approving") outbox.release(post, record);
    });
  });
}
