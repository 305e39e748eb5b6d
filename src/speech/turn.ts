import { repeat } from "../contract/clock.js";
import type { AgentContext } from "../queue/agent-context.js";
import type { Table } from "../queue/table.js";
import { hindrance } from "../reach/hindrance.js";
import type { Link } from "../reach/link.js";
import type { Chunk, Preview } from "./preview.js";
import {
  chunkFrame,
  completeFrames,
  lifecycleFrame,
  typingFrame,
  type Frame,
  type TurnRecord,
} from "./turn-frames.js";

const TYPING_EVERY_MS = 7000;

export interface TurnPorts {
  context: AgentContext;
  links: ReadonlyMap<string, Link>;
  turns: Table<TurnRecord>;
  chunks: Table<Chunk>;
}

const chunkId = ({ turnId, index }: Chunk) => `${turnId}/${index}`;

/** What servers are told of one turn. Each frame that calls for a closing one is recorded before it leaves. */
export class Turn {
  heardAtMs: number;
  #stopTyping?: () => void;

  constructor(
    private readonly ports: TurnPorts,
    readonly id: string,
    public record: TurnRecord,
    /** Those whose channel has yet to get its `complete`. */
    private chunks: Chunk[] = [],
    readonly preview?: Preview,
  ) {
    this.heardAtMs = ports.context.clock.nowMs();
  }

  begin(withTyping: boolean): void {
    const { told, locus } = this.record;
    for (const serverId of told) this.#sendLifecycle(serverId);
    if (!locus || !withTyping) return;
    const type = () => this.#send(locus.serverId, typingFrame(locus.channelId, "start"));
    type();
    this.#stopTyping = repeat(this.ports.context.clock, TYPING_EVERY_MS, type);
  }

  stopTyping(): void {
    const { locus } = this.record;
    if (!locus || !this.#stopTyping) return;
    this.#stopTyping();
    this.#stopTyping = undefined;
    this.#send(locus.serverId, typingFrame(locus.channelId, "stop"));
  }

  async stream(chunks: Chunk[]): Promise<void> {
    if (chunks.length === 0) return;
    const { context, chunks: table } = this.ports;
    const { status } = await context.store.attempt((batch) => {
      for (const chunk of chunks) table.set(batch, chunkId(chunk), chunk);
    });
    if (status !== "stored" || this.record.end) {
      this.preview?.abandon();
      return this.#forget(chunks);
    }
    for (const chunk of chunks) {
      this.chunks.push(chunk);
      this.#send(chunk.serverId, chunkFrame(this.#ids, chunk));
    }
  }

  end(end: NonNullable<TurnRecord["end"]>): void {
    this.stopTyping();
    this.record = { ...this.record, end };
    this.ports.turns.setSoon(this.id, this.record);
  }

  /** Gives each server that can hear it the turn's last frames. True once none is owed any. */
  close(giveUp: boolean): boolean {
    const { context, links, turns } = this.ports;
    const owed = new Set([...this.record.told, ...this.chunks.map(({ serverId }) => serverId)]);
    for (const serverId of owed) {
      const link = links.get(serverId);
      const canHear = link?.connection && !context.mode.quiesced && context.store.mayAct;
      if (link && !canHear && !giveUp) continue;
      const own = this.chunks.filter((chunk) => chunk.serverId === serverId);
      for (const frame of completeFrames(this.#ids, own)) this.#send(serverId, frame);
      if (this.record.told.includes(serverId)) this.#sendLifecycle(serverId);
      this.#forget(own);
      this.chunks = this.chunks.filter((chunk) => chunk.serverId !== serverId);
      this.record = { ...this.record, told: this.record.told.filter((id) => id !== serverId) };
      turns.setSoon(this.id, this.record);
      owed.delete(serverId);
    }
    if (owed.size === 0) turns.setSoon(this.id, undefined);
    return owed.size === 0;
  }

  get #ids() {
    return { inferenceId: this.id, conversationId: this.ports.context.agentId };
  }

  #forget(chunks: Chunk[]): void {
    for (const chunk of chunks) this.ports.chunks.setSoon(chunkId(chunk), undefined);
  }

  #sendLifecycle(serverId: string): void {
    const withModel = this.ports.links.get(serverId)?.connection?.grant.has("modelInfo") ?? false;
    this.#send(serverId, lifecycleFrame(this.#ids, this.record, withModel));
  }

  #send(serverId: string, [capability, method, params]: Frame): void {
    const link = this.ports.links.get(serverId);
    if (link && !hindrance(this.ports.context, link, capability)) link.connection?.notify(method, params);
  }
}
