import fc from "fast-check";
import { expect, test } from "vitest";
import { Router, splitSpeech } from "../../src/speech/routing.js";
import { cutsOf, script } from "./scripts.js";

const runs = { seed: 3, numRuns: 1000 };
const read = (text: string) =>
  splitSpeech(text).map((part) => [part.private ? "private" : part.target, part.text]);

test.each([
  ["hello", [[undefined, "hello"]]],
  [
    "a\n>>ops b\nc\n\n>>#dev\n\n  d\n",
    [
      [undefined, "a"],
      ["ops", "b\nc"],
      ["#dev", "  d"],
    ],
  ],
  ['>>"Ops room (EU)" hi', [["Ops room (EU)", "hi"]]],
  [">>acme/a:b\thi", [["acme/a:b", "hi"]]],
  [
    "a\r\n>>skip_reply\r\nmine\r\n>>ops\r\nb",
    [
      [undefined, "a"],
      ["private", "mine"],
      ["ops", "b"],
    ],
  ],
  [">>Skip_Reply", [["private", ""]]],
  [" >>skip_reply mine", [["private", "mine"]]],
  [
    "a\n\t >>SKIP_REPLY\nmine\n>>ops b",
    [
      [undefined, "a"],
      ["private", "mine"],
      ["ops", "b"],
    ],
  ],
  ["\uFEFF>>skip_reply: mine", [["private", ": mine"]]],
  ["a\n >>skip_replying", [[undefined, "a\n >>skip_replying"]]],
  ['>>"skip_reply" hi', [["skip_reply", "hi"]]],
  ['>>"unclosed words', [['"unclosed', "words"]]],
  [">> quoted\n>>\n>>> more\na >>ops\n >>ops", [[undefined, ">> quoted\n>>\n>>> more\na >>ops\n >>ops"]]],
  [
    "```\n>>ops\n```\n>>dev x",
    [
      [undefined, "```\n>>ops\n```"],
      ["dev", "x"],
    ],
  ],
  ["````\n```\n>>ops\n~~~~\n>>ops", [[undefined, "````\n```\n>>ops\n~~~~\n>>ops"]]],
  [
    "```inline```\n>>ops x",
    [
      [undefined, "```inline```"],
      ["ops", "x"],
    ],
  ],
  [">>ops ```py\n>>dev\n```", [["ops", "```py\n>>dev\n```"]]],
  [">>ops\n \n", []],
])("%j is read as %j", (text, parts) => {
  expect(read(text)).toEqual(parts);
});

const TOKENS = [
  ">",
  ">>",
  "\n",
  "\r",
  "\n>>",
  " ",
  '"',
  "```",
  "~~~",
  "`",
  "skip_reply",
  " >>skip_reply",
  "ops",
  "é",
  "😀",
  "\t",
];
const anyText = fc.array(fc.constantFrom(...TOKENS), { maxLength: 40 }).map((tokens) => tokens.join(""));

function streamed(chunks: string[]) {
  const router = new Router();
  return [...chunks.flatMap((chunk) => router.push(chunk)), ...router.end()];
}

test("however a speech is cut into chunks, its pieces add up to the same parts", () => {
  fc.assert(
    fc.property(anyText.chain(cutsOf), (chunks) => {
      const texts = new Map<number, any>();
      for (const piece of streamed(chunks))
        texts.set(piece.index, { ...piece, text: (texts.get(piece.index)?.text ?? "") + piece.text });
      expect([...texts.values()]).toEqual(splitSpeech(chunks.join("")).filter(({ text }) => text !== ""));
    }),
    runs,
  );
});

test("no input loses text: between the parts lie only blank space and targets", () => {
  const gap = String.raw`(?:\s|(?<![^\r\n])>>(?:"[^"\r\n]+"|\S+)|(?<=\s)>>skip_reply)*`;
  fc.assert(
    fc.property(anyText, (text) => {
      const parts = splitSpeech(text).map((part) => part.text.replace(/[.*+?^${}()|[\]\\]/g, "\\$&"));
      expect(text).toMatch(new RegExp(`^${gap}${parts.join(gap)}${gap}$`));
    }),
    runs,
  );
});

test("each section of a speech goes whole to its own target, and a private one to none", () => {
  fc.assert(
    fc.property(script(["ops", "dev"]), ({ sections, chunks }) => {
      const pieces = streamed(chunks).filter((piece) => !piece.private);
      for (const target of ["ops", "dev"]) {
        const wanted = sections.filter((section) => section.target === target).map(({ text }) => text);
        const given = pieces.filter((piece) => piece.target === target).map(({ text }) => text);
        expect(given.join("")).toBe(wanted.join(""));
      }
      expect(pieces.map(({ text }) => text).join("")).not.toContain("§");
    }),
    runs,
  );
});
