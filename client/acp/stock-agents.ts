// What each stock agent needs before strangers may write its prompts. As they come, all of them read files or
// run commands without asking, even in their most careful modes, and a user's own settings may allow more.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import type { ToolCallUpdate } from "@agentclientprotocol/sdk";
import { z } from "zod";
import { globMatcher } from "../../util/globs.js";
import { isObject, messageOf, type JsonObject } from "../../util/json.js";
import { keepFile } from "./folders.js";
import type { Launch } from "./program.js";
import { SERVER_NAME } from "./settings.js";

type Env = Record<string, string>;
/** Whether `allow` names a tool, or a kind of tool. */
type Allows = (name: string) => boolean;

export interface AgentProfile {
  /** Modes in which it asks first, best first. */
  modes: string[];
  env?(given: Env, allows: Allows): Env;
  /** What else its launch needs. Only the trial start, which has no prompt, goes without. */
  restrain?(launch: Launch, allow: string[], signal: AbortSignal): Promise<Launch>;
  /** For `session/new` and `session/load`. */
  sessionMeta?: JsonObject;
  /** Whether it attaches the file that an `@path` in a prompt names, asking nobody. */
  opensMentions?: true;
  /** The name of the MCP server that a call is for. Never goes by its title, which the model can choose. */
  serverOf(call: ToolCallUpdate): unknown;
}

/** How `allow` names an MCP server from the agent's own settings. */
export const toolsOf = (server: string) => `mcp__${server}__*`;
const serversIn = (allow: string[]) => allow.flatMap((name) => /^mcp__(.+)__\*$/.exec(name)?.[1] ?? []);

const at = (value: unknown, ...path: string[]) =>
  path.reduce((found, key) => (isObject(found) ? found[key] : undefined), value);

/** Adds to the JSON settings that a variable may already hold. */
function extend(env: Env, variable: string, sections: Record<string, JsonObject>, top: JsonObject = {}): Env {
  let given: Record<string, JsonObject>;
  try {
    given = JSON.parse(env[variable] || "{}") as typeof given;
  } catch {
    throw new Error(`The variable ${variable} must hold JSON.`);
  }
  const merged = Object.entries(sections).map(([name, section]) => [name, { ...given[name], ...section }]);
  return { [variable]: JSON.stringify({ ...given, ...Object.fromEntries(merged), ...top }) };
}

const gemini: AgentProfile = {
  modes: ["default"],
  env: ({ GEMINI_API_KEY }) => ({
    // In a folder that it doesn't trust, it drops MCP servers without a word.
    GEMINI_CLI_TRUST_WORKSPACE: "true",
    // With a key alone it starts sessions, but refuses to load them.
    ...(GEMINI_API_KEY && { GEMINI_CLI_AUTH_OVERRIDE: "gemini-api-key" }),
  }),
  async restrain(launch, allow) {
    const allows = globMatcher(allow);
    const rule = (tool: string, decision: string, priority: number) =>
      `[[rule]]\ntoolName = "${tool}"\ndecision = "${decision}"\npriority = ${priority}\n`;
    const ask = rule("*", "ask_user", 0);
    // Even when told to ask, it runs the commands that it thinks harmless.
    const policy = allows("execute")
      ? keepFile("gemini/ask.toml", ask)
      : keepFile("gemini/no-shell.toml", ask + rule("run_shell_command", "deny", 1));
    // No policy makes it ask for the tools of a server that its user trusts.
    const servers = allows(toolsOf("*"))
      ? []
      : ["--allowed-mcp-server-names", [SERVER_NAME, ...serversIn(allow)].join()];
    return { ...launch, args: [...launch.args, "--admin-policy", await policy, ...servers] };
  },
  serverOf: ({ _meta }) => at(_meta, "gemini-cli", "mcp", "server_name"),
};

const claude: AgentProfile = {
  modes: ["default"],
  // Its search for tools would be refused, and with it the gateway's tools.
  env: () => ({ ENABLE_TOOL_SEARCH: "false" }),
  opensMentions: true,
  sessionMeta: {
    claudeCode: {
      options: { allowDangerouslySkipPermissions: false, settings: { permissions: { ask: ["*"] } } },
    },
  },
  serverOf: ({ _meta }) => at(_meta, "claudeCode", "mcpServer", "name"),
};

/** Codex has no mode that asks before these are used, so each is off unless its kind is allowed. */
const CODEX_FEATURES = {
  execute: ["shell_tool", "unified_exec"],
  read: ["view_image"],
  other: [
    "apps",
    "plugins",
    "browser_use",
    "computer_use",
    "image_generation",
    "multi_agent",
    "memories",
    "goals",
  ],
};

const CODEX_LISTS_MS = 120_000;
/** Codex refuses a server's settings without its `command` or `url`, even to turn it off. */
const codexListing = z.array(
  z.object({ name: z.string(), transport: z.object({ command: z.string(), url: z.string() }).partial() }),
);

/** Asks Codex itself, since many files can add a server. */
async function codexServers({ command, args, env, cwd }: Launch, signal: AbortSignal) {
  // A session trusts its folder, and so reads the config there too.
  const trusting = `projects={${JSON.stringify(cwd)}={trust_level="trusted"}}`;
  const listArgs = [...args, "cli", "mcp", "list", "--json", "-c", trusting];
  try {
    const listing = promisify(execFile)(command, listArgs, { env, cwd, signal, timeout: CODEX_LISTS_MS });
    listing.child.stdin?.end();
    const listed = codexListing.parse(JSON.parse((await listing).stdout));
    const given = at(JSON.parse(env.CODEX_CONFIG ?? "{}"), "mcp_servers") as Record<string, JsonObject>;
    return { ...Object.fromEntries(listed.map(({ name, transport }) => [name, transport])), ...given };
  } catch (error) {
    throw new Error(
      `Its MCP servers can't be turned off, because "cli mcp list --json" after its command didn't list them. A wrapper script must pass its arguments on. ${messageOf(error)}`,
      { cause: error },
    );
  }
}

const codex: AgentProfile = {
  modes: ["read-only"],
  env(given, allows) {
    const off = Object.entries(CODEX_FEATURES).flatMap(([kind, names]) => (allows(kind) ? [] : names));
    const features = Object.fromEntries(off.map((name) => [name, false]));
    return extend(given, "CODEX_CONFIG", { features }, allows("fetch") ? {} : { web_search: "disabled" });
  },
  // It reads a server's resources, and calls its read-only tools, without asking. Each must be turned off by name.
  async restrain(launch, allow, signal) {
    const allows = globMatcher(allow);
    const servers = Object.entries(await codexServers(launch, signal));
    const off = servers.flatMap(([name, server]) =>
      allows(toolsOf(name)) ? [] : [[name, { ...server, enabled: false }] as const],
    );
    const env = extend(launch.env, "CODEX_CONFIG", { mcp_servers: Object.fromEntries(off) });
    return { ...launch, env: { ...launch.env, ...env } };
  },
  serverOf: ({ _meta, rawInput }) => at(_meta, "is_mcp_tool_call") === true && at(rawInput, "server"),
};

/** Its modes are the agents in its config, so we add one. Their rules come after the user's, and so win. */
const opencode: AgentProfile = {
  modes: [SERVER_NAME],
  env: (given) =>
    extend(given, "OPENCODE_CONFIG_CONTENT", {
      agent: {
        [SERVER_NAME]: { mode: "primary", permission: { "*": "ask", [`${SERVER_NAME}_*`]: "allow" } },
      },
      // A refusal would otherwise end its turn with no answer.
      experimental: { continue_loop_on_deny: true },
    }),
  serverOf: () => undefined,
};

const GATEWAY_TOOL = new RegExp(`^(mcp[_.]+)?${SERVER_NAME}[_./:]+[\\w-]+$`);

/** The protocol has no field for a tool's server, so this goes by the usual ways to put it in a tool's name. */
const anyOther: AgentProfile = {
  modes: ["ask", "default"],
  serverOf: ({ name }) => GATEWAY_TOOL.test(name ?? "") && SERVER_NAME,
};

/** By the name that each gives in `initialize`. */
const PROFILES = new Map([
  ["gemini-cli", gemini],
  ["@agentclientprotocol/claude-agent-acp", claude],
  ["@agentclientprotocol/codex-acp", codex],
  ["OpenCode", opencode],
]);

export const profileOf = (program: string) => PROFILES.get(program) ?? anyOther;

/** A program says which it is only once it runs, so it gets every stock agent's variables. */
export function carefulEnvironment(given: Env, allows: Allows): Env {
  const added = [...PROFILES.values()].map((each) => each.env?.(given, allows));
  // The gateway's tools are on loopback, where a proxy can't reach them.
  const direct = [given.no_proxy ?? given.NO_PROXY ?? [], "127.0.0.1"].flat().join(",");
  return Object.assign({}, given, ...added, { NO_PROXY: direct, no_proxy: direct }) as Env;
}
