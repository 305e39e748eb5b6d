import { EventEmitter } from "node:events";
import { z } from "zod";
import type { AgentStore } from "./agent-store.js";
import type { AttemptResult } from "./journal.js";
import type { Table } from "./table.js";

const modeRecord = z.object({ quiesced: z.boolean(), restoredAtMs: z.number().optional() });
export type ModeRecord = z.infer<typeof modeRecord>;

export const MODE_STATE = "mode";
export const MODE_ENTRY = "host";

/** Whether an agent is serving or quiesced. While quiesced, things are recorded and nothing is done. */
export class HostMode extends EventEmitter<{ quiesced: []; resumed: [] }> {
  static async restore(store: AgentStore): Promise<HostMode> {
    const table = await store.table({
      name: "host mode",
      key: store.key(MODE_STATE),
      schema: modeRecord,
      loses: "a quiesce, so held work would go out",
    });
    return new HostMode(store, table);
  }

  private constructor(
    private readonly store: AgentStore,
    private readonly table: Table<ModeRecord>,
  ) {
    super();
    this.setMaxListeners(0);
  }

  get quiesced(): boolean {
    return this.table.get(MODE_ENTRY)?.quiesced ?? false;
  }

  /** When the store was last restored from a backup. What was waiting before then may have gone out. */
  get restoredAtMs(): number | undefined {
    return this.table.get(MODE_ENTRY)?.restoredAtMs;
  }

  set(quiesced: boolean): Promise<AttemptResult> {
    return this.store.attempt((batch) => {
      this.table.set(batch, MODE_ENTRY, { quiesced, restoredAtMs: this.restoredAtMs });
      batch.whenOver((landed) => landed && this.emit(quiesced ? "quiesced" : "resumed"));
    });
  }
}
