import type { Post } from "../post.js";

/** One channel's posts in the order they were accepted. Any of them can leave the line at no cost. */
export class Lane {
  first?: Post;
  #last?: Post;
  #awaited = 0;
  working = false;
  /** Something changed while it was working, so what held it may have lifted. */
  woken = false;

  add(post: Post): void {
    post.ahead = this.#last;
    if (this.#last) this.#last.behind = post;
    else this.first = post;
    this.#last = post;
  }

  remove(post: Post): void {
    const { ahead, behind } = post;
    if (ahead) ahead.behind = behind;
    else this.first = behind;
    if (behind) behind.ahead = ahead;
    else this.#last = ahead;
    post.ahead = post.behind = undefined;
    this.setAwaited(post, false);
  }

  setAwaited(post: Post, awaited: boolean): void {
    this.#awaited += Number(awaited) - Number(post.awaited);
    post.awaited = awaited;
  }

  /** The posts that a caller is waiting on, in order. They are mostly the newest. */
  awaited(): Post[] {
    const posts: Post[] = [];
    for (let post = this.#last; post && posts.length < this.#awaited; post = post.ahead)
      if (post.awaited) posts.push(post);
    return posts.reverse();
  }
}
