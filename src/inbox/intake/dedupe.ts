import { digest } from "../digest.js";
import type { Occurrence } from "./occurrence.js";
import { changeIn } from "../tags.js";

const LONGEST_PLAIN_KEY = 60;

/** What we remember of an occurrence. Each key starts with a letter of its own kind. */
export interface Fingerprint {
  /** This very occurrence: its id and content. A reused id with other content is a new one. */
  exact: string;
  /** We counted it and didn't deliver it. Apart from `exact`, since the other lane may yet have to. */
  withheld: string;
  /** The rest are for a chat message itself, not for a change to one. */
  message?: {
    id: string;
    /** It is a post of ours. */
    own: string;
    /** Its id and content, which is all that the lanes have in common. */
    words: string;
    /** This lane has brought it under an event id, so another event id there is an edit. */
    lane?: string;
  };
  /** Its time and content, for servers whose history has other ids. Only while a gap is being filled. */
  moment?: string;
}

function messageName(serverId: string, channelId: string | undefined, messageId: string): string {
  const name = JSON.stringify([serverId, channelId, messageId]);
  return name.length > LONGEST_PLAIN_KEY ? digest(name) : name;
}

export const ownPostKey = (serverId: string, channelId: string, messageId: string): string =>
  `o${messageName(serverId, channelId, messageId)}`;

export function fingerprintOf(
  serverId: string,
  channelId: string | undefined,
  { lane, eventId, messageId, tags, content, coalesce, sentAtMs, author }: Occurrence,
  inGap: boolean,
): Fingerprint {
  const json = JSON.stringify(content);
  const change = coalesce?.retract ? "retract" : changeIn(tags);
  const name = messageId === undefined ? undefined : messageName(serverId, channelId, messageId);
  // Two people can react alike to one message.
  const changed = change ? JSON.stringify([change, author?.id ?? author?.name]) : "";
  const words = name && `w${digest(`${name}${changed}${json}`)}`;
  const exact =
    eventId === undefined && words
      ? words
      : `e${digest(JSON.stringify([serverId, channelId, eventId]) + json)}`;
  const print: Fingerprint = { exact, withheld: `x${exact}` };
  if (!words || change || channelId === undefined) return print;
  print.message = { id: `m${name}`, own: `o${name}`, words, lane: eventId && `l${lane}${name}` };
  if (inGap && sentAtMs !== undefined)
    print.moment = `t${digest(JSON.stringify([serverId, channelId, sentAtMs]) + json)}`;
  return print;
}

/** Adds the keys that `isRepeat`, and the check for our own posts, may ask about. */
export function addQuestions(
  keys: string[],
  print: Fingerprint,
  { lane }: Occurrence,
  closed: boolean,
): void {
  const { exact, withheld, message, moment } = print;
  keys.push(exact);
  if (closed) keys.push(withheld);
  if (!message) return;
  keys.push(message.own);
  if (message.lane) keys.push(message.words, message.lane);
  if (lane === "history") keys.push(message.id, moment ?? message.id);
}

export function isRepeat(print: Fingerprint, { lane, coalesce }: Occurrence, seen: Set<string>): boolean {
  const { exact, message, moment } = print;
  if (seen.has(exact)) return true;
  if (!message) return false;
  // History may word a message differently. Live, other words under a known id are an edit.
  if (lane === "history") return seen.has(message.id) || seen.has(moment ?? message.id);
  if (!message.lane || (coalesce && !coalesce.initial)) return false;
  return seen.has(message.words) && !seen.has(message.lane);
}

/** `marked`: catch-up starts after it, so its id alone won't be asked about. */
export function keysToRemember({ exact, message, moment }: Fingerprint, marked: boolean): string[] {
  const keys = [exact];
  if (message && !marked) keys.push(message.id);
  if (message?.lane) keys.push(message.words, message.lane);
  if (moment) keys.push(moment);
  return keys;
}
