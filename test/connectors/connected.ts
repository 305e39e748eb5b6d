// A real gateway with one built-in connector, `chat`, pointed at a stage.
import { execFile } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { agentDiagnoses, serverDiagnoses } from "../../gateway/commands/doctor.js";
import { CLI, Rig, until, type Gateway } from "../rig/index.js";
import type { Said, Stage } from "./stage.js";

/** The usual wait would grow from one test to the next. */
const QUICK_RECONNECTS = { reconnectIntervalMs: 50, reconnectMaxIntervalMs: 400 };

type Platform = Pick<Stage, "name" | "settings" | "authorIds">;

export const wordsOf = (event: any): string =>
  event.content?.map((block: any) => block.text ?? "").join("") ?? "";

function readProc(pid: string, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch {
    return "";
  }
}

export class Connected {
  readonly rig: Rig;

  /** `entry` adds to the server's config, or replaces keys of it. `env` is the gateway's. */
  constructor(
    private readonly stage: Platform,
    entry: Record<string, unknown> = {},
    env: Record<string, string> = {},
  ) {
    const authors = { allow: [stage.authorIds.friend] };
    const chat = {
      connector: stage.name,
      ...stage.settings,
      strict: true,
      authors,
      ...QUICK_RECONNECTS,
      ...entry,
    };
    const agents = { ada: { servers: ["chat"] } };
    this.rig = new Rig({ servers: {}, agents, env, gatewayConfig: { mcpServers: { chat } } });
  }

  get gateway(): Gateway {
    return this.rig.gateway;
  }

  /** Resolves once the gateway listens. The connector may not be up yet, or ever. */
  async start(): Promise<this> {
    await this.rig.start();
    return this;
  }

  close() {
    return this.rig.close();
  }

  channelOf({ chatId }: Pick<Said, "chatId">) {
    return `${this.stage.name}:${chatId}`;
  }

  /** Up, with its chats listed and reopened. */
  async up() {
    await until("the connector to be up", async () => {
      if ((await this.gateway.server()).reach !== "up") return false;
      const { channels } = (await this.gateway.call("channel_list")).data;
      return channels.every((row: any) => row.desired !== "open" || row.observed === "open");
    });
  }

  /** An operator's order. `restart` also skips the wait between attempts. */
  async order(order: "connect" | "disconnect" | "restart") {
    await this.gateway.admin.post(`/admin/servers/chat/${order}`);
  }

  /** The connector's process, which is this gateway's child. */
  connectorPid(): number | undefined {
    const found = readdirSync("/proc").find(
      (pid) =>
        readProc(pid, "status").includes(`\nPPid:\t${this.gateway.pid}\n`) &&
        readProc(pid, "cmdline").endsWith(`\0connector\0${this.stage.name}\0`),
    );
    return found === undefined ? undefined : Number(found);
  }

  async killConnector() {
    process.kill(await until("a connector process", () => this.connectorPid()), "SIGKILL");
  }

  /** The first unacknowledged event with these words in it, and this tag if one is given. */
  heard(words: string, tag?: string) {
    return until(`"${words}" to arrive`, async () =>
      (await this.gateway.events()).find(
        (event) => wordsOf(event).includes(words) && (!tag || event.tags.includes(tag)),
      ),
    );
  }

  /** What `doctor` would say of the agent and its server. Unlike the command, it is cheap enough to poll. */
  async diagnosis(): Promise<string> {
    const [agents, servers] = await Promise.all(
      ["agents", "servers"].map((what) => this.gateway.admin.get(`/admin/${what}`)),
    );
    const findings = [...agentDiagnoses(agents!.body), ...serverDiagnoses(servers!.body.servers[0])];
    return findings.flatMap(({ text, details = [] }) => [text, ...details]).join("\n");
  }

  /** What `doctor` prints. */
  doctor(): Promise<string> {
    const args = [CLI, "doctor", "--config", this.rig.configFile, "--url", this.gateway.url];
    const env = { PATH: process.env.PATH, DATA_DIR: this.gateway.dataDir };
    return new Promise((resolve) =>
      execFile(process.execPath, args, { env }, (_, out, err) => resolve(out + err)),
    );
  }
}
