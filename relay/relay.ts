import type { JsonObject } from "../util/json.js";
import type { Finding } from "../contract/wording.js";
import { NOTICES } from "../contract/wording/notices.js";
import type { AgentContext } from "../queue/agent-context.js";
import type { Link } from "../reach/link.js";
import type { Spill } from "./content.js";
import { runHook, type Injection, type HookedTurn } from "./hooks.js";
import { InferenceRequests, type InboxPort } from "./inference.js";
import { LastModel } from "./model.js";
import { Observers, uselessInputsGrant } from "./observe/observers.js";
import { Checkpoints } from "./state/checkpoints.js";
import { ServerState } from "./state/server-state.js";
import { ToolCaller, type Caller } from "./tools/caller.js";
import { ToolCatalogue, type ListedTool } from "./tools/catalogue.js";
import { prefixIn, prefixOf } from "./tools/names.js";

export interface RelayPorts {
  inbox: InboxPort;
  spill: Spill;
}

interface Server {
  link: Link;
  catalogue: ToolCatalogue;
  caller: ToolCaller;
  state: ServerState;
}

/** The rest of a host, for one agent: servers' own tools, hooks, inference requests and checkpoints. */
export class Relay {
  readonly inference: InferenceRequests;
  readonly observers: Observers;
  /** By the prefix of their tools' names. */
  readonly #servers = new Map<string, Server>();
  readonly #toolListeners = new Set<() => void>();

  /** Writes nothing. */
  static async restore(context: AgentContext, ports: RelayPorts): Promise<Relay> {
    return new Relay(context, ports, await LastModel.restore(context.store));
  }

  private constructor(
    private readonly context: AgentContext,
    private readonly ports: RelayPorts,
    private readonly model: LastModel,
  ) {
    this.inference = new InferenceRequests(context, ports.inbox);
    this.observers = new Observers(context);
    context.troubles.watch(() =>
      [...this.#servers.values()].flatMap(({ link, catalogue }) => [
        ...catalogue.troubles(),
        ...uselessInputsGrant(link),
      ]),
    );
  }

  /** Restores the server's state. Writes nothing. */
  async attach(link: Link): Promise<void> {
    const { context } = this;
    const state = new ServerState(context, link, await Checkpoints.restore(context, link.id));
    const catalogue = await ToolCatalogue.restore(context, link, () => {
      if (this.#servers.get(prefixOf(link.id))?.link === link) this.toolsChanged();
    });
    const caller = new ToolCaller(context, link, catalogue, state, this.ports.spill);
    this.inference.attach(link);
    this.model.attach(link);
    this.observers.attach(link);
    link.on("manifest", (impacts) => {
      // What only waits for the operator's decision is no news to the agent.
      if (!impacts.some(({ disposition }) => disposition === "applied") || this.ports.inbox.isFull()) return;
      const notice = NOTICES.manifestChanged(link.id, impacts);
      void context.store.change("retry", (change) => void this.ports.inbox.append(change, notice));
    });
    this.#servers.set(catalogue.prefix, { link, catalogue, caller, state });
    if (catalogue.offersAny) this.toolsChanged();
  }

  detach(serverId: string): void {
    const prefix = prefixOf(serverId);
    const catalogue = this.#servers.get(prefix)?.catalogue;
    catalogue?.stop();
    this.#servers.delete(prefix);
    if (catalogue?.offersAny) this.toolsChanged();
  }

  stop(): void {
    for (const { catalogue } of this.#servers.values()) catalogue.stop();
  }

  /** As MCP lists them, under their `<server>__<tool>` names. */
  async listTools(): Promise<ListedTool[]> {
    await Promise.all([...this.#servers.values()].map(({ catalogue }) => catalogue.settled()));
    return [...this.#servers.values()].flatMap(({ catalogue }) => catalogue.list());
  }

  /** Calls `listener` when `listTools` would give something else. Gives the function that ends this. */
  onToolsChanged(listener: () => void): () => void {
    this.#toolListeners.add(listener);
    return () => void this.#toolListeners.delete(listener);
  }

  /** What each server whose tools are offered says about using them. These are its words, not ours. */
  instructions(): { serverId: string; text: string }[] {
    return [...this.#servers.values()].flatMap(({ link, catalogue: { instructions } }) =>
      instructions ? [{ serverId: link.id, text: instructions }] : [],
    );
  }

  /**
   * Undefined when the name can be no server's tool. When the server gave a result, the outcome has
   * it in `data.result`.
   */
  callTool(name: string, args: JsonObject, caller: Caller): Promise<Finding | undefined> {
    const server = this.#servers.get(prefixIn(name) ?? "");
    return server ? server.caller.call(name, args, caller) : Promise.resolve(undefined);
  }

  /** By the name that the agent sees. Undefined when no server has listed that tool. */
  toolNamed(name: string) {
    const server = this.#servers.get(prefixIn(name) ?? "");
    const tool = server?.catalogue.get(name);
    if (!server || !tool) return undefined;
    const provider = { serverId: server.link.id, serverTool: tool.definition.name };
    return { classes: tool.classes, provider, offered: tool.offered };
  }

  toolClassesOf(serverId: string): ReturnType<ToolCatalogue["classes"]> {
    return this.#servers.get(prefixOf(serverId))?.catalogue.classes() ?? [];
  }

  /** Runs the context hooks side by side. Injections come in the order of the servers. */
  async gatherContext(turn: HookedTurn): Promise<Injection[]> {
    if (turn.model) this.model.note(turn.model);
    const hooks = [...this.#servers.values()].map(({ link }) =>
      runHook(this.context, link, turn, this.ports.spill),
    );
    return (await Promise.all(hooks)).flat();
  }

  stateOf(serverId: string): ServerState | undefined {
    return this.#servers.get(prefixOf(serverId))?.state;
  }

  toolsChanged(): void {
    for (const listener of this.#toolListeners) listener();
  }
}
