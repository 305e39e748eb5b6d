import type { StoreObstacle } from "../obstacle.js";
import { outcome, wrongCall, notNow, needsOperator } from "../outcome.js";
import { CONSEQUENCES } from "./obstacles.js";
import { named } from "./phrases.js";

/** Findings that any tool can have. */
export const GENERAL_WORDING = {
  "invalid-arguments": ({ problem }: { problem: string }) =>
    wrongCall("invalid-arguments", `Nothing was done: ${problem}.`),

  "tool-denied": ({ tool }: { tool: string }) =>
    needsOperator(
      "not-permitted",
      `Nothing was done: whoever runs this host doesn't allow you the tool ${named(tool)}.`,
    ),

  "not-saved": ({ obstacle: { code } }: { obstacle: StoreObstacle }) =>
    outcome(
      code,
      ...CONSEQUENCES[code].decision,
      code === "store-refused"
        ? "Nothing changed: this host can't save anything right now. Try again later."
        : "This host couldn't confirm that it saved the change, so it may or may not hold. Making the same call later is safe.",
    ),

  "not-read": (_nothing: object) =>
    notNow(
      "store-refused",
      "Nothing was done: this host can't reach its records right now. Try again later.",
    ),
};
