import * as fc from "fast-check";
import { expect, test } from "vitest";
import { wellFormedJson } from "../../util/exact-json.js";
import { parseInPieces } from "../../util/json-pieces.js";
import { parseJson } from "../../util/json.js";
import { inOneGo } from "../../util/steps.js";

fc.configureGlobal({ seed: 20_270_110, numRuns: 400 });

const PIECE_BYTES = 64;
const unit = fc.constantFrom('"', "\\", "u", "{", "}", "[", "]", ",", "\n", "é", "語", "😀", "\ud83d");
const key = fc.oneof(
  fc.string({ unit, maxLength: 3 }),
  fc.constantFrom("__proto__", "7", "0", "k".repeat(99)),
);
const { container } = fc.letrec((tie) => ({
  value: fc.oneof(fc.integer(), fc.boolean(), fc.string({ unit, maxLength: 200, size: "max" }), tie("inner")),
  inner: fc.oneof({ maxDepth: 3 }, fc.constant(null), tie("container")),
  container: fc.oneof(fc.array(tie("value"), { maxLength: 6 }), fc.dictionary(key, tie("value"))),
}));
/** As Python writes it. */
const asAscii = (json) =>
  json.replace(/[^ -~]/g, (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`);
const text = fc.oneof(
  container.map((value) => JSON.stringify(value)),
  container.map((value) => asAscii(JSON.stringify(value))),
  container.map((value) => ` ${JSON.stringify(value, null, 1)}\n`),
  container.map((value) => JSON.stringify(value, null, 1).replaceAll("\n", " ".repeat(PIECE_BYTES))),
);

function inPieces(json) {
  const steps = parseInPieces(Buffer.from(json), (piece) => JSON.parse(wellFormedJson(piece)), PIECE_BYTES);
  return JSON.stringify(inOneGo(steps));
}
const atOnce = (json) => JSON.stringify(parseJson(wellFormedJson(Buffer.from(json).toString())));

test("JSON that is parsed in pieces is what it would be at once, in the same order", async () => {
  await fc.assert(
    fc.property(text, (json) => {
      expect(inPieces(json)).toBe(atOnce(json));
    }),
  );
});

test("a number, and the blanks in an empty list, can be longer than a piece", () => {
  const json = `[0.${"1".repeat(99)}e2,[${" ".repeat(99)}],${" ".repeat(99)}false]`;
  expect(inPieces(json)).toBe(atOnce(json));
});

test("text that isn't JSON is refused, wherever the slip is", () => {
  const long = `"${"x".repeat(PIECE_BYTES)}\\n"`;
  const json = `{"a":[${long},[${long}],1,{"b":${long}} ],"c":${long}}`;
  for (let at = 0; at <= json.length; at++) {
    for (const added of ["", ...',:"\\[]{}1'.split("")]) {
      const slips = [0, 1].map((removed) => json.slice(0, at) + added + json.slice(at + removed));
      for (const slip of slips.filter((slip) => !atOnce(slip))) expect(() => inPieces(slip), slip).toThrow();
    }
  }
});
