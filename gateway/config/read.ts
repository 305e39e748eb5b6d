import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { resolve } from "node:path";
import { getSystemErrorMap } from "node:util";
import { parse } from "dotenv";
import { type ParseErrorCode, getNodeValue, parseTree, printParseErrorCode, visit } from "jsonc-parser";
import { LIMITS } from "../../contract/limits.js";
import { messageOf } from "../../util/json.js";
import type { Steps } from "../../util/steps.js";
import { type Problem, refusalFor } from "./problems.js";

/** Reads a leading `~` as the home folder, as a shell would have. */
export const withHome = (text: string) => text.replace(/^~(?=\/|$)/, () => homedir());

/** A path as the operator wrote it, made absolute. */
export const pathFrom = (folder: string, path: string) => resolve(folder, withHome(path));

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

export function readEnvFile(file: string): { variables: Record<string, string>; problem?: string } {
  const read = readText(file);
  if ("text" in read) return { variables: parse(read.text) };
  return { variables: {}, problem: `can't read ${file}: ${read.why}.` };
}

const SYNTAX: Partial<Record<ReturnType<typeof printParseErrorCode>, string>> = {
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

/** What is usually meant when text that isn't JSON starts this way. */
const STRAY_TEXT: [RegExp, string][] = [
  [/^```/, "this is a Markdown code fence. Remove it"],
  [/^#/, "comments start with //"],
  [/^\s/, "this is a no-break or other unusual space, as copied from a web page. Type a plain one"],
  [/^(-?Infinity|NaN|True|False|None)\b/, "JSON has only plain numbers, true and false"],
  [/^/, 'keys and strings need straight double quotes (")'],
];

const DIALECT = { allowTrailingComma: true, allowEmptyContent: true };

function syntaxFix(error: ParseErrorCode, rest: string): string {
  const stray = STRAY_TEXT.find(([start]) => start.test(rest))?.[1];
  return SYNTAX[printParseErrorCode(error)] ?? `this isn't JSON: ${stray}`;
}

/** Reads JSON with comments. Its objects have no prototype, so any key is just a key. */
export function* readJsonc(file: string): Steps<unknown> {
  const read = readText(file);
  if ("why" in read) refuse(file, `It can't be read: ${read.why}.`);
  checkSyntax(file, read.text);
  yield;
  const root = parseTree(read.text, [], DIALECT);
  yield;
  if (root?.type !== "object") refuse(file, 'It must hold one object, such as { "mcpServers": {} }.');
  return getNodeValue(root);
}

function refuse(file: string, message: string): never {
  throw refusalFor(file, [{ path: [], message }]);
}

/** Stops at the first syntax error, since the later ones mostly follow from it. */
function checkSyntax(file: string, text: string): void {
  const at = (line: number, column: number) => `line ${line + 1}, column ${column + 1}`;
  const repeats: Problem[] = [];
  const keysByDepth: Set<string>[] = [];
  const enter = () => {
    if (keysByDepth.push(new Set()) > LIMITS.jsonDepth)
      refuse(file, `It nests deeper than ${LIMITS.jsonDepth} levels.`);
  };
  const leave = () => void keysByDepth.pop();

  visit(
    text,
    {
      onObjectBegin: enter,
      onArrayBegin: enter,
      onObjectEnd: leave,
      onArrayEnd: leave,
      onObjectProperty(key, _offset, _length, line, column, pathHere) {
        const keys = keysByDepth.at(-1);
        if (keys?.has(key))
          repeats.push({
            path: [...pathHere(), key],
            message: `is given again at ${at(line, column)}. Keep one.`,
          });
        keys?.add(key);
      },
      onError(error, offset, _length, line, column) {
        refuse(file, `${at(line, column)}: ${syntaxFix(error, text.slice(offset))}.`);
      },
    },
    DIALECT,
  );
  if (repeats.length > 0) throw refusalFor(file, repeats);
}
