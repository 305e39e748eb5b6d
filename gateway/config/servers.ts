import { z } from "zod";
import { LIMITS } from "../../contract/limits.js";
import { TOOL_CLASSES, type ToolClass } from "../../contract/tool-classes.js";
import { CAPABILITIES, capabilitiesMatching } from "../../reach/capabilities.js";
import type { ServerSettings } from "../../reach/settings.js";
import { CONNECTOR_TIMEOUTS } from "./connector.js";
import { ENDPOINT_KEYS, endpointOf } from "./endpoint.js";
import { IGNORED_SERVER_KEYS, TRANSLATED_KEYS, translate, type Complain } from "./other-hosts.js";
import { likelyFix } from "./problems.js";
import { checkedString, globs, milliseconds, mapOf, section } from "./shapes.js";

function patternProblem(pattern: string): string | undefined {
  if (capabilitiesMatching([pattern]).length > 0) return undefined;
  const family = CAPABILITIES.find((capability) => capability.startsWith(`${pattern.replace(/\.\*$/, "")}.`));
  const fix = family
    ? `Each * stands for one segment, as in "${family.replace(/[^.]+$/, "*")}".`
    : likelyFix(pattern, CAPABILITIES);
  return `matches no capability. ${fix}`;
}

const capabilityPatterns = z.array(checkedString(patternProblem));

/** Those whose arguments RFC-007 holds to be ordinarily safe to observe. */
const DEFAULT_CLASSES: ToolClass[] = ["computer", "shell", "files", "web", "media", "body"];

const toolClasses = z.array(z.enum(TOOL_CLASSES));

const narrowing = section({
  tools: globs.optional(),
  classes: z
    .preprocess((found: unknown) => (found === "default" ? DEFAULT_CLASSES : found), toolClasses)
    .optional(),
  conversations: globs.optional(),
}).optional();

/** A server's `toolLifecycle`: which calls each of its two grants covers. */
const toolLifecycle = section({ observe: narrowing, inputs: narrowing });

// GitHub Copilot writes the allowed tools as a bare list.
const tools = z.preprocess(
  (found: unknown) => (Array.isArray(found) ? { allow: found } : found),
  section({ allow: globs.optional(), deny: globs.default([]), classes: mapOf(toolClasses).optional() }),
);

const written = section(
  {
    ...ENDPOINT_KEYS,
    disabled: z.boolean().optional(),
    renamedFrom: z.string().min(1).optional(),
    grant: capabilityPatterns.optional(),
    assume: capabilityPatterns.default([]),
    channels: section({
      allow: globs.default(["*"]),
      open: globs.optional(),
      approve: globs.optional(),
    }).prefault({}),
    authors: section({ allow: globs }).optional(),
    tools: tools.prefault({}),
    featureSets: section({ allow: globs.optional(), deny: globs.default([]) }).optional(),
    toolLifecycle: toolLifecycle.optional(),
    reconnect: z.boolean().default(true),
    strict: z.boolean().default(false),
    streaming: z.boolean().default(false),
    requestTimeoutMs: milliseconds.optional(),
    initializeTimeoutMs: milliseconds.optional(),
    policyTimeoutMs: milliseconds.default(15_000),
    pingIntervalMs: milliseconds.default(30_000),
    catchUp: z.int().min(0).max(LIMITS.backscrollMessages).default(50),
    postRate: section({ posts: z.int().min(1), seconds: z.number().min(0.001) }).optional(),
    ...TRANSLATED_KEYS,
  },
  IGNORED_SERVER_KEYS,
);

/** One entry of `mcpServers`, with relative paths starting at `folder`. */
export function serverSchema(folder: string) {
  return written.transform((server, context): Omit<ServerSettings, "id"> => {
    const complain: Complain = (message, key) =>
      context.addIssue({ code: "custom", message, path: key === undefined ? [] : [key] });
    const { url, sse, openChannels, ...translated } = translate(server, complain);
    const endpoint = endpointOf({ ...server, url, sse }, folder, complain);
    if (!endpoint) return z.NEVER;
    const timeouts = server.connector && CONNECTOR_TIMEOUTS;
    return {
      renamedFrom: server.renamedFrom,
      endpoint,
      builtIn: server.connector && true,
      grant: server.grant,
      assume: server.assume,
      channels: { ...server.channels, open: openChannels },
      authors: server.authors,
      ...translated,
      toolLifecycle: server.toolLifecycle,
      reconnect: server.reconnect,
      strict: server.strict,
      streaming: server.streaming,
      requestTimeoutMs: server.requestTimeoutMs ?? timeouts?.requestTimeoutMs ?? 30_000,
      initializeTimeoutMs: server.initializeTimeoutMs ?? timeouts?.initializeTimeoutMs,
      policyTimeoutMs: server.policyTimeoutMs,
      pingIntervalMs: server.pingIntervalMs,
      catchUp: server.catchUp,
      postRate: server.postRate,
    };
  });
}
