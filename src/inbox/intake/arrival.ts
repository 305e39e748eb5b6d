import type { Channel } from "../../lifecycle/channel.js";
import type { Connection } from "../../reach/link.js";
import type { Receipt } from "./coalescing.js";
import type { OwnPost } from "./echoes.js";
import type { Occurrence } from "./occurrence.js";
import type { Refused } from "./refusals.js";
import type { ServerInbox } from "../server-inbox.js";

/** The server's answer. */
export type Verdict = { accepted: true; coalesce?: Receipt } | Refused;

export const ACCEPTED: Verdict = { accepted: true };

/** An occurrence that was admitted, on its way to the store. */
export interface Arrival {
  from: ServerInbox;
  channel?: Channel;
  occurrence: Occurrence;
  bytes: number;
  /** The connection that brought it live. Without one, nobody could send it again, so it is never refused. */
  connection?: Connection;
  /** Our posts to its channel that the store couldn't vouch for when it came. */
  posts?: readonly OwnPost[];
  answer?: (verdict: Verdict) => void;
}
