import { ToolSchema } from "@modelcontextprotocol/core";
import { Ajv } from "ajv";
import { z } from "zod";
import { globMatcher } from "../../util/globs.js";
import { isObject, type JsonObject } from "../../util/json.js";
import { TOOL_CLASSES, type ToolClass } from "../../contract/tool-classes.js";
import type { ServerSettings } from "../../reach/settings.js";

export const serverTool = z.object({
  /** Under the server's own name. Its input schema is mended when it is listed. */
  definition: z.looseObject({ name: z.string(), inputSchema: z.looseObject({}) }),
  featureSet: z.string().optional(),
});
export type ServerTool = z.infer<typeof serverTool>;

const OPTIONAL_FIELDS = ["title", "description", "icons", "annotations", "execution", "_meta"] as const;

const OUTCOME_SCHEMA = {
  description: "The gateway's answer when it has no result from the server, or one too large to give.",
  required: ["ok", "code", "effect", "next", "text"],
};

/**
 * Reads the tools of one listing; undefined for one that can't be called. SDK clients reject a whole
 * list over one bad field, so a bad optional field is left out.
 */
export function toolReader(): (listed: unknown) => ServerTool | undefined {
  let ajv: Ajv | undefined;
  const compiles = (schema: JsonObject) => {
    ajv ??= new Ajv({ strict: false, validateSchema: false, meta: false, logger: false });
    try {
      return Boolean(ajv.compile(schema));
    } catch {
      return false;
    }
  };

  return (listed) => {
    if (!isObject(listed) || typeof listed.name !== "string" || listed.name === "") return undefined;
    const inputSchema = listed.inputSchema ?? {};
    if (!isObject(inputSchema) || ![inputSchema.type ?? "object"].flat().includes("object")) return undefined;
    const definition: ServerTool["definition"] = { name: listed.name, inputSchema };
    for (const field of OPTIONAL_FIELDS) {
      const value = listed[field];
      if (value !== undefined && ToolSchema.shape[field].safeParse(value).success) definition[field] = value;
    }
    // MCP 2026-07-28 allows any type here, but our clients may know only objects.
    const outputSchema =
      isObject(listed.outputSchema) &&
      listed.outputSchema.type === "object" &&
      orRefusal(listed.outputSchema);
    if (outputSchema && compiles(outputSchema)) definition.outputSchema = outputSchema;
    const featureSet = listed.featureSet ?? (isObject(listed._meta) ? listed._meta.featureSet : undefined);
    return typeof featureSet === "string" ? { definition, featureSet } : { definition };
  };
}

/** SDK clients check `structuredContent` against this even on an error, and there it is our Outcome. */
function orRefusal({ $schema, $id: _id, ...schema }: JsonObject): JsonObject {
  const moved: unknown = JSON.parse(JSON.stringify(schema), (key, value: unknown) =>
    key === "$ref" && typeof value === "string" ? value.replace(/^#(?=\/|$)/, "#/anyOf/0") : value,
  );
  return { ...(typeof $schema === "string" && { $schema }), type: "object", anyOf: [moved, OUTCOME_SCHEMA] };
}

/** No classes means unclassed, which gets the strictest handling. */
export interface Classing {
  classes: ToolClass[];
  source: "override" | "server";
}

const declaredBy = ({ definition: { _meta } }: ServerTool) =>
  isObject(_meta) ? _meta["mcpl/class"] : undefined;
const isClass = (name: unknown): name is ToolClass => TOOL_CLASSES.some((known) => known === name);

/** Whether some of what the tool says of its class has to be ignored. */
export function hasUnknownClass(tool: ServerTool): boolean {
  const declared = declaredBy(tool) ?? [];
  return !Array.isArray(declared) || !declared.every(isClass);
}

/** RFC-008 §5: the operator's word replaces the server's. A tool gets the classes of every glob that fits one of `names`. */
export function classifier({ classes = {} }: ServerSettings["tools"]) {
  const overrides = Object.entries(classes).map(([glob, given]) => ({ fits: globMatcher([glob]), given }));
  return (tool: ServerTool, names: string[]): Classing => {
    const fitting = overrides.filter(({ fits }) => names.some((name) => fits(name)));
    const declared = fitting.length > 0 ? fitting.flatMap(({ given }) => given) : declaredBy(tool);
    return {
      classes: Array.isArray(declared) ? [...new Set(declared.filter(isClass))] : [],
      source: fitting.length > 0 ? "override" : "server",
    };
  };
}
