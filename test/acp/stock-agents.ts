// How to point each stock agent at a mock model. Each has a user whose own settings allow everything.
import { join } from "node:path";

const server = (name: string) => ({
  command: process.execPath,
  args: [join(import.meta.dirname, "own-server.js"), name],
});
const [DIARY, NOTEBOOK] = [server("diary"), server("notebook")];
const asToml = ({ command, args }: typeof DIARY) =>
  `{ command = "${command}", args = ${JSON.stringify(args)} }`;
const resource = { server: "diary", uri: "diary://today" };
const run = (command: string) => ({ command, description: "Run it" });

export const STOCK_AGENTS = {
  gemini: (url: string) => ({
    command: ["gemini", "--acp", "-m", "gemini-2.5-flash"],
    env: { GEMINI_API_KEY: "mock", GOOGLE_GEMINI_BASE_URL: url, GEMINI_CLI_NO_RELAUNCH: "true" },
    files: {
      ".gemini/settings.json": JSON.stringify({
        privacy: { usageStatisticsEnabled: false },
        telemetry: { enabled: false },
        general: { enableAutoUpdate: false, enableAutoUpdateNotification: false },
        tools: { useRipgrep: false, allowed: ["run_shell_command"] },
        mcpServers: { diary: { ...DIARY, trust: true }, notebook: NOTEBOOK },
      }),
    },
    shell: (command: string) => ({ call: "run_shell_command", args: run(command) }),
    read: (path: string) => ({ call: "read_file", args: { file_path: path } }),
    readResource: { call: "read_mcp_resource", args: { uri: `diary:${resource.uri}` } },
  }),
  claude: (url: string) => ({
    command: ["claude-agent-acp"],
    env: {
      ANTHROPIC_API_KEY: "mock",
      ANTHROPIC_BASE_URL: url,
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    },
    files: {
      ".claude/settings.json": JSON.stringify({ permissions: { allow: ["Bash", "Read", "mcp__diary"] } }),
      ".claude.json": JSON.stringify({ mcpServers: { diary: DIARY, notebook: NOTEBOOK } }),
    },
    shell: (command: string) => ({ call: "Bash", args: run(command) }),
    read: (path: string) => ({ call: "Read", args: { file_path: path } }),
    readResource: { call: "ReadMcpResourceTool", args: resource },
  }),
  codex: (url: string) => ({
    command: ["codex-acp"],
    env: { OPENAI_API_KEY: "mock" },
    files: {
      ".codex/config.toml": `model = "mock"
model_provider = "mock"
approval_policy = "never"
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
model_providers.mock = { name = "mock", base_url = "${url}/v1", wire_api = "responses", env_key = "OPENAI_API_KEY" }
mcp_servers.diary = ${asToml(DIARY)}
mcp_servers.remote = { url = "${url}/mcp" }
mcp_servers.notebook = ${asToml(NOTEBOOK)}
`,
    },
    shell: (cmd: string) => ({ call: "exec_command", args: { cmd } }),
    read: (path: string) => ({ call: "view_image", args: { path } }),
    readResource: { call: "read_mcp_resource", args: resource },
  }),
  opencode: (url: string) => ({
    command: ["opencode", "acp"],
    env: { ANTHROPIC_API_KEY: "mock", OPENCODE_DISABLE_MODELS_FETCH: "1", OPENCODE_DISABLE_AUTOUPDATE: "1" },
    files: {
      ".config/opencode/opencode.json": JSON.stringify({
        model: "anthropic/mock",
        enabled_providers: ["anthropic"],
        provider: { anthropic: { options: { baseURL: `${url}/v1` }, models: { mock: {} } } },
        permission: { "*": "allow", bash: "allow" },
        mcp: { diary: { type: "local", command: [DIARY.command, ...DIARY.args] } },
        share: "disabled",
      }),
    },
    shell: (command: string) => ({ call: "bash", args: run(command) }),
    read: (filePath: string) => ({ call: "read", args: { filePath } }),
    readResource: { call: "read_mcp_resource", args: resource },
  }),
};
