import { Ajv2020 } from "ajv/dist/2020.js";
import jsonPatch from "fast-json-patch";
import { isObject, type JsonObject } from "../../util/json.js";

const COMBINATORS = ["allOf", "anyOf", "oneOf"];
const ONE_SCHEMA = new Set([
  "items",
  "additionalProperties",
  "propertyNames",
  "contains",
  "not",
  "if",
  "then",
  "else",
]);
const SCHEMA_LISTS = new Set([...COMBINATORS, "prefixItems"]);
const SCHEMA_MAPS = new Set(["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"]);
const EXCLUSIVE_BOUNDS = [
  {
    exclusive: "exclusiveMinimum",
    inclusive: "minimum",
    words: "More than",
    tighter: Math.max,
    nextInteger: (bound: number) => Math.floor(bound) + 1,
  },
  {
    exclusive: "exclusiveMaximum",
    inclusive: "maximum",
    words: "Less than",
    tighter: Math.min,
    nextInteger: (bound: number) => Math.ceil(bound) - 1,
  },
];

// Without messages or optimizing, it compiles in three quarters of the time.
const metaSchema = new Ajv2020({ strict: false, logger: false, messages: false, code: { optimize: false } });

/**
 * A tool's input schema in a form that Anthropic, OpenAI and Gemini all take. Each refuses a whole request over
 * one tool. What can't be said in that form is loosened, since the tool checks its own arguments.
 */
export function portableSchema(schema: JsonObject): JsonObject {
  const root = mended(flattened(schema, schema, new Set([schema])));
  dropDanglingRefs(root, root);
  return root;
}

function referredTo(ref: unknown, root: JsonObject): unknown {
  if (typeof ref !== "string" || !/^#(\/|$)/.test(ref)) return undefined;
  try {
    return jsonPatch.getValueByPointer(root, decodeURIComponent(ref.slice(1)));
  } catch {
    return undefined;
  }
}

const listIn = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

/** The top level must be one plain object. It gets the properties of all its branches. */
function flattened(schema: JsonObject, root: JsonObject, seen: Set<unknown>): JsonObject {
  const { allOf, anyOf, oneOf, $ref, not: _not, enum: _enum, const: _const, ...rest } = schema;
  const branchesIn = (list: unknown[]) =>
    list
      .filter(isObject)
      .flatMap((branch) => (seen.has(branch) ? [] : [flattened(branch, root, seen.add(branch))]));
  const all = [rest, ...branchesIn([referredTo($ref, root), ...listIn(allOf)])];
  const some = branchesIn([...listIn(anyOf), ...listIn(oneOf)]);

  const forms = new Map<string, Map<string, unknown>>();
  for (const { properties } of [...all, ...some]) {
    for (const [name, form] of Object.entries(isObject(properties) ? properties : {})) {
      forms.getOrInsert(name, new Map()).set(JSON.stringify(form), form);
    }
  }
  const properties = [...forms].map(([name, byText]) => {
    const distinct = [...byText.values()];
    return [name, distinct.length === 1 ? distinct[0] : { anyOf: distinct }];
  });
  const alwaysRequired = listIn(some[0]?.required).filter((name) =>
    some.every(({ required }) => listIn(required).includes(name)),
  );
  const required = [
    ...new Set([...all.flatMap((branch) => listIn(branch.required)), ...alwaysRequired]),
  ].filter((name) => typeof name === "string");
  return {
    ...rest,
    type: "object",
    properties: Object.fromEntries(properties),
    ...(required.length > 0 && { required }),
  };
}

function mended(schema: JsonObject): JsonObject {
  const entries = Object.entries(withInclusiveBounds(withItems(schema))).flatMap(([keyword, value]) => {
    const kept = mendedKeyword(keyword, value);
    return kept === undefined ? [] : [[keyword, kept] as const];
  });
  const result = Object.fromEntries(entries);
  if ("const" in result) {
    result.enum = [result.const];
    delete result.const;
  }
  const { properties, required } = result;
  if (isObject(properties)) {
    // Gemini refuses a required name that isn't among the properties.
    const undeclared = listIn(required).filter((name) => !Object.hasOwn(properties, String(name)));
    result.properties = { ...properties, ...Object.fromEntries(undeclared.map((name) => [name, {}])) };
  }
  return result;
}

const mendedMember = (member: unknown) =>
  isObject(member) ? mended(member) : member === false ? { not: {} } : {};

/** Undefined for a value that JSON Schema 2020-12 doesn't allow there, such as the type `int`. */
function mendedKeyword(keyword: string, value: unknown): unknown {
  if (keyword === "additionalProperties" && typeof value === "boolean") return value;
  if (ONE_SCHEMA.has(keyword)) return mendedMember(value);
  if (SCHEMA_LISTS.has(keyword))
    return listIn(value).length > 0 ? listIn(value).map(mendedMember) : undefined;
  if (SCHEMA_MAPS.has(keyword)) {
    if (!isObject(value)) return undefined;
    return Object.fromEntries(Object.entries(value).map(([name, member]) => [name, mendedMember(member)]));
  }
  if (keyword === "$schema") return typeof value === "string" ? value : undefined;
  return metaSchema.validateSchema({ [keyword]: value }) === true ? value : undefined;
}

/** An array must say what its items are, and not in the older form of a tuple. */
function withItems(schema: JsonObject): JsonObject {
  const { type, items } = schema;
  if (Array.isArray(items)) return { ...schema, items: { anyOf: items } };
  return items === undefined && [type].flat().includes("array") ? { ...schema, items: {} } : schema;
}

function withInclusiveBounds(schema: JsonObject): JsonObject {
  const result = { ...schema };
  for (const { exclusive, inclusive, words, tighter, nextInteger } of EXCLUSIVE_BOUNDS) {
    // In draft 4 it is a flag on the inclusive keyword.
    const bound = result[exclusive] === true ? result[inclusive] : result[exclusive];
    delete result[exclusive];
    if (typeof bound !== "number") continue;
    const nearest = result.type === "integer" ? nextInteger(bound) : bound;
    const stated = result[inclusive];
    result[inclusive] = typeof stated === "number" ? tighter(stated, nearest) : nearest;
    if (result[inclusive] !== bound) continue;
    const described = typeof result.description === "string" ? `${result.description} ` : "";
    result.description = `${described}${words} ${bound}.`;
  }
  return result;
}

function dropDanglingRefs(schema: unknown, root: JsonObject): void {
  if (!isObject(schema)) return;
  if (!isObject(referredTo(schema.$ref, root))) delete schema.$ref;
  for (const [keyword, value] of Object.entries(schema)) {
    if (ONE_SCHEMA.has(keyword)) dropDanglingRefs(value, root);
    else if (SCHEMA_LISTS.has(keyword) || SCHEMA_MAPS.has(keyword)) {
      for (const member of Object.values(value as object)) dropDanglingRefs(member, root);
    }
  }
}
