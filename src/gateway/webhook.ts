import { setTimeout as sleep } from "node:timers/promises";
import { Webhook } from "standardwebhooks";
import { messageOf } from "../contract/json.js";
import { StoreUnavailable } from "../queue/agent-store.js";
import type { Agent } from "./agent.js";

const ANSWER_WITHIN_MS = 30_000;
const FIRST_RETRY_MS = 500;
const LONGEST_RETRY_MS = 60_000;
const STORE_RETRY_MS = 250;

interface Target {
  url: string;
  signer: Webhook;
  signal: AbortSignal;
  /** The latest request. */
  posting?: Promise<unknown>;
}

export interface RunningWebhook {
  stop(): void;
  /** Resolves once the request in flight has ended. */
  idle(): Promise<unknown> | undefined;
}

/** Delivers the agent's inbox to its runtime. */
export function startWebhook(agent: Agent, { url, secret }: { url: string; secret: string }): RunningWebhook {
  const stopping = new AbortController();
  const target: Target = { url, signer: new Webhook(secret), signal: stopping.signal };
  void deliverAll(agent, target);
  return { stop: () => stopping.abort(), idle: () => target.posting };
}

/** The acknowledged mark is the only state, so a restart carries on with the first event that lacks a 2xx. */
async function deliverAll({ inbox, context }: Agent, target: Target): Promise<void> {
  const { store, clock, trace } = context;
  const { signal } = target;
  const pause = (ms: number) => sleep(ms, undefined, { signal }).catch(() => {});
  let retryInMs = FIRST_RETRY_MS;
  let delivered: string | undefined;
  while (!signal.aborted) {
    try {
      const page = await inbox.reading.read(
        { audience: "agent", limit: 1, bytes: 0, waitMs: Infinity },
        target,
      );
      const [event] = page.events;
      if (!event || !store.mayAct) {
        await pause(STORE_RETRY_MS);
      } else if (event.id === delivered) {
        const result = await inbox.acknowledge(event.id);
        if (result?.status !== "stored") await pause(STORE_RETRY_MS);
      } else {
        const reason = await (target.posting = post(target, event, new Date(clock.nowMs())));
        if (reason === undefined) {
          trace({ type: "webhook:delivered", eventId: event.id });
          delivered = event.id;
          retryInMs = FIRST_RETRY_MS;
          await inbox.acknowledge(event.id);
        } else if (!signal.aborted) {
          trace({ type: "webhook:failed", eventId: event.id, reason, retryInMs });
          await pause(retryInMs);
          retryInMs = Math.min(2 * retryInMs, LONGEST_RETRY_MS);
        }
      }
    } catch (error) {
      const passing = error instanceof StoreUnavailable;
      if (!passing) trace({ type: "inbox:unreadable", error: messageOf(error) });
      await pause(passing ? STORE_RETRY_MS : LONGEST_RETRY_MS);
    }
  }
}

/** Gives the reason if it wasn't answered with a 2xx. The reason never holds the URL, which can be a secret. */
async function post(target: Target, { id, json }: { id: string; json: string }, now: Date) {
  const attempt = new AbortController();
  const abort = () => attempt.abort();
  const timer = setTimeout(abort, ANSWER_WITHIN_MS);
  target.signal.addEventListener("abort", abort);
  try {
    const { ok, status, body } = await fetch(target.url, {
      method: "POST",
      redirect: "manual",
      signal: attempt.signal,
      body: json,
      headers: {
        "content-type": "application/json",
        "webhook-id": id,
        "webhook-timestamp": `${Math.floor(now.getTime() / 1000)}`,
        "webhook-signature": target.signer.sign(id, now, json),
      },
    });
    body?.cancel().catch(() => {});
    return ok ? undefined : `it answered ${status}`;
  } catch {
    return attempt.signal.aborted ? "it didn't answer in time" : "it couldn't be reached";
  } finally {
    clearTimeout(timer);
    target.signal.removeEventListener("abort", abort);
  }
}
