import { z } from "zod";
import { DESIRED_STATES, type Desired, type Observed } from "../contract/channel-state.js";

export const decisionSchema = z.object({
  desired: z.enum(DESIRED_STATES),
  source: z.enum(["agent", "decline", "speech", "tune-out"]),
  atMs: z.number(),
  /** How many closes were ever recorded, so that a post can tell whether one came after it. */
  closes: z.number(),
});

export type Decision = z.infer<typeof decisionSchema>;

/** A tuned-out channel stays open on the wire. */
export const onTheWire = (desired: Desired): "open" | "closed" => (desired === "closed" ? "closed" : "open");

export interface Standing {
  desired: Desired;
  decided: boolean;
  observed: Observed;
  askedToOpen: boolean;
}

export function nextStep({ desired, decided, observed, askedToOpen }: Standing): "rest" | "open" | "close" {
  if (observed === onTheWire(desired)) return "rest";
  if (desired !== "closed") return "open";
  // Closing what is closed only by default would cost a request for every channel the server has.
  return decided || askedToOpen ? "close" : "rest";
}
