import express, { type Request, type Response } from "express";
import type { z } from "zod";
import { isObject, nestsTooDeep } from "../../contract/json.js";
import { LIMITS } from "../../contract/limits.js";
import { outlineIfUnsafe } from "../../contract/json-outline.js";
import { readInput, withoutNulls } from "../arguments.js";
import { Problem } from "./problem.js";

// Any content type: `curl -d` calls JSON a form, and no browser can send our token unasked.
const parseJson = express.json({
  limit: LIMITS.requestBodyBytes,
  type: () => true,
  strict: false,
  verify(_request, _response, bytes) {
    if (outlineIfUnsafe(bytes) !== undefined) throw new RangeError("too deep");
  },
});

const tooDeep = () =>
  new Problem(400, "too-deep", `The body nests deeper than the limit of ${LIMITS.jsonDepth}.`);

const tooLarge = () =>
  new Problem(413, "too-large", `The body is over the limit of ${LIMITS.requestBodyBytes / 2 ** 20} MiB.`);

/** A missing body is `{}`. */
export function readBody(request: Request, response: Response): Promise<unknown> {
  return new Promise((resolve, reject) => {
    // The parser would read the whole body before refusing it.
    if (Number(request.headers["content-length"]) > LIMITS.requestBodyBytes) throw tooLarge();
    parseJson(request, response, (error?: { type?: string; message?: string }) => {
      const body: unknown = request.body === undefined ? {} : request.body;
      if (error?.type === "entity.too.large") reject(tooLarge());
      else if (error?.type === "entity.verify.failed") reject(tooDeep());
      else if (error) reject(new Problem(400, "malformed-json", `The body isn't JSON: ${error.message}`));
      else if (!nestsTooDeep(body)) resolve(body);
      else reject(tooDeep());
    });
  });
}

export function checked(schema: z.ZodType, value: unknown, what: "query" | "body"): unknown {
  const input = readInput(schema, isObject(value) ? withoutNulls(value) : value);
  if (input.problem === undefined) return input.data;
  throw new Problem(400, "invalid-request", `In the ${what}, ${input.problem}.`);
}
