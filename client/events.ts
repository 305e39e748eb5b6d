import { createParser } from "eventsource-parser";
import type { InboxEvent } from "../contract/events.js";
import { Attempt } from "./attempt.js";
import type { Connection } from "./connection.js";
import {
  failureIn,
  GatewayError,
  isPassing,
  isSuccess,
  networkFailure,
  pauseAfter,
  unexpectedAnswer,
  type Failure,
} from "./failures.js";
import type { AudienceOptions } from "./shapes.js";
import type { Received } from "./transport.js";

export interface EventOptions extends AudienceOptions {
  /** An event's id. By default, the last acknowledged event. */
  after?: string;
  /** By default a name of this client's own, so that it takes over. `false` watches and replaces nobody. */
  consumer?: string | false;
  /** A connection this silent is replaced. 30 s by default; the gateway writes every 10 s. */
  silenceMs?: number;
}

const ENDED: Failure = { code: "no-answer", effect: "none", detail: "The gateway ended the stream." };

export async function* streamEvents(
  connection: Connection,
  { after, audience, consumer, silenceMs = 30_000, signal }: EventOptions,
): AsyncGenerator<InboxEvent, void> {
  // A gateway that has never answered may be a wrong address, which must not wait for ever.
  let giveUpAtMs = performance.now() + connection.retryForMs;
  for (let failures = 1; !signal?.aborted; failures++) {
    const attempt = new Attempt(signal);
    let failure: Failure | undefined;
    try {
      const query = { after, audience, consumer: consumer || undefined };
      const opening = connection.open({ method: "GET", path: "/v1/events", query }, attempt.signal);
      const opened = await attempt.within(silenceMs, opening.then(streamIn, networkFailure));
      if ("code" in opened) failure = opened;
      else {
        [giveUpAtMs, failures] = [Infinity, 1];
        const frames: string[] = [];
        const parser = createParser({ onEvent: ({ data }) => void frames.push(data) });
        const decoder = new TextDecoder();
        while (!failure) {
          // Only this wait counts as silence, not the time that the caller takes over an event.
          const read = await attempt.within(silenceMs, opened.next()).catch(networkFailure);
          if ("code" in read) failure = read;
          else if (read.done) failure = ENDED;
          else parser.feed(decoder.decode(read.value, { stream: true }));
          for (const frame of frames.splice(0)) {
            if (signal?.aborted) return;
            const event = JSON.parse(frame) as InboxEvent;
            after = event.id;
            yield event;
          }
        }
      }
    } finally {
      attempt.close();
    }
    if (signal?.aborted || failure.code === "consumer-replaced") return;
    const error = new GatewayError({ ...failure, effect: "none" });
    if (!isPassing(failure) || performance.now() >= giveUpAtMs) throw error;
    connection.options.onRetry?.(error);
    await pauseAfter(failures, signal);
  }
}

async function streamIn(received: Received): Promise<AsyncIterator<Uint8Array> | Failure> {
  if (!isSuccess(received)) return failureIn(received);
  const isStream = received.contentType?.startsWith("text/event-stream");
  return (isStream && received.chunks()) || unexpectedAnswer(received);
}
