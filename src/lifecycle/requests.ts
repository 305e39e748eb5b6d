import { isObject, type JsonObject } from "../contract/json.js";
import type { Obstacle } from "../contract/obstacle.js";
import type { Answer } from "../reach/link.js";
import type { Channel } from "./channel.js";
import { onTheWire } from "./decision.js";
import { hindrance, reachObstacle } from "../reach/hindrance.js";
import type { History } from "./listener.js";
import type { Session } from "./session.js";

export type Step = "open" | "close";

export interface HistoryRequest {
  limit: number;
  beforeMessageId?: string;
}

export interface StepResult {
  obstacle?: Obstacle;
  history?: History;
}

/** Why this step can't be taken whatever the server would say, in the order that the agent is told. */
export function standingObstacle(channel: Channel, step: Step): Obstacle | undefined {
  const { removedBy, desired, server } = channel;
  if (removedBy) return { code: "channel-unlisted", removedBy };
  if ((onTheWire(desired) === "open") !== (step === "open")) return { code: "superseded", by: desired };
  if (!server.hasLifecycle) return undefined;
  const { connection } = server.link;
  if (!connection) return reachObstacle(server.link, server.context.clock.nowMs());
  if (channel.listed) return undefined;
  // A server that may not list its channels never will.
  return { code: connection.grant.has("channels.register") ? "channel-unlisted" : "not-permitted" };
}

/** One open or close on the wire, if it may still leave, and what its answer shows. */
export async function send(channel: Channel, step: Step, history?: HistoryRequest): Promise<StepResult> {
  const { server } = channel;
  while (server.session?.answering) await server.session.answering;
  const { session, context, link } = server;
  const blocked = () => standingObstacle(channel, step) ?? hindrance(context, link, "channels.lifecycle");
  const obstacle = blocked();
  if (obstacle || !session) return { obstacle: obstacle ?? { code: "server-down" } };

  if (step === "open") channel.askedToOpen = true;
  const onLate = (answer: Answer) => {
    if (step === "open") {
      channel.askedToOpen = true;
      noteSubstitution(channel, session, answer);
    }
    observe(channel, session, undefined);
  };
  const reply = await session.connection.request(`channels/${step}`, paramsFor(channel, step, history), {
    onLate,
  });
  switch (reply.kind) {
    case "not-sent":
      return { obstacle: blocked() ?? { code: "server-down" } };
    case "no-answer":
      // Whether or not it went through, an open leaves an open channel open.
      if (step === "close" || channel.observed === "closed") observe(channel, session, undefined);
      return { obstacle: { code: "unconfirmed", why: reply.why } };
    case "error":
      return { obstacle: { code: "server-refused", words: reply.message } };
    case "result":
      if (step === "open" && noteSubstitution(channel, session, reply))
        return { obstacle: { code: "substituted" } };
      if (step === "close") channel.askedToOpen = false;
      observe(channel, session, step === "open" ? "open" : "closed");
      return { history: history && historyIn(reply.result, history.limit) };
  }
}

function paramsFor({ id: channelId, descriptor }: Channel, step: Step, history?: HistoryRequest): JsonObject {
  return step === "close"
    ? { channelId }
    : { channelId, type: descriptor.type, address: descriptor.address, history };
}

function observe(channel: Channel, session: Session, state: "open" | "closed" | undefined): void {
  if (state && session.listed.has(channel)) session.observed.set(channel, state);
  else session.observed.delete(channel);
  if (channel.server.review(channel)) channel.server.reconciler.later();
}

/** Some servers open the first channel of the type when nothing matches. A placeholder id is no other channel. */
function noteSubstitution(channel: Channel, session: Session, answer: Answer): boolean {
  const opened = answer.kind === "result" && isObject(answer.result) ? answer.result.channel : undefined;
  const openedId = isObject(opened) ? opened.id : undefined;
  const { server, serverId, id: channelId } = channel;
  const other = typeof openedId === "string" ? server.catalogue.known(openedId) : undefined;
  if (!other || other === channel) return false;
  server.context.trace({ type: "channel:substituted", serverId, channelId, openedId: other.id });
  session.substituted.add(channel);
  other.askedToOpen = true;
  observe(other, session, "open");
  server.reconciler.now();
  return true;
}

function historyIn(result: unknown, limit: number): History | undefined {
  if (!isObject(result) || !Array.isArray(result.history)) return undefined;
  const truncated = result.historyTruncated === true || result.history.length > limit;
  return { messages: result.history.slice(-limit), truncated };
}
