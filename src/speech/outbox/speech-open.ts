import { storeObstacle, type Obstacle } from "../../contract/obstacle.js";
import type { PutBack } from "../../contract/wording/post.js";
import type { Channel } from "../../lifecycle/channel.js";
import { carryOut, record } from "../../lifecycle/decide.js";
import type { Decision } from "../../lifecycle/decision.js";
import { needsOpen } from "./clearance.js";

export interface FailedOpen {
  obstacle: Obstacle;
  /** Absent when the open was never recorded. */
  putBack?: PutBack;
}

/** Opens a channel so that the agent hears the answers to its speech, or leaves it as it was. */
export async function openForSpeech(channel: Channel): Promise<"opened" | "not-needed" | FailedOpen> {
  const ours = await channel.deciding(() => recordOpen(channel));
  if (ours === "not-needed" || "obstacle" in ours) return ours;
  const { obstacle } = await carryOut(channel, "open");
  if (!obstacle) return "opened";
  return { obstacle, putBack: await channel.deciding(() => putBack(channel, ours)) };
}

async function recordOpen(channel: Channel): Promise<Decision | "not-needed" | FailedOpen> {
  if (!needsOpen(channel)) return "not-needed";
  const { store } = channel.server.context;
  const decision = channel.draft("open", "speech");
  const { status } = await store.attempt((batch) => channel.write(batch, decision));
  if (status === "stored") return decision;
  if (status === "unconfirmed") void store.persist((batch) => channel.write(batch, undefined));
  return { obstacle: storeObstacle(status) };
}

async function putBack(channel: Channel, ours: Decision): Promise<PutBack> {
  if (channel.decision !== ours) return "overtaken";
  if (await record(channel, undefined)) return "not-recorded";
  return channel.opensByDefault ? "open-by-default" : "put-back";
}
