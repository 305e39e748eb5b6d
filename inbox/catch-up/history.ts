import { isoTime } from "../../util/clock.js";
import { isObject } from "../../util/json.js";
import type { Channel } from "../../lifecycle/channel.js";
import { StoreUnavailable } from "../../queue/agent-store.js";
import type { Chronicle } from "../chronicle/chronicle.js";
import { claimsOf, type LargeContent } from "../content.js";
import { Malformed, readMessage } from "../intake/occurrence.js";
import { locate, type Heard } from "../intake/location.js";
import type { ServerInbox } from "../server-inbox.js";
import { tagsInDm, withFromSelf } from "../tags.js";
import type { Echoes } from "../intake/echoes.js";

/** The messages of a server's history that we can read, and that aren't another channel's. */
export function heardInHistory(channel: Channel, messages: unknown[]): Heard[] {
  const { server } = channel;
  const isDm = channel.privacy === "dm";
  return messages.filter(isObject).flatMap((message): Heard | [] => {
    const occurrence = readMessage(message, "history");
    if (occurrence instanceof Malformed) return [];
    if (isDm) occurrence.tags = tagsInDm(occurrence.tags);
    const namedId = typeof message.channelId === "string" ? message.channelId : channel.id;
    const location = locate(server, namedId, occurrence.threadId);
    // An id that we have never heard of can be the platform's own for this channel.
    if (typeof location === "string") return server.catalogue.known(namedId) ? [] : { channel, occurrence };
    return namedId === channel.id || location.thread?.channel === channel ? { ...location, occurrence } : [];
  });
}

/** A server's backscroll, as it may be shown to a model. */
export async function presentBackscroll(
  from: ServerInbox,
  channel: Channel,
  sent: unknown[],
  { echoes, large, chronicle }: { echoes: Echoes; large: LargeContent; chronicle: Chronicle },
): Promise<{ messages: { threadId?: string; tags: string[] }[]; beforeMessageId?: string }> {
  const history = heardInHistory(channel, sent);
  await echoes.learnAuthors(from, history).catch((error: unknown) => {
    // The author ids that are known already will have to do.
    if (!(error instanceof StoreUnavailable)) throw error;
  });
  const all = history.map(({ occurrence }) => occurrence);
  const shown = from.server.context.store.changeSoon(() => {
    for (const message of all) if (from.ownAuthors.wrote(message)) message.tags = withFromSelf(message.tags);
    return all.filter((message) => from.allowedAuthors.allows(message));
  });
  const messages = shown.map(async (message) => ({
    channelId: channel.id,
    messageId: message.messageId,
    threadId: message.threadId,
    author: message.author,
    timestamp: message.sentAtMs === undefined ? undefined : isoTime(message.sentAtMs),
    tags: message.tags,
    content: await large.ofBackscroll(message.content, (change, blobId) => {
      const { messageId } = message;
      if (messageId !== undefined)
        chronicle.addBackscrolled(
          change,
          { type: "backscrolled", serverId: channel.serverId, channelId: channel.id, messageId },
          blobId,
        );
    }),
    ...claimsOf(message),
  }));
  return {
    messages: await Promise.all(messages),
    beforeMessageId: all[0] === shown[0] ? undefined : all[0]?.messageId,
  };
}
