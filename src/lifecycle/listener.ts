import type { Channel } from "./channel.js";
import type { ServerChannels } from "./server-channels.js";

export interface History {
  /** As the server sent them, oldest first: unchecked. */
  messages: unknown[];
  truncated: boolean;
}

/** The port through which the inbox fills gaps. */
export interface CatchUp {
  /** How many messages to ask for with the open that is about to leave; 0 for none. */
  historyWanted(channel: Channel): number;
  /** The channel has just been confirmed open. `history` is undefined if none was wanted or given. */
  opened(channel: Channel, history: History | "failed" | undefined): void;
}

export interface LifecycleListener extends CatchUp {
  decided(channel: Channel): void;
  registered(server: ServerChannels): void;
}
