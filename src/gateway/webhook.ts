import { setMaxListeners } from "node:events";
import http from "node:http";
import https from "node:https";
import { setTimeout as sleep } from "node:timers/promises";
import { Webhook } from "standardwebhooks";
import { messageOf } from "../contract/json.js";
import { StoreUnavailable } from "../queue/agent-store.js";
import type { Agent } from "./agent.js";
import { VERSION } from "./version.js";

const ANSWER_WITHIN_MS = 30_000;
const FIRST_RETRY_MS = 500;
const LONGEST_RETRY_MS = 60_000;
const STORE_RETRY_MS = 250;

interface Target {
  url: URL;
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
  // Each request listens until its answer has ended, which may be after the next has begun.
  setMaxListeners(0, stopping.signal);
  const target: Target = { url: new URL(url), signer: new Webhook(secret), signal: stopping.signal };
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
function post({ url, signer, signal }: Target, { id, json }: { id: string; json: string }, now: Date) {
  const headers = {
    "content-type": "application/json",
    "user-agent": `mcpl-gateway/${VERSION}`,
    "webhook-id": id,
    "webhook-timestamp": `${Math.floor(now.getTime() / 1000)}`,
    "webhook-signature": signer.sign(id, now, json),
  };
  // Not `fetch`, which costs several times the rest of a delivery.
  const request = (url.protocol === "https:" ? https : http).request(url, {
    method: "POST",
    headers,
    signal,
  });
  return new Promise<string | undefined>((resolve) => {
    const timer = setTimeout(() => {
      resolve("it didn't answer in time");
      request.destroy();
    }, ANSWER_WITHIN_MS);
    request.on("response", (response) => {
      const { statusCode = 0 } = response.resume();
      resolve(statusCode >= 200 && statusCode < 300 ? undefined : `it answered ${statusCode}`);
    });
    request.on("error", () => resolve("it couldn't be reached"));
    request.on("close", () => {
      clearTimeout(timer);
      resolve("it gave no answer");
    });
    request.end(json);
  });
}
