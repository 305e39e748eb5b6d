import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { sleep, within } from "../../util/clock.js";
import { globMatcher } from "../../util/globs.js";
import type { Trouble } from "../../contract/troubles.js";
import { named } from "../../contract/wording/phrases.js";
import type { AgentContext } from "../../queue/agent-context.js";
import { serverKey } from "../../queue/keys.js";
import type { Table } from "../../queue/table.js";
import { capabilitiesMatching } from "../../reach/capabilities.js";
import type { Connection, Link } from "../../reach/link.js";
import { featureSetFilter } from "../../reach/policy.js";
import { restrictedBy } from "../../reach/settings.js";
import { classifier, hasUnknownClass, serverTool, type Classing, type ServerTool } from "./definition.js";
import { fetchList } from "./fetch-list.js";
import { prefixOf, publicName } from "./names.js";
import { OfferedTool } from "./offered.js";

const LIST = "list";
const INSTRUCTIONS = "instructions";
const FIRST_LIST_WAIT_MS = 5000;
const REFRESH_WAIT_MS = 1000;
/** Keeps a server that announces a change with every listing from spinning us. */
const REFRESH_GAP_MS = 200;
const FIRST_RETRY_MS = 500;
const LONGEST_RETRY_MS = 30_000;

export type ListedTool = ServerTool["definition"];

export interface Entry extends ServerTool, Classing {
  /** By the operator's globs, and with its feature set on. */
  allowed: boolean;
  offered: OfferedTool;
}

/** One server's tools as it last listed them, kept through reconnects and restarts. */
export class ToolCatalogue {
  readonly prefix: string;
  #entries = new Map<string, Entry>();
  /** The connection that the stored list came from. */
  #listedOn?: Connection;
  /** As the latest connection had them. */
  #featureSets?: Connection["featureSets"];
  /** The setting that keeps its tools from the agent until `tools.allow` names some. */
  #withheldFor?: string;
  /** The definitions behind `list()`. */
  #offered: ListedTool[] = [];
  #stale = false;
  #refreshing = false;
  #refreshed?: Promise<void>;
  #firstList?: Promise<void>;
  #endFirstWait = () => {};
  #failures = 0;
  #cancelRetry = () => {};

  static async restore(context: AgentContext, link: Link, changed: () => void): Promise<ToolCatalogue> {
    const table = await context.store.table({
      name: "tool list",
      key: serverKey(link.id, "tools"),
      schema: z.union([z.array(serverTool), z.string()]),
      loses: "the server's tools until it next lists them",
    });
    return new ToolCatalogue(context, link, table, changed);
  }

  private constructor(
    private readonly context: AgentContext,
    private readonly link: Link,
    private readonly table: Table<ServerTool[] | string>,
    /** Called when `list()` would give something else. */
    private readonly changed: () => void,
  ) {
    this.prefix = prefixOf(link.id);
    this.#index();
    if (!this.#stored) {
      const listed = new Promise<void>((resolve) => (this.#endFirstWait = resolve));
      this.#firstList = within(context.clock, FIRST_LIST_WAIT_MS, listed);
    }
    link.on("up", (connection) => this.#regrant(connection));
    // Some servers list nothing before their policy, and others list by feature set.
    link.on("grant", (connection) => this.#regrant(connection));
    link.on("drop", () => this.#noteOffered());
    link.on("settings", () => this.#index());
    link.on("reach", ({ reach }) => (reach === "down" || reach === "gone") && this.stop());
    link.handle("notifications/tools/list_changed", { handle: () => this.#refresh() });
    // A stateless server announced nothing while it had no subscription.
    link.handle("notifications/subscriptions/acknowledged", { handle: () => this.#refresh() });
  }

  /** Whether the present connection has listed its tools. */
  get current(): boolean {
    return this.#listedOn !== undefined && this.#listedOn === this.link.connection;
  }

  get offersAny(): boolean {
    return this.#offered.length > 0;
  }

  /** Undefined unless some of its tools are offered, since that is what they are about. */
  get instructions(): string | undefined {
    const stored = this.table.get(INSTRUCTIONS);
    return typeof stored === "string" && this.offersAny ? stored : undefined;
  }

  get(name: string): Entry | undefined {
    return this.#entries.get(name);
  }

  /** Waits briefly for a list that is on its way. A server that hangs uses up that wait only once. */
  async settled(): Promise<void> {
    await Promise.all([this.#firstList, this.#refreshed]);
  }

  list(): ListedTool[] {
    if (!this.#granted()) return [];
    return [...this.#entries]
      .filter(([, { allowed }]) => allowed)
      .map(([name, { definition, offered }]) => ({ ...definition, name, inputSchema: offered.inputSchema }));
  }

  /** Unclassed tools are left out. */
  classes(): ({ tool: string } & Classing)[] {
    return [...this.#entries].flatMap(([tool, { classes, source }]) =>
      classes.length > 0 ? [{ tool, classes, source }] : [],
    );
  }

  troubles(): Trouble[] {
    if (!this.#withheldFor) return [];
    const serverId = this.link.id;
    return [
      {
        code: "tools-withheld",
        level: "warn",
        text: `The tools of server ${named(serverId)} aren't offered, because they could get round its ${this.#withheldFor}.`,
        fix: 'Name the safe ones in its "tools": {"allow": […]}. An empty list offers none, without this warning.',
        serverId,
      },
    ];
  }

  /** Ends the waits and retries of the connection that was. */
  stop(): void {
    this.#cancelRetry();
    this.#endFirstWait();
  }

  get #stored(): ServerTool[] | undefined {
    const stored = this.table.get(LIST);
    return Array.isArray(stored) ? stored : undefined;
  }

  /** Between connections the grant is empty in passing, so the operator's settings speak for it. */
  #granted(): boolean {
    const { connection, settings } = this.link;
    if (connection) return connection.grant.has("tools");
    return !settings.grant || capabilitiesMatching(settings.grant).includes("tools");
  }

  #index(): void {
    const { settings } = this.link;
    const narrowing = settings.tools.named ? undefined : restrictedBy(settings);
    const [allows, denies] = [
      globMatcher(narrowing ? [] : settings.tools.allow),
      globMatcher(settings.tools.deny),
    ];
    const classify = classifier(settings.tools);
    // The settings are known before the first connection is.
    const isWanted = featureSetFilter(settings.featureSets);
    const isOff = (set: string) => !isWanted(set) || this.#featureSets?.get(set)?.on === false;
    this.#entries = new Map(
      this.#stored?.map((tool) => {
        const { name } = tool.definition;
        const shown = publicName(this.prefix, name);
        // A restriction written with the name that the agent sees, with or without a leading `_`, must not pass in silence.
        const names = [name, shown, publicName(this.prefix.replace(/^_/, ""), name)];
        const off = tool.featureSet !== undefined && isOff(tool.featureSet);
        const allowed = allows(name) && !names.some((one) => denies(one)) && !off;
        return [
          shown,
          { ...tool, ...classify(tool, names), allowed, offered: new OfferedTool(tool.definition) },
        ];
      }),
    );
    this.#noteWithheld(this.#entries.size > 0 ? narrowing : undefined);
    this.#noteOffered();
  }

  #noteOffered(): void {
    const before = this.#offered;
    const entries = this.#granted() ? [...this.#entries.values()] : [];
    this.#offered = entries.filter(({ allowed }) => allowed).map(({ definition }) => definition);
    if (!isDeepStrictEqual(this.#offered, before)) this.changed();
  }

  #noteWithheld(setting: string | undefined): void {
    if (setting && setting !== this.#withheldFor) {
      this.context.trace({
        type: "tools:withheld",
        serverId: this.link.id,
        tools: this.#entries.size,
        setting,
      });
    }
    this.#withheldFor = setting;
  }

  #regrant(connection: Connection): void {
    this.#featureSets = connection.featureSets;
    this.#index();
    this.#refresh();
  }

  #refresh(): void {
    this.#stale = true;
    this.#cancelRetry();
    if (this.#refreshing) return;
    this.#refreshing = true;
    this.#refreshed = within(this.context.clock, REFRESH_WAIT_MS, this.#fetchWhileStale());
  }

  async #fetchWhileStale(): Promise<void> {
    while (this.#stale && this.link.connection) {
      this.#stale = false;
      await this.#fetch(this.link.connection);
      this.#endFirstWait();
      if (this.#stale) await sleep(this.context.clock, REFRESH_GAP_MS);
    }
    this.#refreshing = false;
  }

  async #fetch(connection: Connection): Promise<void> {
    if (!connection.advertised.has("tools")) await this.#keep([], connection);
    if (!connection.grant.has("tools")) return;
    const listing = await fetchList(connection, this.context.clock);
    if (connection !== this.link.connection) return;
    const { clock, trace } = this.context;
    const serverId = this.link.id;
    if (listing.kind === "failed") {
      if (this.#failures === 0) trace({ type: "tools:list-failed", serverId, reason: listing.reason });
      const delayMs = Math.min(FIRST_RETRY_MS * 2 ** this.#failures++, LONGEST_RETRY_MS);
      if (!this.#stale) this.#cancelRetry = clock.after(delayMs, () => this.#refresh());
      return;
    }
    const { tools, leftOut, cut } = listing;
    if (await this.#keep(tools, connection)) {
      trace({ type: "tools:listed", serverId, tools: tools.length, leftOut });
      const misclassed = tools.filter(hasUnknownClass).length;
      if (misclassed > 0) trace({ type: "tools:class-unknown", serverId, tools: misclassed });
    }
    if (cut) trace({ type: "tools:list-cut", serverId, tools: tools.length });
  }

  /** True when the list changed. */
  async #keep(tools: ServerTool[], connection: Connection): Promise<boolean> {
    const changed = !isDeepStrictEqual(tools, this.#stored);
    const instructions = connection.instructions || undefined;
    if (changed || instructions !== this.table.get(INSTRUCTIONS)) {
      await this.context.store.change("retry", (change) => {
        this.table.set(change, LIST, tools);
        if (instructions) this.table.set(change, INSTRUCTIONS, instructions);
        else this.table.delete(change, INSTRUCTIONS);
        change.afterCommit(() => this.#index());
      });
    }
    this.#listedOn = connection;
    this.#failures = 0;
    return changed;
  }
}
