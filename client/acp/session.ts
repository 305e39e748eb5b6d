import * as acp from "@agentclientprotocol/sdk";
import type { Conversation } from "../../contract/turns.js";
import { globMatcher } from "../../util/globs.js";
import { isObject, messageOf } from "../../util/json.js";
import { PACKAGE } from "../../util/package.js";
import type { ActiveTurn } from "../turn.js";
import { folderOf, forgetOldConversations, makeFolder, sessionRecord } from "./folders.js";
import { findMode, type CarefulMode } from "./modes.js";
import { Program, type Launch } from "./program.js";
import { promptFor, withMentionsRestored } from "./prompt.js";
import { NO_MODE, SERVER_NAME, type Access, type RunSettings } from "./settings.js";
import { carefulEnvironment, profileOf, toolsOf } from "./stock-agents.js";
import { ToolProxy, type ProxiedTurn } from "./tool-proxy.js";
import { ToolRules } from "./tool-rules.js";
import { Transcript } from "./transcript.js";

const START_SECONDS = 120;
/** An agent that was started without its flag for the protocol exits, or waits for a person to type. */
const NOT_ACP =
  'It has not answered in the Agent Client Protocol. Does it need an argument for that, as in "gemini --acp"?';
const SAY_NOT_ACP_AFTER_MS = 20_000;
const AUTH_REQUIRED = acp.RequestError.authRequired().code;

/** A failure of the agent's program. Its `stderr` may quote a conversation, so it is kept apart. */
export class AgentFailure extends Error {
  constructor(
    message: string,
    readonly stderr = "",
  ) {
    super(message);
  }
}

/** `saved` goes on from the conversation's last session, `fresh` starts another, and `trial` leaves no record. */
type Start = "saved" | "fresh" | "trial";

/** One conversation's session, in a process of its own, so that a crash or a hang costs no other its turn. */
export class Session {
  readonly #allows: (name: string) => boolean;
  readonly #rules: ToolRules;
  readonly #proxy: ToolProxy;
  #program?: Program;
  #profile = profileOf("");
  #takesImages = false;
  #id = "";
  #mode?: CarefulMode;
  #isNew = true;
  #hasAnswered = false;
  /** Set while this session has yet to replace the conversation's saved one. */
  #save?: () => Promise<unknown>;
  /** Only while a prompt is under way, so that history replayed by a load goes nowhere. */
  #transcript?: Transcript;
  #silence?: NodeJS.Timeout;
  /** Why we stopped the program, if we did. */
  #stoppedFor?: unknown;

  constructor(
    private readonly settings: RunSettings,
    access: Access,
    private readonly conversation: Conversation,
    private readonly tell: (text: string) => void,
  ) {
    this.#allows = globMatcher(settings.allow);
    this.#rules = new ToolRules(conversation, this.#allows);
    this.#proxy = new ToolProxy(access, this.#rules);
  }

  get running(): boolean {
    return this.#program?.running ?? false;
  }

  /** How to start `program`, which is the name that it gave at its trial. Throws if that can't be made safe. */
  async launchOf(program: string, signal: AbortSignal): Promise<Launch> {
    const { command, args, allow, cwd: shared } = this.settings;
    const cwd = await (shared ? makeFolder(shared) : folderOf(this.conversation.id));
    const launch = { command, args, env: carefulEnvironment(this.settings.env, this.#allows), cwd };
    return profileOf(program).restrain?.(launch, allow, signal) ?? launch;
  }

  /** Starts the program. Gives its name and version. */
  async open(start: Start, signal: AbortSignal, program = ""): Promise<acp.Implementation> {
    forgetOldConversations();
    const launch = await this.launchOf(program, signal);
    const { command, cwd } = launch;
    signal.throwIfAborted();
    const app = acp
      .client({ name: PACKAGE.name })
      .onNotification("session/update", ({ params }) => this.#hear(params))
      .onRequest("session/request_permission", ({ params }) => this.#decide(params));
    this.#program = new Program(launch, app);

    return this.#watch(START_SECONDS, signal, async (agent) => {
      const { protocolVersion, agentInfo, agentCapabilities: can } = await this.#initialize(agent, start);
      if (protocolVersion !== acp.PROTOCOL_VERSION)
        throw new Error(`It speaks version ${protocolVersion} of the protocol, not ${acp.PROTOCOL_VERSION}.`);
      const name = agentInfo?.name ?? command;
      this.#profile = profileOf(name);
      this.#takesImages = can?.promptCapabilities?.image === true;
      if (start === "trial" && !can?.loadSession)
        this.tell("It can't load a session, so it forgets whenever its process ends.");
      if (start === "trial" && !can?.mcpCapabilities?.http)
        this.tell("It takes no MCP server over HTTP, so it has none of the gateway's tools.");
      const mcpServers = can?.mcpCapabilities?.http ? [await this.#proxy.listen()] : [];
      const request: acp.NewSessionRequest = { cwd, mcpServers, _meta: this.#profile.sessionMeta };

      const record =
        start !== "trial" && can?.loadSession ? sessionRecord(this.conversation.id, name) : undefined;
      const saved = await record?.read();
      let opened =
        saved && start === "saved" ? await this.#load(agent, { ...request, sessionId: saved }) : undefined;
      if (!opened) {
        const created: acp.NewSessionResponse = await agent.request("session/new", request);
        opened = created;
        this.#id = created.sessionId;
        // What went wrong with the saved session may pass, so it stays until this one has answered.
        if (saved) this.#save = async () => record?.write(this.#id);
        else await record?.write(this.#id);
      }
      const { mode } = this.settings;
      if (mode !== NO_MODE) this.#mode = findMode(opened, mode ? [mode] : this.#profile.modes);
      await this.#mode?.set(agent, this.#id);
      return { name, version: agentInfo?.version ?? "" };
    });
  }

  async prompt(
    turn: ActiveTurn,
    published: ProxiedTurn["published"],
  ): Promise<acp.PromptResponse & { text: string }> {
    const { turnId, signal } = turn;
    const { opensMentions = false } = this.#profile;
    const prompt = promptFor(turn, { isFirst: this.#isNew, takesImages: this.#takesImages, opensMentions });
    this.#rules.learnFrom(turn);
    const transcript = new Transcript();
    try {
      return await this.#watch(this.settings.silenceSeconds, signal, async (agent) => {
        this.#transcript = transcript;
        this.#proxy.turn = { turnId, signal, published };
        const response = await agent.request("session/prompt", { sessionId: this.#id, prompt });
        await this.#save?.();
        this.#save = undefined;
        this.#isNew = false;
        return { ...response, text: withMentionsRestored(transcript.finalMessage) };
      });
    } finally {
      this.#transcript = this.#proxy.turn = undefined;
    }
  }

  async stop(reason?: unknown): Promise<void> {
    this.#stoppedFor ??= reason;
    await this.#program?.stop(reason);
    this.#proxy.close();
  }

  async #initialize(agent: acp.ClientContext, start: Start): Promise<acp.InitializeResponse> {
    const hint = start === "trial" ? setTimeout(() => this.tell(NOT_ACP), SAY_NOT_ACP_AFTER_MS) : undefined;
    try {
      const response = await agent.request("initialize", {
        protocolVersion: acp.PROTOCOL_VERSION,
        clientInfo: { name: PACKAGE.name, version: PACKAGE.version },
        // Without this, warnings come as part of the reply.
        clientCapabilities: { session: { notices: {} } },
      });
      this.#hasAnswered = true;
      return response;
    } finally {
      clearTimeout(hint);
    }
  }

  /** Undefined if the agent says that it can't, as when it has deleted an old session. */
  async #load(
    agent: acp.ClientContext,
    request: acp.LoadSessionRequest,
  ): Promise<acp.LoadSessionResponse | undefined> {
    try {
      const loaded = await agent.request("session/load", request);
      this.#id = request.sessionId;
      this.#isNew = false;
      return loaded ?? {};
    } catch (error) {
      if (!(error instanceof acp.RequestError) || error.code === AUTH_REQUIRED) throw error;
      this.tell(
        `Session ${request.sessionId} could not be loaded, so its conversation starts afresh: ${wordsOf(error)}`,
      );
      return undefined;
    }
  }

  /** Runs `work`. The program is stopped if that fails, if it is silent for `seconds`, or if `signal` aborts. */
  async #watch<T>(
    seconds: number,
    signal: AbortSignal,
    work: (agent: acp.ClientContext) => Promise<T>,
  ): Promise<T> {
    const program = this.#program as Program;
    const abort = () => void this.stop(signal.reason);
    const hang = () => void this.stop(new Error(`It gave no sign of life for ${seconds} s.`));
    signal.addEventListener("abort", abort);
    this.#silence = setTimeout(hang, 1000 * seconds);
    try {
      signal.throwIfAborted();
      return await work(program.connection.agent);
    } catch (error) {
      const died = !program.running && !this.#stoppedFor;
      await this.stop();
      signal.throwIfAborted();
      const why = died
        ? `${(await program.ended).replace(/^it/, "It")}.`
        : wordsOf(this.#stoppedFor ?? error);
      const isMute = program.started && !this.#hasAnswered;
      throw new AgentFailure(isMute ? `${why} ${NOT_ACP}` : why, program.stderr.trim());
    } finally {
      clearTimeout(this.#silence);
      this.#silence = undefined;
      signal.removeEventListener("abort", abort);
    }
  }

  #hear({ sessionId, update }: acp.SessionNotification): void {
    this.#silence?.refresh();
    if (sessionId !== this.#id || !this.#transcript) return;
    this.#transcript.add(update);
    const mode = this.#mode?.reportedIn(update);
    if (mode !== undefined && mode !== this.#mode?.id)
      void this.stop(new Error(`It left the mode ${this.#mode?.id} for ${mode}.`));
  }

  /** Answers a request for permission. Never with "always", which an agent would write to its user's settings. */
  #decide({ toolCall, options }: acp.RequestPermissionRequest): acp.RequestPermissionResponse {
    this.#silence?.refresh();
    const call = this.#transcript?.call(toolCall);
    const server = call && this.#profile.serverOf(call);
    const names = [
      call?.kind ?? "other",
      call?.name ?? [],
      typeof server === "string" ? toolsOf(server) : [],
    ].flat();
    // Leaving the mode would end all asking.
    const permitted =
      call && call.kind !== "switch_mode" && (server === SERVER_NAME || names.some(this.#allows));
    if (!permitted) this.tell(`It was refused a tool that "allow" doesn't name: ${names.join(", ")}.`);
    const option = options.find(({ kind }) => kind === (permitted ? "allow_once" : "reject_once"));
    return {
      outcome: option ? { outcome: "selected", optionId: option.optionId } : { outcome: "cancelled" },
    };
  }
}

/** Agents often answer "Internal error", with the reason in its data. */
function wordsOf(error: unknown): string {
  if (!(error instanceof acp.RequestError)) return messageOf(error);
  const details = isObject(error.data) ? (error.data.details ?? error.data.message) : undefined;
  const words = typeof details === "string" ? `${error.message}: ${details}` : error.message;
  return error.code === AUTH_REQUIRED
    ? `It isn't logged in (${words}). Log in with the agent's own command, or give it a key in its environment.`
    : words;
}
