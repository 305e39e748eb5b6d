// A member of the chronicle's index is a topic, a space and a ref. Both are short, and hold nobody's words.
import type { Audience } from "../../contract/events.js";
import type { Position } from "../../queue/event-log.js";
import { digest } from "../state.js";

const [MS_DIGITS, N_DIGITS, SERIAL_DIGITS] = [9, 7, 4];
const PLAIN_ID = /^[\w.:-]{1,36}$/;
const REF = /^[0-9a-z]{16}([0-9a-z]{4})?\.[a-z]{2}$/;

const SOURCES = { agent: "a", reader: "r", note: "n" } as const;
/** `said`: a message or a post, or a new version of one. `gone`: that message mustn't be shown any more. */
const ROLES = { said: "s", gone: "g", other: "o" } as const;

export type Source = Audience | "note";
export type Role = keyof typeof ROLES;

/** Where an entry is stored, and its role. Refs sort by time, so one is also a cursor. */
export type Ref = string;

const digits = (value: number, count: number) => value.toString(36).padStart(count, "0");

let last = { ms: -1, digits: "" };

/** Sorts before every ref of this millisecond. */
export function startOf(ms: number): string {
  if (ms !== last.ms) last = { ms, digits: digits(Math.max(0, Math.floor(ms)), MS_DIGITS) };
  return last.digits;
}

/** Sorts before the ref of the event at this position, and after all earlier ones. */
export const justBefore = ({ ms, n }: Position): string => startOf(ms) + digits(n, N_DIGITS);

export const eventRef = (at: Position, audience: Audience, role: Role): Ref =>
  `${justBefore(at)}.${SOURCES[audience]}${ROLES[role]}`;

/** It sorts after the event at `after`. `serial` orders the notes of one millisecond. */
export const noteRef = (after: Position, serial: number, role: Role): Ref =>
  `${justBefore(after)}${digits(serial, SERIAL_DIGITS)}.${SOURCES.note}${ROLES[role]}`;

export const refIn = (member: string): Ref => member.slice(member.indexOf(" ") + 1);
export const isRef = (text: string): boolean => REF.test(text);
export const hasRole = (ref: Ref, role: Role): boolean => ref.at(-1) === ROLES[role];
export const isFrom = (ref: Ref, source: Source): boolean => ref.at(-2) === SOURCES[source];
export const msOf = (ref: Ref): number => parseInt(ref.slice(0, MS_DIGITS), 36);

export const positionOf = (ref: Ref): Position => ({
  ms: msOf(ref),
  n: parseInt(ref.slice(MS_DIGITS, MS_DIGITS + N_DIGITS), 36),
});

const short = (id: string) => (PLAIN_ID.test(id) ? id : `#${digest(id)}`);

/** Stands for a channel, or for all of a server's events that have none. `serverId`: as stored. */
export const channelKey = (serverId: string, channelId: string | undefined): string =>
  digest(JSON.stringify([serverId, channelId])).slice(0, 12);

/** What the chronicle can be asked about. `channel` is a `channelKey`; an empty one makes a prefix of all. */
export const TOPICS = {
  /** Every message and post. */
  all: "a",
  channel: (channel: string) => `c${channel}`,
  thread: (channel: string, threadId: string) => `t${channel}${short(threadId)}`,
  /** A message, its edits and its deletion. */
  versions: (messageId: string, channel: string) => `v${short(messageId)}/${channel}`,
  /** All else that came with its id. */
  mentions: (messageId: string, channel: string) => `m${short(messageId)}/${channel}`,
  /** The turns that took an event, the posts that answer it, and later events that stand for it. */
  event: (eventId: string) => `e${short(eventId)}`,
  /** A turn's posts and its end. */
  turn: (turnId: string) => `u${short(turnId)}`,
  /** The events, and the messages of backscroll, that have this blob. */
  blob: (blobId: string) => `b${short(blobId)}`,
  /** The ends of posts that `all` leaves out, since they weren't posted. */
  unposted: "p",
  /** The ends of a post that was in doubt. */
  doubt: (requestId: string) => `d${short(requestId)}`,
};
