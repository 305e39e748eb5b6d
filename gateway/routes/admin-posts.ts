import { z } from "zod";
import { heldPosts, verdictRequest, labelled } from "../../contract/operator-views.js";
import { postView, postState } from "../../contract/posts.js";
import { STATE_WORDS } from "../../contract/wording/speech.js";
import { withLabel } from "../../oversight/conversations.js";
import { Problem, storeProblem } from "../http/problem.js";
import { agentRoute, limit, offset } from "./route.js";
import { unknownPost, cancelPost } from "./speech.js";

const verdictRoute = (verb: "approve" | "reject", summary: string) =>
  agentRoute({
    method: "post",
    path: `/admin/agents/{agentId}/posts/{requestId}/${verb}`,
    summary,
    body: verdictRequest,
    answer: postView,
    async handle({ speech }, { body, params: { requestId = "" } }) {
      const result = await speech.posts.decide(requestId, { ...body, approved: verb === "approve" });
      if (!result) throw unknownPost();
      const { view, decided, stored } = result;
      if (!stored) throw storeProblem("unconfirmed");
      if (decided > 0) return view;
      const why =
        view.state === "held" ? "isn't the one that you saw, so look again" : STATE_WORDS[view.state];
      throw new Problem(409, "not-held", `Nothing was changed: this post ${why}.`);
    },
  });

/** An agent's posts, for its operator. */
export const ADMIN_POST_ROUTES = [
  agentRoute({
    method: "get",
    path: "/admin/agents/{agentId}/posts",
    summary: "An agent's posts, with the beginning of their words.",
    query: z.strictObject({ state: postState.optional(), offset, limit }),
    answer: z.object({ posts: z.array(postView.extend(labelled)) }),
    async handle({ speech, channels }, { query }) {
      const posts = await speech.posts.list(query.state, query.offset + query.limit);
      const page = await speech.posts.withWords(posts.slice(query.offset));
      return { posts: page.map((post) => withLabel(channels, post)) };
    },
  }),
  agentRoute({
    method: "delete",
    path: "/admin/agents/{agentId}/posts/{requestId}",
    summary: "Cancel a post that waits. The answer's state says whether that was in time.",
    answer: postView,
    handle: (agent, { params: { requestId = "" } }) => cancelPost(agent, requestId, "operator"),
  }),
  agentRoute({
    method: "get",
    path: "/admin/agents/{agentId}/approvals",
    summary: "The posts that wait for a person, oldest first, with all their words.",
    query: z.strictObject({
      cursor: z.coerce.number().int().optional().describe("From the previous page."),
      limit,
    }),
    answer: heldPosts,
    handle: ({ speech }, { query }) => speech.posts.held(query.limit, query.cursor),
  }),
  verdictRoute("approve", "Let a held post go out. 409 unless it is still held."),
  verdictRoute("reject", "End a held post unposted. 409 unless it is still held."),
];
