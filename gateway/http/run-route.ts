import express, { type Request, type Response } from "express";
import type { z } from "zod";
import { exactJson, markBigIntegers, withDigitStrings } from "../../util/exact-json.js";
import { isObject, messageOf, withoutNulls, type JsonObject } from "../../util/json.js";
import { LIMITS } from "../../contract/limits.js";
import { Outline } from "../../util/json-outline.js";
import { named } from "../../contract/wording/phrases.js";
import { LONG } from "../../util/long-text.js";
import { giveWay } from "../../util/steps.js";
import type { Agent } from "../agent.js";
import { readInput } from "../arguments.js";
import type { Route, RouteCall } from "../routes/route.js";
import { bodyAtHand } from "./body.js";
import { Problem, badRequest } from "./problem.js";
import { sendJsonText } from "./respond.js";
import { waitSignal } from "./waits.js";

// Any content type: `curl -d` calls JSON a form, and no browser can send our token unasked.
const readBytes = express.raw({ limit: LIMITS.requestBodyBytes, type: () => true });
const utf8 = new TextDecoder("utf-8", { fatal: true });

const CHECKED_BYTES = 256 << 10;

const malformed = (error: unknown) =>
  new Problem(400, "malformed-json", `The body isn't JSON: ${messageOf(error)}`);

const tooLarge = (limit = `${LIMITS.requestBodyBytes / 2 ** 20} MiB`) =>
  new Problem(413, "too-large", `The body is over the limit of ${limit}.`);

/** Parsing holds up every agent, so what would take long is refused first, as soon as that shows. */
function checkShape(bytes: Buffer): void {
  const { jsonDepth, requestBodyKeys, requestBodyValues } = LIMITS;
  if (bytes.length <= 2 * jsonDepth) return;
  const outline = new Outline();
  for (let at = 0; at < bytes.length; at += CHECKED_BYTES) {
    const { deepest, keys, values } = outline.add(bytes.subarray(at, at + CHECKED_BYTES));
    if (deepest > jsonDepth)
      throw new Problem(400, "too-deep", `The body nests deeper than the limit of ${jsonDepth}.`);
    if (keys > requestBodyKeys) throw tooLarge(`${requestBodyKeys} JSON keys`);
    if (values > requestBodyValues) throw tooLarge(`${requestBodyValues} JSON values`);
  }
}

/** A missing body is `{}`. */
function parse(bytes: Buffer | undefined, exactIntegers: boolean): unknown {
  if (!bytes?.length) return {};
  checkShape(bytes);
  let body: unknown;
  let marked: boolean;
  try {
    const sent = utf8.decode(bytes);
    body = JSON.parse(sent);
    const json = markBigIntegers(sent);
    marked = json !== sent;
    if (marked) body = JSON.parse(json);
  } catch (error) {
    throw malformed(error);
  }
  return marked && !exactIntegers ? withDigitStrings(body) : body;
}

async function readBody(request: Request, response: Response, exactIntegers = false): Promise<unknown> {
  // The reader would take the whole body before refusing it.
  if (Number(request.headers["content-length"]) > LIMITS.requestBodyBytes) throw tooLarge();
  const atHand = request.headers["content-encoding"] ? undefined : await bodyAtHand(request);
  if (atHand) return parse(atHand, exactIntegers);
  const error = await new Promise<{ type?: string } | void>((resolve) =>
    readBytes(request, response, resolve),
  );
  if (error) throw error.type === "entity.too.large" ? tooLarge() : malformed(error);
  return parse(request.body as Buffer | undefined, exactIntegers);
}

function checked<T>(schema: z.ZodType<T>, value: unknown, what: "query" | "body"): T {
  const input = readInput(schema, isObject(value) ? withoutNulls(value) : value);
  if (input.problem === undefined) return input.data;
  throw badRequest(`In the ${what}, ${input.problem}.`);
}

/** A misspelt parameter mustn't pass in silence. `?after=` is how a template writes a value that it doesn't have yet. */
function queryOf(request: Request, { query: schema, ignoresQuery }: Route<never>): JsonObject {
  const given = request.url.includes("?")
    ? Object.entries(request.query).filter(([, value]) => value !== "")
    : [];
  const unknown = given.find(([name]) => !Object.hasOwn(schema?.shape ?? {}, name));
  if (unknown && !ignoresQuery) throw badRequest(`In the query, the input takes no ${named(unknown[0])}.`);
  return schema ? checked(schema, Object.fromEntries(given), "query") : {};
}

class HttpCall implements RouteCall<JsonObject, unknown> {
  #signal?: AbortSignal;

  constructor(
    readonly request: Request,
    readonly response: Response,
    readonly query: JsonObject,
    readonly body: unknown,
    private readonly stopping: AbortSignal | undefined,
  ) {}

  get params(): Record<string, string | undefined> {
    return this.request.params as Record<string, string>;
  }

  get signal(): AbortSignal {
    return (this.#signal ??= waitSignal(this.request, this.response, this.stopping));
  }
}

/** Checks a call's input against its route, runs it and sends its answer. */
export async function runRoute<Subject>(
  route: Route<Subject>,
  subject: Subject,
  request: Request,
  response: Response,
  agent?: Agent,
  onBody?: (sent: unknown) => void,
): Promise<void> {
  const query = queryOf(request, route);
  const hasBody = route.method === "post" || route.method === "patch";
  const sent = hasBody ? await readBody(request, response, route.exactIntegers) : undefined;
  onBody?.(sent);
  // Parsing a long body has held the event loop, and the route's work on it will too.
  const bytes = Number(request.headers["content-length"]);
  if (agent && bytes > LONG) await giveWay(agent.context.clock, bytes);
  const body = route.body ? checked(route.body, sent, "body") : sent;
  const answer: unknown = await route.handle(
    subject,
    new HttpCall(request, response, query, body, agent?.stopping),
  );
  if (answer !== undefined) sendJsonText(response, route.status ?? 200, exactJson(answer));
}
