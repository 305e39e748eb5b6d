import { markBigIntegers, wellFormedJson } from "../../util/exact-json.js";
import { isObject, MOST_JSON_DEPTH, nestsTooDeep, parseJson, type JsonObject } from "../../util/json.js";
import type { Answer } from "../link.js";
import type { Redactor } from "../redactor.js";
import { RPC } from "../rpc-error.js";
import { mayNestTooDeep, Outline, outlineIfUnsafe } from "../../util/json-outline.js";
import { parseInPieces } from "../../util/json-pieces.js";
import { LONG } from "../../util/long-text.js";
import type { Steps } from "../../util/steps.js";

export type RequestId = string | number;

export type AnswerBody = { result: unknown } | { error: JsonObject };

/** A request, or a notification when it has no id. */
export interface Call {
  kind: "call";
  id: RequestId | undefined;
  method: string;
  params: unknown;
  bytes: number;
  /** Its big integers are marked, as `exact-json.ts` describes. */
  marked?: true;
}

export type Envelope = Call | { kind: "answer"; id: RequestId; answer: Answer; marked?: true };

/** A frame past a limit. Its envelope, if that could be read, says who waits for it. */
export interface Dropped {
  kind: "dropped";
  why: "too-large" | "too-deep";
  bytes: number;
  envelope: Envelope | undefined;
}

/** Undefined for anything that isn't JSON-RPC, such as a log line. Its strings are well formed. Never throws. */
export function readFrame(data: Buffer, redactor?: Redactor): Envelope | Dropped | undefined {
  const bytes = data.length;
  const outline = outlineIfUnsafe(data);
  if (outline !== undefined) return readOutline(outline, "too-deep", bytes);
  // Trimming also takes a byte-order mark.
  const sent = wellFormedJson(data.toString().trimStart());
  const json = markBigIntegers(sent);
  const message = parseMessage(json);
  if (!message) return undefined;
  if (mayNestTooDeep(data) && nestsTooDeep(message)) {
    return { kind: "dropped", why: "too-deep", bytes, envelope: envelopeOf(message, bytes) };
  }
  return envelopeOf(redactor?.message(message, json) ?? message, bytes, json !== sent || undefined);
}

/** Gives what `readFrame` does, in short steps. */
export function* readLargeFrame(data: Buffer, redactor?: Redactor): Steps<Envelope | Dropped | undefined> {
  const outline = new Outline();
  while (outline.bytes < data.length) {
    outline.add(data.subarray(outline.bytes, outline.bytes + LONG));
    yield;
  }
  if (outline.deepest > MOST_JSON_DEPTH) return readOutline(outline.text, "too-deep", data.length);
  let marked: true | undefined;
  let message: unknown;
  try {
    message = yield* parseInPieces(trimmed(data), (piece) => {
      const sent = wellFormedJson(piece);
      const json = markBigIntegers(sent);
      if (json !== sent) marked = true;
      return JSON.parse(json);
    });
  } catch {
    return undefined;
  }
  if (!isMessage(message)) return undefined;
  const redacted = redactor ? yield* redactor.largeMessage(message, data) : message;
  yield;
  return envelopeOf(redacted, data.length, marked);
}

/** Without a byte-order mark or other blanks at its start. */
function trimmed(data: Buffer): Buffer {
  const [blanks = ""] = /^\s*/.exec(data.toString("utf8", 0, 1024)) ?? [];
  return data.subarray(Buffer.byteLength(blanks));
}

export function readOutline(outline: string, why: Dropped["why"], bytes: number): Dropped {
  const message = parseMessage(markBigIntegers(outline.trimStart()));
  return { kind: "dropped", why, bytes, envelope: message && envelopeOf(message, bytes) };
}

function parseMessage(text: string): JsonObject | undefined {
  if (!text.startsWith("{")) return undefined;
  const message = parseJson(text);
  return isMessage(message) ? message : undefined;
}

const isMessage = (value: unknown): value is JsonObject => isObject(value) && value.jsonrpc === "2.0";

function envelopeOf(message: JsonObject, bytes: number, marked?: true): Envelope | undefined {
  const { method, params, result = null, error } = message;
  const id = typeof message.id === "string" || typeof message.id === "number" ? message.id : undefined;
  if (typeof method === "string") return { kind: "call", id, method, params, bytes, marked };
  if (id === undefined) return undefined;
  const failed = error !== undefined && error !== null;
  return { kind: "answer", id, answer: failed ? errorAnswer(error) : { kind: "result", result }, marked };
}

function errorAnswer(error: unknown): Answer {
  const { code, message, data }: JsonObject = isObject(error) ? error : { message: error };
  return {
    kind: "error",
    code: typeof code === "number" ? code : RPC.internal,
    message: typeof message === "string" ? message : "",
    data,
  };
}
