// Fails the build when the client's types and the gateway's schemas differ. Nothing imports it.
import type { z } from "zod";
import type { usageTotals } from "../../queue/usage.js";
import type { inferenceReply } from "../../relay/inference/shapes.js";
import type { serverView } from "../servers.js";
import type { TOOLS } from "../tools/table.js";
import type { InferenceReply, Server, Totals } from "./shapes.js";
import type { ToolArguments, ToolName } from "./tools.js";

type Served = { [Tool in (typeof TOOLS)[number] as Tool["name"]]: z.input<Tool["input"]> };

// Assignability alone would miss an optional field that one side lacks.
type Same<A, B> = [A, B, keyof A, keyof B] extends [B, A, keyof B, keyof A] ? true : false;
type Holds<Claim extends true> = Claim;
type None<Names extends never> = Names;

type Differing = { [Name in ToolName]: Same<ToolArguments[Name], Served[Name]> extends true ? never : Name };

export type Agreement = [
  None<Exclude<keyof Served, ToolName>>,
  None<Differing[ToolName]>,
  Holds<Same<Server, z.output<typeof serverView>>>,
  Holds<Same<Totals, z.output<typeof usageTotals>>>,
  Holds<InferenceReply extends z.input<typeof inferenceReply> ? true : false>,
];
