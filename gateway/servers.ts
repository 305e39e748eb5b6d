import { z } from "zod";
import { isoTime } from "../util/clock.js";
import type { ReachChange, serverProtocolView } from "../contract/operator-views.js";
import type { serverView } from "../contract/shapes.js";
import type { AgentContext } from "../queue/agent-context.js";
import type { ChangeResult } from "../queue/change.js";
import { serverKey } from "../queue/keys.js";
import type { Table } from "../queue/table.js";
import { ManagedLink } from "../reach/managed-link.js";
import type { Link, LinkPorts, LinkStatus } from "../reach/link.js";
import type { ServerSettings } from "../reach/settings.js";
import type { Relay } from "../relay/relay.js";

const DISCONNECTED = "disconnected";
const REACH_CHANGES_KEPT = 100;

export const SERVER_ORDERS = ["connect", "disconnect", "restart"] as const;
export type ServerOrder = (typeof SERVER_ORDERS)[number];

/** A part of the agent that talks to its servers, such as its inbox. */
interface LinkUser {
  attach(link: Link): void | Promise<void>;
  detach(serverId: string): void;
}

export function viewOf({ id, status, connection }: Link): z.infer<typeof serverView> {
  const { reach, sinceMs, nextAttemptAtMs } = status;
  const nextAttemptAt = nextAttemptAtMs === undefined ? undefined : isoTime(nextAttemptAtMs);
  return { id, reach, since: isoTime(sinceMs), grant: [...(connection?.grant ?? [])], nextAttemptAt };
}

export function protocolViewOf(link: ManagedLink, relay: Relay): z.infer<typeof serverProtocolView> {
  const { address, featureSets, manifestChange } = link;
  const [observes, toolClasses] = [relay.observers.rulesOf(link), relay.toolClassesOf(link.id)];
  return { ...address, featureSets, manifestChange, observes, toolClasses };
}

/** One agent's links, each joined to the parts that use it, and under the operator's stored orders. */
export class Servers {
  readonly #servers = new Map<
    string,
    { link: ManagedLink; orders: Table<boolean>; history: ReachChange[] }
  >();
  #stopped = false;

  constructor(
    private readonly context: AgentContext,
    private readonly users: LinkUser[],
    private readonly network: Pick<LinkPorts, "openTransport"> = {},
  ) {
    context.troubles.watch(() => this.links.flatMap((link) => link.troubles()));
  }

  get links(): ManagedLink[] {
    return [...this.#servers.values()].map(({ link }) => link);
  }

  get(serverId: string): ManagedLink | undefined {
    return this.#servers.get(serverId)?.link;
  }

  /** Its latest changes of reach in this process, oldest first. */
  historyOf(serverId: string): ReachChange[] {
    return this.#servers.get(serverId)?.history ?? [];
  }

  /** Restores the server's state. Nothing connects before `start`. */
  async add(settings: ServerSettings): Promise<void> {
    const { store, clock, random, trace } = this.context;
    const orders = await store.table({
      name: "operator's disconnect",
      key: serverKey(settings.id, "orders"),
      schema: z.boolean(),
      loses: "a disconnect, so the server would connect",
    });
    const link = new ManagedLink(settings, {
      clock,
      random,
      trace,
      mayAct: () => store.mayAct,
      whenRoom: () => store.whenRoom(),
      openTransport: this.network.openTransport,
    });
    for (const user of this.users) await user.attach(link);
    const history: ReachChange[] = [];
    const note = ({ reach, sinceMs }: LinkStatus) => {
      if (history.push({ reach, at: isoTime(sinceMs) }) > REACH_CHANGES_KEPT) history.shift();
    };
    note(link.status);
    link.on("reach", note);
    this.#servers.set(link.id, { link, orders, history });
  }

  start(serverId: string): void {
    const server = this.#stopped ? undefined : this.#servers.get(serverId);
    if (server?.orders.get(DISCONNECTED)) void server.link.disconnect();
    else server?.link.connect();
  }

  /** Recorded first, so that it lasts through restarts. Undefined for a server that isn't here. */
  order(serverId: string, order: ServerOrder): Promise<ChangeResult> | undefined {
    const server = this.#servers.get(serverId);
    if (!server) return undefined;
    return this.context.store.change("refuse", (change) => {
      server.orders.set(change, DISCONNECTED, order === "disconnect");
      change.afterCommit(() => {
        if (!this.#stopped && this.#servers.get(serverId) === server) void server.link[order]();
      });
    });
  }

  async remove(serverId: string): Promise<void> {
    const link = this.get(serverId);
    this.#servers.delete(serverId);
    await link?.disconnect();
    for (const user of this.users.toReversed()) user.detach(serverId);
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    await Promise.all(this.links.map((link) => link.handOver()));
  }
}
