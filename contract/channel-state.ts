export const DESIRED_STATES = ["open", "closed", "tuned-out"] as const;
export type Desired = (typeof DESIRED_STATES)[number];
export type Observed = "open" | "closed" | "unknown";

/** A channel, as answers name it. */
export interface Place {
  serverId: string;
  channelId: string;
  label: string;
}

/** A thread, a channel or a server, as far as that is known. */
export interface Where {
  serverId?: string;
  channelId?: string;
  threadId?: string;
}
