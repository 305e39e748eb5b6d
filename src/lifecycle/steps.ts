import type { Channel } from "./channel.js";
import { send, type HistoryRequest, type Step, type StepResult } from "./requests.js";

/** Brings a channel to open or closed on the wire. Call it only while holding the channel's request lock. */
export async function takeStep(
  channel: Channel,
  step: Step,
  backscroll?: HistoryRequest,
): Promise<StepResult> {
  const { session } = channel.server;
  const result = await (step === "open" ? open(channel, backscroll) : send(channel, "close"));
  if (result.obstacle) session?.lastFailure.set(channel, { step, obstacle: result.obstacle });
  else session?.lastFailure.delete(channel);
  return result;
}

async function open(channel: Channel, backscroll?: HistoryRequest): Promise<StepResult> {
  if (channel.observed === "open") return send(channel, "open", backscroll);
  const { listener } = channel.server;
  const limit = listener.historyWanted(channel);
  if (limit > 0) {
    const result = await openWithHistory(channel, { limit });
    if (!result.opened) return result;
    listener.opened(channel, result.obstacle ? "failed" : result.history);
    return backscroll ? send(channel, "open", backscroll) : {};
  }
  const result = backscroll ? await openWithHistory(channel, backscroll) : await openPlainly(channel);
  if (result.opened) listener.opened(channel, undefined);
  return result;
}

/** With `opened`, an obstacle is the history's alone. */
type OpenResult = StepResult & { opened: boolean };

async function openPlainly(channel: Channel): Promise<OpenResult> {
  const { obstacle } = await send(channel, "open");
  return { obstacle, opened: !obstacle };
}

/** Servers fail the open when its history fails, so a failure is followed by an open without. */
async function openWithHistory(channel: Channel, history: HistoryRequest): Promise<OpenResult> {
  const hung = channel.server.session?.historyHung;
  if (hung?.has(channel)) {
    const plain = await openPlainly(channel);
    if (!plain.opened) return plain;
    hung.delete(channel);
    return { ...(await send(channel, "open", history)), opened: true };
  }
  const result = await send(channel, "open", history);
  if (result.obstacle?.code === "unconfirmed") hung?.add(channel);
  if (result.obstacle?.code !== "server-refused") return { ...result, opened: !result.obstacle };
  const plain = await openPlainly(channel);
  return plain.opened ? { ...result, opened: true } : plain;
}
