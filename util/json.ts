/** Deeper JSON could overflow the stack of whatever walks it. */
export const MOST_JSON_DEPTH = 100;

export type JsonObject = Record<string, unknown>;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Undefined for text that isn't JSON. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** JSON.parse takes any depth, but JSON.stringify and validators overflow the stack on it. */
export function nestsTooDeep(value: unknown, levelsLeft: number = MOST_JSON_DEPTH): boolean {
  if (typeof value !== "object" || value === null) return false;
  if (levelsLeft === 0) return true;
  if (Array.isArray(value)) return value.some((member) => nestsTooDeep(member, levelsLeft - 1));
  for (const key in value) if (nestsTooDeep((value as JsonObject)[key], levelsLeft - 1)) return true;
  return false;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** A copy with `change` applied to every string and every key. A string comes with the key that it is under. */
export function mapStrings<T>(value: T, change: (text: string, key: string) => unknown): T {
  const map = (member: unknown, key: string): unknown => {
    if (typeof member === "string") return change(member, key);
    if (Array.isArray(member)) return member.map((item) => map(item, key));
    if (!isObject(member)) return member;
    return Object.fromEntries(
      Object.entries(member).map(([name, inner]) => [change(name, ""), map(inner, name)]),
    );
  };
  return map(value, "") as T;
}

/** Models and many client libraries write null for an argument that they leave out. */
export function withoutNulls(object: JsonObject): JsonObject {
  if (!Object.values(object).includes(null)) return object;
  return Object.fromEntries(Object.entries(object).filter(([, value]) => value !== null));
}
