import { z } from "zod";
import { LIMITS } from "../../contract/limits.js";
import { outcomeSchema } from "../../contract/outcome.js";
import { postState, postView, type PostView } from "../../contract/posts.js";
import { speechRequest } from "../../contract/tool-inputs.js";
import { TURN_HEADER } from "../../contract/turns.js";
import type { Speaking } from "../../speech/speech.js";
import { invalid, type Finding } from "../../contract/wording.js";
import { keyProblem } from "../../speech/keys.js";
import type { Agent } from "../agent.js";
import { Problem, storeProblem } from "../http/problem.js";
import { answerWith } from "../tools/answer.js";
import { traceparentOf } from "../tracing/traceparent.js";
import { agentRoute, limit, type Route } from "./route.js";

export const unknownPost = () => new Problem(404, "unknown-post", "There is no post with this request id.");

/** The answer's state says whether the cancel came in time. */
export async function cancelPost(
  { speech }: Agent,
  requestId: string,
  by: "agent" | "operator",
): Promise<PostView> {
  const cancelled = await speech.posts.cancel(requestId, by);
  if (!cancelled) throw unknownPost();
  if (!cancelled.stored) throw storeProblem("unconfirmed");
  return cancelled.view;
}

export const SPEECH_ROUTES: Route<Agent>[] = [
  agentRoute({
    method: "post",
    path: "/v1/speech",
    usualParams: [{}],
    summary: "Send what a model said: to the event it answers, and wherever its >> lines say.",
    body: speechRequest,
    answer: outcomeSchema,
    runsTools: true,
    async handle(agent, { body, request }) {
      const { text, replyTo, channelId, serverId, ...how } = body;
      const turnId = body.turnId ?? request.get(TURN_HEADER);
      const header = request.get("idempotency-key");
      const requestId = body.requestId ?? header;
      const problem = channelId === "" ? "channelId can't be empty" : keyProblem(body.requestId, header);
      const speak = (ofTurn: Partial<Speaking>): Finding | Promise<Finding> =>
        problem
          ? invalid(problem)
          : agent.speech.speak(
              text,
              { replyTo, channelId, serverId },
              { ...how, requestId, turnId, traceparent: traceparentOf(request), ...ofTurn },
            );
      const say = (ofTurn = {}) => answerWith(agent, "speech", () => speak(ofTurn), requestId);
      const outcome = await (turnId === undefined
        ? say()
        : agent.turns.speak(turnId, { text, replyTo, channelId, serverId }, say));
      return body.ack === undefined ? outcome : { ...outcome, data: { acked: false, ...outcome.data } };
    },
  }),
  agentRoute({
    method: "get",
    path: "/v1/posts",
    summary: "List posts: the unfinished in their order, then the ended, newest first.",
    query: z.object({
      state: postState.optional(),
      limit,
    }),
    answer: z.object({ posts: z.array(postView) }),
    handle: async ({ speech }, { query }) => ({
      posts: await speech.posts.withWords(await speech.posts.list(query.state, query.limit)),
    }),
  }),
  agentRoute({
    method: "get",
    path: "/v1/posts/{requestId}",
    summary: "What became of a post or a speech.",
    answer: postView,
    async handle({ speech }, { params: { requestId = "" } }) {
      const view = await speech.posts.status(requestId);
      if (!view) throw unknownPost();
      return (await speech.posts.withWords([view], LIMITS.keptPostChars))[0];
    },
  }),
  agentRoute({
    method: "delete",
    path: "/v1/posts/{requestId}",
    summary: "Cancel a post that waits. The answer's state says whether that was in time.",
    answer: postView,
    handle: (agent, { params: { requestId = "" } }) => cancelPost(agent, requestId, "agent"),
  }),
];
