import { z } from "zod";
import { inboxEvent, messageEvent } from "../contract/events.js";
import { isObject, type JsonObject } from "../contract/json.js";
import { outcomeSchema } from "../contract/outcome.js";
import { postView } from "../contract/posts.js";
import { agentSettings, wakeRule } from "../contract/settings.js";
import { healthSchema } from "./health.js";
import { problemSchema } from "./http/problem.js";
import type { Route } from "./routes/route.js";
import { ROUTES } from "./routes/table.js";
import { serverView } from "./servers.js";
import { TOOLS } from "./tools/table.js";
import type { Tool } from "./tools/tool.js";
import { VERSION } from "./version.js";

type Group = keyof typeof ROUTES;
type Row = Omit<Route<never>, "handle"> & { description?: string };

const TOOL_PATH = "/v1/tools/{name}";
const PROBLEM_TYPE = "application/problem+json";

const GROUPS: Record<Group, { tag: string; tokens: string[] }> = {
  agent: { tag: "Agent", tokens: ["agentToken"] },
  open: { tag: "Open", tokens: [] },
  metrics: { tag: "Operator", tokens: ["metricsToken", "operatorToken"] },
  operator: { tag: "Operator", tokens: ["operatorToken"] },
  operatorOnAgent: { tag: "Operator", tokens: ["operatorToken"] },
};

const pascalCase = (text: string) =>
  text.replace(/(?:[^a-z0-9]+|^)([a-z0-9]?)/gi, (_, first: string) => first.toUpperCase());

const NAMED = new Map<z.core.$ZodType, string>([
  [outcomeSchema, "Outcome"],
  [problemSchema, "Problem"],
  [inboxEvent, "InboxEvent"],
  ...inboxEvent.options.map((event) => [event, `${pascalCase(event.shape.type.value)}InboxEvent`] as const),
  [messageEvent.shape.content.element, "ContentBlock"],
  [postView, "Post"],
  [agentSettings, "Settings"],
  [wakeRule, "WakeRule"],
  [serverView, "Server"],
  [healthSchema, "Health"],
]);

/** Headers that a route reads for itself, by the operation's id. */
const HEADERS = [
  {
    name: "Idempotency-Key",
    description: "Another spelling of requestId.",
    on: ["postSpeech", "postToolsChannelPublish", "postToolsSpeakInChannel"],
  },
  { name: "Last-Event-ID", description: "The stream starts after this event.", on: ["getEvents"] },
];

const refTo = (name: string) => ({ $ref: `#/components/schemas/${name}` });

/** With a reference in place of each named schema inside it. Answers stay open to new fields. */
function jsonSchema(schema: z.core.$ZodType, io: "input" | "output"): JsonObject {
  const { $schema: _dialect, ...converted } = z.toJSONSchema(schema, {
    io,
    override({ zodSchema, jsonSchema: json }) {
      const name = zodSchema === schema ? undefined : NAMED.get(zodSchema);
      if (name) {
        for (const key of Object.keys(json)) delete json[key];
        Object.assign(json, refTo(name));
      } else if (io === "output" && json.additionalProperties === false) delete json.additionalProperties;
    },
  });
  return converted;
}

function schemaOrRef(schema: z.ZodType, io: "input" | "output"): JsonObject {
  const name = NAMED.get(schema);
  return name ? refTo(name) : jsonSchema(schema, io);
}

function parametersOf({ path, query }: Row, operationId: string): JsonObject[] {
  const inPath = [...path.matchAll(/\{(\w+)\}/g)].map(([, name]) => ({ name, in: "path", required: true }));
  const inHeader = HEADERS.filter(({ on }) => on.includes(operationId)).map(({ name, description }) => ({
    name,
    in: "header",
    description,
  }));
  const { properties, required } = query ? jsonSchema(query, "input") : ({} as JsonObject);
  const inQuery = Object.entries(isObject(properties) ? properties : {}).map(([name, schema]) => ({
    name,
    in: "query",
    required: Array.isArray(required) && required.includes(name),
    schema,
  }));
  return [...[...inPath, ...inHeader].map((named) => ({ ...named, schema: { type: "string" } })), ...inQuery];
}

function contentOf({ answer, path }: Row): JsonObject {
  if (typeof answer !== "string") return { "application/json": { schema: schemaOrRef(answer, "output") } };
  if (answer === PROBLEM_TYPE) return { [answer]: { schema: refTo("Problem") } };
  if (path !== "/v1/events") return { [answer]: {} };
  const description = "Server-sent events. Each has an id, and an InboxEvent as its data.";
  return { [answer]: { schema: { type: "string", description } } };
}

function operationOf(row: Row, group: Group): JsonObject {
  const { method, path, summary, description, body, answer, status = 200 } = row;
  const { tag, tokens } = GROUPS[group];
  const operationId = method + pascalCase(path.replace("/v1", "").replaceAll("{", "by/"));
  const problem = { $ref: "#/components/responses/Problem" };
  const content = contentOf(row);
  const meaning = answer === outcomeSchema ? "An outcome, which may be a refusal: see its code." : summary;
  return {
    operationId,
    summary,
    description,
    tags: [path.startsWith("/v1/tools") ? "Tools" : tag],
    security: tokens.map((token) => ({ [token]: [] })),
    parameters: parametersOf(row, operationId),
    requestBody: body && {
      required: !body.safeParse({}).success,
      content: { "application/json": { schema: schemaOrRef(body, "input") } },
    },
    responses: {
      [status]: { description: meaning, content },
      ...(path === "/health" && { 503: { description: "The store can't take a write.", content } }),
      "4XX": problem,
      "5XX": problem,
    },
  };
}

/** Each of our tools gets a path of its own. The general one stays, for servers' tools. */
function expand(route: Row): Row[] {
  if (route.path === "/mcp" && route.method === "post")
    return [{ ...route, body: z.looseObject({ jsonrpc: z.literal("2.0") }) }];
  if (route.path !== TOOL_PATH) return [route];
  const own = TOOLS.map(({ name, description, input, audiences = ["agent"] }: Tool) => {
    const audience = z.enum(audiences);
    return {
      ...route,
      path: TOOL_PATH.replace("{name}", name),
      summary: name,
      description,
      query: z.object({ audience: audiences.includes("agent") ? audience.default("agent") : audience }),
      body: input,
    };
  });
  return [...own, { ...route, body: z.looseObject({}) }];
}

function paths(): Record<string, JsonObject> {
  const all: Record<string, JsonObject> = {};
  for (const [group, routes] of Object.entries(ROUTES) as [Group, Row[]][]) {
    for (const row of routes.flatMap(expand)) (all[row.path] ??= {})[row.method] = operationOf(row, group);
  }
  return all;
}

const bearer = (description: string) => ({ type: "http", scheme: "bearer", description });

export const OPENAPI: JsonObject = {
  openapi: "3.1.0",
  info: {
    title: "mcpl-gateway",
    version: VERSION,
    description:
      "What an agent should read is an Outcome with status 200, refusals included. What its runtime got wrong, or what no tool could answer, is a Problem. Answers may gain fields.",
  },
  servers: [{ url: "." }],
  tags: [
    { name: "Tools", description: "What a model calls. MCP clients get the same tools." },
    { name: "Agent", description: "What an agent's runtime calls." },
    { name: "Operator", description: "Watching and steering the gateway." },
    { name: "Open", description: "These need no token." },
  ],
  paths: paths(),
  components: {
    schemas: Object.fromEntries([...NAMED].map(([schema, name]) => [name, jsonSchema(schema, "output")])),
    responses: {
      Problem: {
        description: "Its effect says whether anything may have happened.",
        headers: { "Retry-After": { description: "Seconds, with a 503.", schema: { type: "integer" } } },
        content: { [PROBLEM_TYPE]: { schema: refTo("Problem") } },
      },
    },
    securitySchemes: {
      agentToken: bearer("An agent's token. The agent sees only its own servers."),
      operatorToken: bearer("The operator's token."),
      metricsToken: bearer("Reads /metrics alone."),
    },
  },
};
