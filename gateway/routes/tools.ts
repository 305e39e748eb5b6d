import { z } from "zod";
import { isObject } from "../../util/json.js";
import { AUDIENCES } from "../../contract/events.js";
import { outcomeSchema } from "../../contract/outcome.js";
import { toolList } from "../../contract/shapes.js";
import { TURN_HEADER } from "../../contract/turns.js";
import { named } from "../../contract/wording/phrases.js";
import { Problem, badRequest } from "../http/problem.js";
import { serveMcp } from "../mcp/endpoint.js";
import { acceptsStream } from "../mcp/exchange.js";
import { streamToolChanges } from "../mcp/tool-changes.js";
import { UnknownTool } from "../tools/answer.js";
import { runTool } from "../tools/run.js";
import { instructionsOf, listTools, TOOLS } from "../tools/table.js";
import { Call } from "../tools/tool.js";
import { agentRoute, type RouteCall } from "./route.js";

const query = z.object({ audience: z.enum(AUDIENCES).default("agent") });

function refuseMethod({ response }: RouteCall<unknown, unknown>, detail: string): never {
  response.setHeader("Allow", "GET, POST");
  throw new Problem(405, "method-not-allowed", detail);
}

export const TOOL_ROUTES = [
  agentRoute({
    method: "post",
    path: "/mcp",
    usualParams: [{}],
    summary: "The tools over MCP Streamable HTTP.",
    query,
    answer: "application/json",
    runsTools: true,
    exactIntegers: true,
    handle(agent, http) {
      const turnId = http.request.headers[TURN_HEADER.toLowerCase()];
      // Checked ahead of the message, so that an ended turn gets the same 409 as over REST.
      return turnId
        ? agent.turns.alive(String(turnId)).then(() => serveMcp(agent, http))
        : serveMcp(agent, http);
    },
  }),
  agentRoute({
    method: "post",
    path: "/v1/tools/{name}",
    usualParams: TOOLS.map(({ name }) => ({ name })),
    summary: "Call a tool. The body is its arguments.",
    query,
    answer: outcomeSchema,
    runsTools: true,
    exactIntegers: true,
    async handle(agent, http) {
      const { name = "" } = http.params;
      const { body } = http;
      if (!isObject(body)) throw badRequest("The body must be a JSON object of arguments.");
      try {
        return await runTool(agent, name, body, new Call(http));
      } catch (error) {
        if (!(error instanceof UnknownTool)) throw error;
        throw new Problem(404, "unknown-tool", `There is no tool ${named(name)}. GET /v1/tools lists them.`);
      }
    },
  }),
  agentRoute({
    method: "get",
    path: "/v1/tools",
    summary: "List the tools, the servers' own included.",
    query,
    answer: toolList,
    handle: async (agent, { query: { audience } }) => ({
      instructions: await instructionsOf(agent, audience),
      tools: await listTools(agent, audience),
    }),
  }),
  agentRoute({
    method: "get",
    path: "/mcp",
    summary: "Tells an MCP client when the list of tools changes.",
    query,
    answer: "text/event-stream",
    handle: (agent, http) =>
      acceptsStream(http)
        ? streamToolChanges(agent, http)
        : refuseMethod(http, "GET needs Accept: text/event-stream."),
  }),
  agentRoute({
    method: "delete",
    path: "/mcp",
    summary: "Refused: there is no MCP session to end.",
    query,
    status: 405,
    answer: "application/problem+json",
    handle: (_agent, http) => refuseMethod(http, "This endpoint has no session to end."),
  }),
];
