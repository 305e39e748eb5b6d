import { createHmac } from "node:crypto";
import { setMaxListeners } from "node:events";
import type { IncomingMessage } from "node:http";
import type { Trouble } from "../../contract/troubles.js";
import type { Clock } from "../../util/clock.js";
import { PACKAGE } from "../../util/package.js";
import type { WebhookConfig } from "../config/config.js";
import type { Network } from "../network.js";

const LONGEST_RETRY_AFTER_MS = 86_400_000;
const LARGEST_ANSWER_BYTES = 2 ** 20;
const GONE = 410;
const FIRST_RETRY_MS = 500;
/** A retry this far off is no longer a blip. The backoff reaches it at the third failure in a row. */
export const TROUBLING_RETRY_MS = 2000;
export const LONGEST_RETRY_MS = 60_000;
export const STORE_RETRY_MS = 250;

export interface Target {
  url: URL;
  keys: Buffer[];
  signal: AbortSignal;
  network: Network;
  clock: Clock;
}

export interface WebhookMessage {
  id: string;
  json: string;
  answerWithinMs: number;
  /** Whether to wait for the answer's body, and give it if it is meant as JSON. */
  wantsJson?: boolean;
}

export interface Accepted {
  status: number;
  json?: string;
}

export interface Failure {
  /** Never holds the URL, which can be a secret. */
  reason: string;
  status?: number;
  retryAfterMs?: number;
  /** No connection was made, so the runtime saw nothing of it. */
  unreached?: boolean;
}

export function targetOf({ url, secret }: WebhookConfig, ports: Omit<Target, "url" | "keys">): Target {
  // Each request listens until its answer has ended.
  setMaxListeners(0, ports.signal);
  const keys = secret.map((each) => Buffer.from(each.replace(/^whsec_/, ""), "base64"));
  return { url: new URL(url), keys, ...ports };
}

export const backoffMs = (failures: number) =>
  Math.min(FIRST_RETRY_MS * 2 ** (failures - 1), LONGEST_RETRY_MS);

/** Ends early when the webhook stops. */
export function pause({ clock, signal }: Target, ms: number): Promise<void> {
  return new Promise((resolve) => {
    const end = () => {
      cancel();
      signal.removeEventListener("abort", end);
      resolve();
    };
    const cancel = clock.after(signal.aborted ? 0 : ms, end);
    signal.addEventListener("abort", end);
  });
}

export const isGone = ({ status }: Failure) => status === GONE;

export function goneTrouble(text: string): Trouble {
  const fix = 'Nothing more is sent to it. Correct or remove its "url", then: POST /admin/reload';
  return { code: "webhook-gone", level: "fail", text, fix };
}

/** Signed as the Standard Webhooks specification says. Its library takes five to twenty times as long. */
function headersFor({ keys, clock }: Target, id: string, body: Buffer) {
  // The receiver compares the timestamp with its own wall clock.
  const timestamp = `${Math.floor(clock.calendarMs() / 1000)}`;
  const sign = (key: Buffer) => createHmac("sha256", key).update(`${id}.${timestamp}.`).update(body);
  return {
    "content-type": "application/json",
    "user-agent": `mcpl-gateway/${PACKAGE.version}`,
    "webhook-id": id,
    "webhook-timestamp": timestamp,
    "webhook-signature": keys.map((key) => `v1,${sign(key).digest("base64")}`).join(" "),
  };
}

/** Posts one delivery. Only a 2xx accepts it. */
export function post(target: Target, { id, json, answerWithinMs, wantsJson }: WebhookMessage) {
  const { url, signal, network, clock } = target;
  const body = Buffer.from(json);
  const request = network.request(url, { method: "POST", headers: headersFor(target, id, body), signal });
  return new Promise<Accepted | Failure>((resolve) => {
    const giveUp = (reason: string) => {
      resolve({ reason });
      request.destroy();
    };
    const cancelTimer = clock.after(answerWithinMs, () => giveUp("it didn't answer in time"));
    const onBreak = () => resolve({ reason: "it gave no answer" });
    let onClose = onBreak;
    request.on("response", (response) => {
      const { statusCode: status = 0, headers } = response;
      const failure = failureOf(response, clock);
      if (failure || !wantsJson) {
        response.resume();
        return resolve(failure ?? { status });
      }
      const chunks: Buffer[] = [];
      let bytes = 0;
      // From here the response says how it ended, which may be after the request has closed.
      onClose = () => {};
      response.on("data", (chunk: Buffer) => {
        bytes += chunk.length;
        if (bytes > LARGEST_ANSWER_BYTES) giveUp("its answer is over 1 MiB");
        else chunks.push(chunk);
      });
      response.on("end", () => {
        const text = Buffer.concat(chunks).toString();
        // A runtime that forgets the content type must not lose its reply for that.
        const isJson = /^application\/json/i.test(headers["content-type"] ?? "") || /^\s*\{/.test(text);
        resolve({ status, json: isJson ? text : undefined });
      });
      response.on("close", onBreak);
    });
    request.on("error", ({ code }: NodeJS.ErrnoException) => {
      if (code === "ECONNRESET" || code === "EPIPE") onBreak();
      else resolve({ reason: "it couldn't be reached", unreached: true });
    });
    request.on("close", () => {
      cancelTimer();
      onClose();
    });
    request.end(body);
  });
}

function failureOf({ statusCode: status = 0, headers }: IncomingMessage, clock: Clock): Failure | undefined {
  if (status >= 200 && status < 300) return undefined;
  const retryAfter = headers["retry-after"] ?? "";
  const askedMs = /^\d+$/.test(retryAfter)
    ? 1000 * Number(retryAfter)
    : Date.parse(retryAfter) - clock.calendarMs();
  const retryAfterMs = askedMs > 0 ? Math.min(askedMs, LONGEST_RETRY_AFTER_MS) : undefined;
  return { reason: `it answered ${status}`, status, retryAfterMs };
}
