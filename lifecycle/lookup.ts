import { distance } from "fastest-levenshtein";
import { invalid, type Finding } from "../contract/wording.js";
import { named } from "../contract/wording/phrases.js";
import { reachObstacle } from "../reach/obstacles.js";
import { nameStem, plainName } from "./catalogue.js";
import type { Channel, ServerChannels } from "./channel.js";

const MOST_CANDIDATES = 20;
const MOST_NEAR = 3;
// Suggestions are a courtesy, and mustn't make a typo slow.
const MOST_COMPARED = 5000;
const LONGEST_COMPARED = 100;
const SOONEST_BACK_FIRST = ["connecting", "down", "gone"];

export interface ChannelName {
  /** An id or a label. */
  channelId: string;
  serverId?: string;
}

export type LookupFailure = Finding<
  "unknown-channel" | "ambiguous-channel" | "channel-out-of-reach" | "invalid-arguments"
>;

/** The parenthesis holds someone's name for a workspace, so the brackets in it needn't be balanced. */
const addsParenthesis = (label: string, name: string) =>
  label.startsWith(name) && /^\s*\(.*\)$/s.test(label.slice(name.length));

/** Whole labels first, then labels that add a parenthesis to the name. */
function labelMatches(name: string, servers: ServerChannels[]): Channel[] {
  const sharingStem = servers.flatMap((server) => server.catalogue.sharingStem(name));
  const wanted = plainName(name);
  const whole = sharingStem.filter(({ label }) => plainName(label) === wanted);
  return whole.length > 0
    ? whole
    : sharingStem.filter(({ label }) => addsParenthesis(plainName(label), wanted));
}

/** Ids before labels, and channels that exist before removed ones. Never a fuzzy match. */
export function matchesOf(name: string, servers: ServerChannels[]): Channel[] {
  const byId = servers.map((server) => server.catalogue.get(name)).filter((channel) => channel !== undefined);
  const matches = byId.length > 0 ? byId : labelMatches(name, servers);
  if (matches.length < 2) return matches;
  const present = matches.filter((channel) => !channel.removedBy);
  return present.length > 0 ? present : matches;
}

export const ambiguous = (asked: string, matches: Channel[]): LookupFailure => ({
  kind: "ambiguous-channel",
  asked,
  candidates: matches.slice(0, MOST_CANDIDATES).map((channel) => channel.place),
});

export function noSuchServer(serverId: string, all: ServerChannels[]): Finding<"invalid-arguments"> {
  const yours = all.slice(0, MOST_CANDIDATES).map(({ link }) => named(link.id));
  return invalid(`you have no server ${named(serverId)} (yours: ${yours.join(", ") || "none"})`);
}

/** Why nothing among `searched` has this name. */
export function explainMiss(
  name: ChannelName,
  searched: ServerChannels[],
  all: ServerChannels[],
): LookupFailure {
  const { channelId: asked, serverId } = name;
  const elsewhere = serverId === undefined ? [] : matchesOf(asked, all).slice(0, MOST_NEAR);
  if (serverId !== undefined && searched.length === 0 && elsewhere.length === 0)
    return noSuchServer(serverId, all);
  const places = (channels: Channel[]) => channels.map((channel) => channel.place);
  const near = places(nearTo(asked, searched));
  for (const reach of SOONEST_BACK_FIRST) {
    const owner = searched.find((server) => server.link.status.reach === reach && server.mayHaveChannels);
    const obstacle = owner && reachObstacle(owner.link, owner.context.clock.nowMs());
    if (obstacle) return { kind: "channel-out-of-reach", asked, serverId: owner.link.id, obstacle, near };
  }
  return { kind: "unknown-channel", asked, serverId, near, elsewhere: places(elsewhere) };
}

function nearTo(asked: string, servers: ServerChannels[]): Channel[] {
  if (asked.length > LONGEST_COMPARED) return [];
  const stem = nameStem(asked);
  const tolerance = Math.min(3, Math.ceil(stem.length / 2));
  const farness = (channel: Channel) => {
    const label = nameStem(channel.label);
    return label.includes(stem) ? 1 : Math.min(distance(stem, label), distance(asked, channel.id));
  };
  return servers
    .flatMap((server) => server.catalogue.shown().slice(0, MOST_COMPARED / servers.length))
    .map((channel) => ({ channel, far: farness(channel) }))
    .filter(({ far, channel }) => far <= tolerance && !channel.removedBy)
    .sort((a, b) => a.far - b.far)
    .slice(0, MOST_NEAR)
    .map(({ channel }) => channel);
}
