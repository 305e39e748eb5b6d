import { EventEmitter } from "node:events";
import type { Redis } from "ioredis";
import type { Clock } from "../util/clock.js";
import { messageOf } from "../util/json.js";
import type { Trace } from "../contract/traces.js";
import { Archive, type ArchiveSpec } from "./archive.js";
import { Backlog, type BacklogTotal } from "./backlog.js";
import { Change, type ChangeResult, type HeldServer, type IfCommitFails, type KeyType } from "./change.js";
import type { Committer } from "./committer.js";
import type { Heartbeat } from "./heartbeat.js";
import { ID_ENTRY } from "./identity.js";
import { Journal } from "./journal.js";
import { agentKey, META_KEY, parseServerKey, serverKey } from "./keys.js";
import { LongValues } from "./long-values.js";
import type { Lookups } from "./lookups.js";
import type { Names } from "./names.js";
import { ownerField, type Lease } from "./ownership.js";
import { PIECES_STATE } from "./pieces.js";
import { expectType, restoreRecords, type RecordsSpec, type StateSpec } from "./restore.js";
import type { ScriptRunner } from "./redis/script-runner.js";
import { SeenSet } from "./seen-set.js";
import { Cell, Table } from "./table.js";
import type { Thresholds } from "./thresholds.js";
import type { Upkeep } from "./upkeep.js";

const PRUNE_EVERY_MS = 60_000;
/** A `serverId` in these states is the server's own data, which a rename must leave as it is. */
const SERVERS_OWN_WORDS = new Set(["catalogue", "checkpoints", "tools"]);

/** A read that the store didn't answer. Nothing was changed by it. */
export class StoreUnavailable extends Error {}

/** What an agent's store shares with all others in the process. */
export interface ProcessStore {
  readonly runner: ScriptRunner;
  readonly heartbeat: Heartbeat;
  readonly committer: Committer;
  readonly upkeep: Upkeep;
  readonly clock: Clock;
  readonly isPrivate: boolean;
  readonly needsRoom: boolean;
  readonly names: Names;
  readonly backlogTotal: BacklogTotal;
  readonly thresholds: Thresholds;
}

interface StoreEvents {
  /** `mayAct` is true again. */
  recovered: [];
  /** A deposed holder may have added to a HandOverList. */
  "handed-over": [];
  closed: [];
  /** The lease is someone else's; every write is refused from now on. */
  deposed: [reason: string];
}

/** One agent's durable state, for as long as this process holds its lease. */
export class AgentStore extends EventEmitter<StoreEvents> {
  deposed = false;
  /** The change whose transition is running now. For this folder alone. */
  running: Change | undefined;
  readonly #journal: Journal;
  readonly #longValues: LongValues;
  readonly #redis: Redis;
  /** Each with the server whose state it is, if any. */
  readonly #prunable = new Map<{ prune(): Promise<void> }, HeldServer | undefined>();
  readonly #stopPruning: () => void;
  /** The socket on which we last saw the right store's id. */
  #verified: unknown;
  /** By their ids in the config. */
  readonly #servers = new Map<string, HeldServer>();
  #closed = false;
  #changeCount = 0;
  readonly clock: Clock;

  /** `storedId`: the agent's id in its keys. */
  constructor(
    private readonly process: ProcessStore,
    private readonly storedId: string,
    private readonly lease: Lease,
    private readonly trace: Trace,
  ) {
    super();
    this.setMaxListeners(0);
    this.clock = process.clock;
    this.#redis = process.runner.redis;
    this.#verified = this.#redis.stream;
    this.#journal = new Journal(lease, process.committer, new Backlog(process.backlogTotal), trace, {
      recovered: () => this.tellIfRecovered(),
      deposed: (reason) => this.#depose(reason),
    });
    const owners = { agentKeyPrefix: this.key(""), servers: this.#servers };
    this.#longValues = new LongValues(this, lease.token, owners);
    lease.onLost = () => this.#depose("the lease was ended, or another process holds it");
    this.#stopPruning = this.keepUp(PRUNE_EVERY_MS, async () => {
      // A failed prune only leaves records for the next one.
      for (const state of this.#prunable.keys()) await state.prune().catch(() => {});
      await this.#longValues.prune().catch(() => {});
    });
  }

  /** Whether a frame with an effect may leave: the lease is live, and no write has failed or is in doubt. */
  get mayAct(): boolean {
    return this.#journal.failure === undefined && this.process.heartbeat.sound;
  }

  /** The lease has run out and another replica may have taken it, so memory is no ground for an answer. */
  get mayBeOutdated(): boolean {
    return !this.process.isPrivate && this.clock.monotonicMs() >= this.process.heartbeat.deadlineMs;
  }

  /** Redis is close to `maxmemory`, so what is only kept for convenience should go. */
  get needsRoom(): boolean {
    return this.process.needsRoom;
  }

  /** Runs a chore that must not reject every `ms`, or less often while this agent is one of many that are idle. Returns the way to stop. */
  keepUp(ms: number, chore: () => Promise<void>): () => void {
    let changesSeen = 0;
    return this.process.upkeep.add(ms, {
      isPressing: () => changesSeen !== this.#changeCount || this.needsRoom,
      run: () => {
        changesSeen = this.#changeCount;
        return chore();
      },
    });
  }

  /** For producers to wait on while too many changes are uncommitted. Undefined while there is room. */
  whenRoom(): Promise<void> | undefined {
    return this.#journal.backlog.whenRoom();
  }

  get thresholds(): Thresholds {
    return this.process.thresholds;
  }

  get names(): Names {
    return this.process.names;
  }

  /** The id that stays through renames, for use in digests and in entries' names. */
  storedServerId(serverId: string): string {
    return this.names.stored("server", serverId);
  }

  /** The id now of a server that was stored under any id. A field named `serverId` is translated already. */
  currentServerId(serverId: string): string {
    return this.names.currentServerId(serverId);
  }

  /** The members that uncommitted changes add to a sorted set. */
  pendingMembers(key: string): Set<string> {
    const commands = this.#journal.uncommitted.flatMap((change) => change.commands);
    const adds = commands.filter((command) => command.key === key && command.name === "ZADD");
    return new Set(adds.flatMap(({ args }) => args.filter((_, index) => index % 2 === 1)));
  }

  /** The key of one of this agent's states. */
  key(state: string): string {
    return agentKey(this.storedId, state);
  }

  /**
   * The one way to change state. `transition` runs once, at once, and must not wait. All that it reads from
   * tables, cells, archives and seen-sets is the pending state, with every earlier change in it. Everywhere
   * else, the same reads give the committed state. Answers and frames leave only after the commit.
   *
   *     const { status, value } = await store.change("refuse", (change) => {
   *       const draft = drafts.get(id);
   *       if (!draft) return "unknown";
   *       drafts.delete(change, id);
   *       change.afterCommit(() => trace({ type: "draft:dismissed", id }));
   *       return "dismissed";
   *     });
   *
   * - `refuse` is for what a caller asks. It is answered within seconds, and a refusal undoes its writes, so
   *   the transition must alter nothing except through its change.
   * - `retry` is for what has already happened. It is held through an outage, and committed once and in order.
   * - A `refuse` change can't be undone once a `retry` change has read or replaced one of its records. If its
   *   commit then fails, it is `unconfirmed` and retried too.
   * - A transition that throws changes nothing, and `change` throws. It can't start another change.
   * - An empty change is a barrier: once it is stored, all earlier changes are over.
   */
  change<T = void>(
    ifCommitFails: IfCommitFails,
    transition?: (change: Change) => T,
  ): Promise<ChangeResult<T>> {
    if (this.running) throw new Error("A transition started another change.");
    const change = (this.running = new Change(ifCommitFails));
    let value: T;
    try {
      value = transition?.(change) as T;
      for (const write of change.writes) write.seal();
    } catch (error) {
      change.end(false);
      throw error;
    } finally {
      this.running = undefined;
    }
    if (change.canWait && change.isEmpty) return Promise.resolve({ status: "stored", value });
    this.#changeCount++;
    const blocked = change.dropReleasedServers();
    this.#longValues.cutUp(change);
    return this.#journal.write(change, value, blocked);
  }

  /**
   * A `retry` change that nobody waits for. Gives what its transition returned, so with a transition that
   * writes nothing, this reads the pending state.
   */
  changeSoon<T>(transition: (change: Change) => T): T {
    let value!: T;
    void this.change("retry", (change) => {
      change.canWait = true;
      value = transition(change);
    });
    return value;
  }

  /** A transition can't wait for Redis, so `work` first loads what it will read from archives and seen-sets. */
  async withLookups<T>(work: (lookups: Lookups) => Promise<T>): Promise<T> {
    using lookups = new DisposableStack();
    return await work(lookups);
  }

  cell<T>(restored: T): Cell<T> {
    return new Cell(this, restored);
  }

  /** A table that isn't stored, for what follows from stored state, such as an index. */
  memoryTable<T>(restored: Iterable<[string, T]> = []): Table<T> {
    return new Table(this, new Map(restored));
  }

  /** Throws StoreUnavailable rather than wait for Redis, or read another store as ours. */
  async read<T>(read: (redis: Redis) => Promise<T>): Promise<T> {
    try {
      const { stream } = this.#redis;
      if (stream !== this.#verified || !this.mayAct) {
        if ((await this.#redis.hget(META_KEY, ID_ENTRY)) !== this.process.runner.storeId)
          throw new Error("wrong store");
        this.#verified = stream;
      }
      return await read(this.#redis);
    } catch (error) {
      throw new StoreUnavailable(messageOf(error));
    }
  }

  /** Appends to a list without the fence, for a deposed holder. True once it is stored. */
  async handOver(listKey: string, items: string[]): Promise<boolean> {
    const result = await this.process.runner.run("handOver", [listKey], items);
    return result.kind === "ran";
  }

  // Each of these restores a state, or throws UnreadableState. None writes.

  async table<T>(spec: RecordsSpec<T>): Promise<Table<T>> {
    const stored = this.#asStored(spec);
    return new Table(this, await restoreRecords(this.#redis, stored), stored.key, this.#serverOf(spec));
  }

  async archive<T, Shelf extends string>(spec: ArchiveSpec<T, Shelf>): Promise<Archive<T, Shelf>> {
    const archive = await Archive.restore(this, this.#redis, this.#asStored(spec), this.#serverOf(spec));
    this.#prunable.set(archive, this.#serverOf(spec));
    return archive;
  }

  async seenSet(spec: StateSpec & { keepMs: number }): Promise<SeenSet> {
    await this.expectType(spec, "zset");
    const set = new SeenSet(this, this.#asStored(spec).key, spec.keepMs, this.#serverOf(spec));
    this.#prunable.set(set, this.#serverOf(spec));
    return set;
  }

  /** Gives whether the state exists. */
  expectType(spec: StateSpec, type: KeyType): Promise<boolean> {
    return expectType(this.#redis, this.#asStored(spec), type);
  }

  /** Checks where the agent's long values lie, or those of one of its servers. */
  async expectPieces(serverId?: string): Promise<void> {
    const key = serverId === undefined ? this.key(PIECES_STATE) : serverKey(serverId, PIECES_STATE);
    await this.expectType({ name: "pieces of long values", key, loses: "each record that is long" }, "hash");
  }

  holdsServer(serverId: string): boolean {
    return this.#servers.get(serverId)?.state === "held";
  }

  /** Whether `takeServers` is likely to get it. */
  mayTakeServer(serverId: string): boolean {
    return this.process.heartbeat.isTakeable(this.#fieldOf(serverId));
  }

  /** Takes those that no other agent holds, if the store answers. Call it before reading their state. */
  async takeServers(serverIds: string[]): Promise<void> {
    const wanted = serverIds.filter((id) => !this.holdsServer(id));
    if (wanted.length === 0) return;
    const fields = wanted.map((id) => this.#fieldOf(id));
    this.keepServers(wanted, await this.process.heartbeat.take(this.lease.field, fields));
  }

  /** For this folder alone. */
  keepServers(serverIds: string[], leases: (Lease | undefined)[] = []): void {
    serverIds.forEach((id, index) => {
      const lease = leases[index];
      if (!lease) return;
      lease.onLost = this.lease.onLost;
      this.#servers.set(id, { lease, keyPrefix: serverKey(this.storedServerId(id), ""), state: "held" });
      if (this.#closed) this.process.heartbeat.ownership.giveUp(lease);
    });
  }

  /**
   * After `lastWrites`, a `refuse` change that writes this server's state is refused, and a `retry` change is committed
   * without those writes. Any agent, this one too, can take it anew only once all earlier changes are over.
   */
  async releaseServer(serverId: string, lastWrites?: Promise<void>): Promise<void> {
    const server = this.#servers.get(serverId);
    if (server?.state !== "held") return;
    server.state = "leaving";
    if (lastWrites) await lastWrites;
    server.state = "released";
    for (const [state, owner] of this.#prunable) if (owner === server) this.#prunable.delete(state);
    await this.change("retry");
    this.#servers.delete(serverId);
    this.process.heartbeat.ownership.giveUp(server.lease);
    await this.process.heartbeat.beat();
  }

  /** Commits what is waiting, and frees the agent and its servers for the next holder. Waits for the store: bound it. */
  async release(): Promise<void> {
    const { status } = await this.change("retry");
    this.close();
    // Otherwise the store is away, and a heartbeat for each of many agents would only hold up the exit.
    if (status === "stored" && (await this.process.heartbeat.beat())) this.trace({ type: "lease:released" });
  }

  /** Drops what isn't committed. The leases are freed as soon as the store answers. */
  close(): void {
    if (this.#closed) return;
    this.#closed = true;
    this.#journal.end();
    this.#stopPruning();
    this.#longValues.stop();
    const { ownership } = this.process.heartbeat;
    ownership.giveUp(this.lease);
    for (const { lease } of this.#servers.values()) ownership.giveUp(lease);
    this.emit("closed");
  }

  /** For this folder alone. */
  tellIfRecovered(): void {
    if (this.mayAct) this.emit("recovered");
  }

  #depose(reason: string): void {
    if (this.deposed) return;
    this.deposed = true;
    this.#journal.end();
    this.trace({ type: "lease:lost", reason });
    this.emit("deposed", reason);
  }

  #fieldOf(serverId: string): string {
    return ownerField("server", this.storedServerId(serverId));
  }

  #serverOf({ key }: StateSpec): HeldServer | undefined {
    const owner = parseServerKey(key);
    if (!owner) return undefined;
    if (!this.holdsServer(owner.id))
      throw new Error(`The server ${owner.id} was restored before it was taken.`);
    return this.#servers.get(owner.id);
  }

  #asStored<Spec extends StateSpec>(spec: Spec): Spec {
    const translate = SERVERS_OWN_WORDS.has(parseServerKey(spec.key)?.state ?? "")
      ? undefined
      : this.names.withCurrentIds;
    return { ...spec, key: this.names.storedKey(spec.key), translate };
  }
}
