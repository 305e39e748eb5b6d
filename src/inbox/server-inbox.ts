import { z } from "zod";
import type { Channel } from "../lifecycle/channel.js";
import type { ServerChannels } from "../lifecycle/server-channels.js";
import { serverKey } from "../queue/keys.js";
import type { Table } from "../queue/table.js";
import { Gaps } from "./catch-up/gaps.js";
import { TuneOutRecords } from "./attention/tune-out-records.js";

/** What the inbox keeps for one server. Like its decisions, it follows the server to another agent. */
export class ServerInbox {
  static async restore(server: ServerChannels): Promise<ServerInbox> {
    const missed = await server.context.store.table({
      name: "missed counts",
      key: serverKey(server.link.id, "missed"),
      schema: z.int().min(0),
      loses: "how many messages each closed channel has had",
    });
    return new ServerInbox(server, missed, await Gaps.restore(server), await TuneOutRecords.restore(server));
  }

  private constructor(
    readonly server: ServerChannels,
    private readonly missed: Table<number>,
    readonly gaps: Gaps,
    readonly tuneOuts: TuneOutRecords,
  ) {}

  get id(): string {
    return this.server.link.id;
  }

  missedIn(channel: Channel): number {
    return this.missed.get(channel.id) ?? 0;
  }

  countMissed(channel: Channel): void {
    this.missed.setSoon(channel.id, this.missedIn(channel) + 1);
  }

  decided(channel: Channel): void {
    if (channel.desired === "closed") this.gaps.forget(channel);
    else if (this.missedIn(channel) > 0) this.missed.setSoon(channel.id, undefined);
  }
}
