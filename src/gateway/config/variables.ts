import { homedir } from "node:os";
import { basename, resolve, sep } from "node:path";
import { isObject } from "../../contract/json.js";
import type { Path, Problem } from "./problems.js";
import { readText } from "./read.js";

export interface Surroundings {
  env: NodeJS.ProcessEnv;
  /** The config file's folder, where relative paths start. */
  folder: string;
}

/** An escaped opening, a reference (which may hold another), or an opening that is never closed. */
const REFERENCE = /\$\$\{|\$\{((?:[^{}]|\{[^{}]*\})*)\}|\$\{/g;
const VARIABLE = /^(?:env:)?([A-Za-z_]\w*)(?::-(.*))?$/s;

/** Names that Cursor fills in, so that its blocks work as pasted. */
const EDITOR_NAMES = new Map<string, (folder: string) => string>([
  ["userHome", () => homedir()],
  ["workspaceFolder", (folder) => folder],
  ["workspaceFolderBasename", (folder) => basename(folder)],
  ["pathSeparator", () => sep],
  ["/", () => sep],
]);

/** Fills in every string of a JSON value. What a variable or a file holds is not searched again. */
export function fillVariables(
  document: unknown,
  { env, folder }: Surroundings,
): { filled: unknown; problems: Problem[] } {
  const problems: Problem[] = [];

  function fail(path: Path, message: string): string {
    problems.push({ path, message });
    return "";
  }

  function lookUp(reference: string, path: Path): string {
    const editorName = EDITOR_NAMES.get(reference);
    if (editorName) return editorName(folder);

    const [, name, fallback] = VARIABLE.exec(reference) ?? [];
    if (name !== undefined) {
      const value = Object.hasOwn(env, name) ? env[name] : undefined;
      if (fallback !== undefined) return value || fillText(fallback, path);
      return value ?? fail(path, `the variable ${name} is not set. Set it, or write \${${name}:-default}.`);
    }
    if (reference.startsWith("file:")) {
      const file = resolve(folder, fillText(reference.slice("file:".length), path));
      const read = readText(file);
      return "text" in read
        ? read.text.replace(/[\r\n]+$/, "")
        : fail(path, `can't read ${file}: ${read.why}.`);
    }
    return fail(
      path,
      "has a ${ that isn't ${VAR}, ${VAR:-default} or ${file:PATH}. For a plain ${, write $${.",
    );
  }

  function fillText(text: string, path: Path): string {
    return text.replace(REFERENCE, (match, reference: string | undefined) =>
      match === "$${" ? "${" : lookUp(reference ?? "", path),
    );
  }

  function fill(value: unknown, path: Path): unknown {
    if (typeof value === "string") {
      if (value.includes("\0")) return fail(path, "holds a NUL character. Remove it.");
      return fillText(value, path);
    }
    if (Array.isArray(value)) return value.map((item, index) => fill(item, [...path, index]));
    if (!isObject(value)) return value;
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, fill(item, [...path, key])]));
  }

  return { filled: fill(document, []), problems };
}
