import { hash } from "node:crypto";
import { expect, test } from "vitest";
import { LONG, sha256, slicesOf } from "../../util/long-text.js";

test.each([LONG - 2, LONG - 1, LONG])("a long text with a pair at %i keeps its bytes and its hash", (at) => {
  const text = `${"x".repeat(at)}😀é${"語".repeat(LONG)}`;
  const slices = [...slicesOf(text)].map((slice) => Buffer.from(slice));
  expect(Buffer.concat(slices).equals(Buffer.from(text))).toBe(true);
  expect(sha256("start", text, "hex")).toBe(hash("sha256", `start${text}`, "hex"));
});
