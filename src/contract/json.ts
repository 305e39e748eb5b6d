import { LIMITS } from "./limits.js";

export type JsonObject = Record<string, unknown>;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** JSON.parse takes any depth, but JSON.stringify and validators overflow the stack on it. */
export function nestsTooDeep(value: unknown, levelsLeft: number = LIMITS.jsonDepth): boolean {
  if (typeof value !== "object" || value === null) return false;
  if (levelsLeft === 0) return true;
  const members: unknown[] = Array.isArray(value) ? value : Object.values(value);
  return members.some((member) => nestsTooDeep(member, levelsLeft - 1));
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
