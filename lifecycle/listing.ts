import { z } from "zod";
import { parseJson } from "../util/json.js";
import { partitionPoint } from "../util/partition-point.js";
import type { ToolInput } from "../contract/tool-inputs.js";
import { invalid, type Finding } from "../contract/wording.js";
import { causeOf } from "../contract/wording/obstacles.js";
import { capitalised } from "../contract/wording/phrases.js";
import type { Channel, ServerChannels } from "./channel.js";

export type ListQuery = ToolInput<"channel_list">;

/** The last channel of a page, so that the next page is right whatever was added meanwhile. */
const position = z.tuple([z.string(), z.string()]);

export const cursorAfter = ({ serverId, id }: Pick<Channel, "serverId" | "id">) =>
  Buffer.from(JSON.stringify([serverId, id])).toString("base64url");

const readCursor = (cursor: string) =>
  position.safeParse(parseJson(Buffer.from(cursor, "base64url").toString())).data;

function matching(server: ServerChannels, { query, state }: ListQuery): Channel[] {
  const shown = server.catalogue.shown();
  if (!query && !state) return shown;
  const part = query?.toLowerCase() ?? "";
  return shown.filter(
    (channel) =>
      (!state || channel.desired === state) &&
      (channel.label.toLowerCase().includes(part) || channel.id.toLowerCase().includes(part)),
  );
}

/** Why it isn't as decided, if a request to make it so has failed. */
export function failureOf(channel: Channel): string | undefined {
  const { lastFailure, serverId } = channel;
  if (!lastFailure || !channel.listed || lastFailure.request !== channel.dueRequest) return undefined;
  return `${capitalised(causeOf(lastFailure.obstacle, serverId, `${lastFailure.request} channels`))}.`;
}

export function listChannels(
  servers: ServerChannels[],
  query: ListQuery,
  missedIn: (channel: Channel) => number,
): Finding {
  const after = query.cursor === undefined ? ["", ""] : readCursor(query.cursor);
  if (!after) return invalid("cursor isn't one that channel_list gave");
  const [afterServer = "", afterChannel = ""] = after;
  const found: Channel[] = [];
  let total = 0;
  for (const server of servers.toSorted((a, b) => (a.link.id < b.link.id ? -1 : 1))) {
    const channels = matching(server, query);
    total += channels.length;
    if (server.link.id < afterServer) continue;
    const start =
      server.link.id === afterServer ? partitionPoint(channels, ({ id }) => id <= afterChannel) : 0;
    found.push(...channels.slice(start, start + query.limit + 1 - found.length));
  }
  const page = found.slice(0, query.limit);
  const last = found.length > page.length ? page.at(-1) : undefined;
  return {
    kind: "channel-page",
    channels: page.map((channel) => ({
      serverId: channel.serverId,
      channelId: channel.id,
      label: channel.label,
      direction: channel.descriptor.direction ?? "bidirectional",
      desired: channel.desired,
      source: channel.decision?.source ?? "default",
      observed: channel.observed,
      failure: failureOf(channel),
      listed: channel.listed,
      missed: missedIn(channel),
      reach: channel.server.link.status.reach,
    })),
    total,
    cursor: last && cursorAfter(last),
    notUp: servers
      .filter((server) => server.mayHaveChannels && !server.link.connection)
      .map(({ link }) => link.id),
  };
}
