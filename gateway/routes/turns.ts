import { z } from "zod";
import { SPEECH_LIMITS } from "../../contract/posts.js";
import { turnStart } from "../../contract/shapes.js";
import {
  injection,
  nextTurnRequest,
  takenTurn,
  turnEnd,
  turnEnded,
  turnModel,
} from "../../contract/turns.js";
import { Problem, storeProblem } from "../http/problem.js";
import { agentRoute } from "./route.js";

const describedModel = (model?: z.infer<typeof turnModel>) =>
  typeof model === "string" ? { id: model } : model;

/** Stands for every turn's id among the busy paths. */
export const ANY_TURN = { turnId: "{turnId}" };

export const TURN_ROUTES = [
  agentRoute({
    method: "post",
    path: "/v1/turns/next",
    usualParams: [{}],
    summary: "Take a turn at the oldest work that is due. Typing starts. 204 if there is none in time.",
    body: nextTurnRequest,
    answer: takenTurn,
    async handle({ turns }, { body: { wait, silenceSeconds, model, ...rest }, response, signal }) {
      const request = {
        waitMs: wait * 1000,
        silenceMs: silenceSeconds * 1000,
        model: describedModel(model),
        ...rest,
      };
      const turn = await turns.next(request, signal);
      if (!turn) response.writeHead(204).end();
      return turn;
    },
  }),
  agentRoute({
    method: "post",
    path: "/v1/turns",
    summary: "Start a turn of your own, without work: show typing, tell servers, and gather their context.",
    body: turnStart,
    answer: z.object({ turnId: z.string(), injections: z.array(injection) }),
    async handle({ turns, relay, context }, { body: { replyTo, routing, userMessage, model: given } }) {
      const model = describedModel(given);
      const turn = await turns.shown.begin({ replyTo, model, routing });
      if (turn === "too-many")
        throw new Problem(
          409,
          "too-many-turns",
          `The limit of ${SPEECH_LIMITS.openTurns} open turns is reached.`,
        );
      // A turn whose record may have landed is aborted, so either way none is open.
      if (typeof turn === "string") throw storeProblem("refused");
      const injections = await relay.gatherContext({
        ...turn,
        conversationId: context.agentId,
        userMessage,
        model,
      });
      return { turnId: turn.turnId, injections };
    },
  }),
  agentRoute({
    method: "post",
    path: "/v1/turns/{turnId}/alive",
    usualParams: [ANY_TURN],
    summary: "Say that a turn is still being worked on. Any other call for it says so too.",
    answer: z.object({ turnId: z.string() }),
    async handle({ turns }, { params: { turnId = "" } }) {
      await turns.alive(turnId);
      return { turnId };
    },
  }),
  agentRoute({
    method: "post",
    path: "/v1/turns/{turnId}/chunks",
    usualParams: [ANY_TURN],
    summary: "Preview more of a turn's text on servers set to streaming. It posts nothing.",
    body: z.strictObject({ delta: z.string() }),
    answer: z.object({ turnId: z.string() }),
    async handle({ turns }, { params: { turnId = "" }, body }) {
      await turns.chunk(turnId, body.delta);
      return { turnId };
    },
  }),
  agentRoute({
    method: "post",
    path: "/v1/turns/{turnId}/end",
    usualParams: [ANY_TURN],
    summary: "End a turn. Safe to repeat. The answer gives the phase that stands, which is the first.",
    body: turnEnd,
    answer: turnEnded,
    async handle({ turns }, { params: { turnId = "" }, body }) {
      const ended = await turns.end(turnId, body);
      if ("status" in ended) throw storeProblem(ended.status);
      return { turnId, phase: ended.phase };
    },
  }),
];
