import { readFileSync } from "node:fs";
import { getSystemErrorMap } from "node:util";
import { type Node, type ParseError, getNodeValue, parseTree, printParseErrorCode } from "jsonc-parser";
import { LIMITS } from "../../contract/limits.js";
import { messageOf } from "../../contract/json.js";
import { type Path, type Problem, refusalFor, refuseIfAny } from "./problems.js";

/** A file's text without its byte-order mark, or why it can't be had. */
export function readText(file: string): { text: string } | { why: string } {
  try {
    return { text: new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(file)) };
  } catch (error) {
    const { code, errno } = error as NodeJS.ErrnoException;
    if (code === "ERR_ENCODING_INVALID_ENCODED_DATA") return { why: "it isn't UTF-8 text; save it as UTF-8" };
    if (code === "EISDIR") return { why: "it is a folder" };
    return { why: getSystemErrorMap().get(errno ?? 0)?.[1] ?? messageOf(error) };
  }
}

const SYNTAX: Partial<Record<ReturnType<typeof printParseErrorCode>, string>> = {
  InvalidSymbol:
    "this isn't JSON. Keys and strings need straight double quotes (\"), and comments start with //",
  InvalidNumberFormat: "this isn't a JSON number",
  PropertyNameExpected: "a key in double quotes should be here",
  ValueExpected: "a value should be here",
  ColonExpected: "a colon should be here",
  CommaExpected: "a comma is missing before this",
  CloseBraceExpected: "a closing } is missing",
  CloseBracketExpected: "a closing ] is missing",
  EndOfFileExpected: "the file should end here. All of it must be inside one pair of { }",
  UnexpectedEndOfComment: "this comment is never closed",
  UnexpectedEndOfString: "this string has no closing quote on its line",
  InvalidUnicode: "a backslash in a string must be doubled (\\\\)",
  InvalidEscapeCharacter: "a backslash in a string must be doubled (\\\\)",
  InvalidCharacter: "this string holds a control character; write a tab as \\t",
};

/** Reads JSON with comments. Its objects have no prototype, so any key is just a key. */
export function readJsonc(file: string): unknown {
  const refusal = (message: string) => refusalFor(file, [{ path: [], message }]);
  const read = readText(file);
  if ("why" in read) throw refusal(`It can't be read: ${read.why}.`);

  const errors: ParseError[] = [];
  const root = parseTree(read.text, errors, { allowTrailingComma: true, allowEmptyContent: true });
  const [first] = errors; // The later ones mostly follow from it.
  if (first) {
    const fix = SYNTAX[printParseErrorCode(first.error)] ?? "this isn't JSON";
    throw refusal(`${locate(read.text, first.offset)}: ${fix}.`);
  }
  if (root?.type !== "object") throw refusal('It must hold one object, such as { "mcpServers": {} }.');
  refuseIfAny(file, [...structureProblems(root, [], read.text)]);
  return getNodeValue(root);
}

function locate(text: string, offset: number): string {
  const lines = text.slice(0, offset).split(/\r\n?|\n/);
  return `line ${lines.length}, column ${(lines.at(-1) ?? "").length + 1}`;
}

function* structureProblems(node: Node, path: Path, text: string): Generator<Problem> {
  if (path.length > LIMITS.jsonDepth) {
    yield { path: path.slice(0, 3), message: `nests deeper than ${LIMITS.jsonDepth} levels.` };
    return;
  }
  const seen = new Set<string>();
  for (const [index, child] of (node.children ?? []).entries()) {
    const [keyNode, valueNode] = child.type === "property" ? (child.children ?? []) : [];
    if (!keyNode || !valueNode) {
      yield* structureProblems(child, [...path, index], text);
      continue;
    }
    const key = String(keyNode.value);
    if (seen.has(key)) {
      yield { path: [...path, key], message: `is given again at ${locate(text, child.offset)}. Keep one.` };
    }
    seen.add(key);
    yield* structureProblems(valueNode, [...path, key], text);
  }
}
