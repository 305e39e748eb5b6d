import type { Place } from "../channel-state.js";

const LONGEST_NAME = 100;
const LONGEST_QUOTE = 300;

function bounded(text: string, longest: number): string {
  if (text.length <= longest) return text;
  return `${text.slice(0, longest).replace(/[\ud800-\udbff]$/, "")}…`;
}

/** Someone else's name for something: bounded, on one line, and unable to close its own quotes. */
export const named = (name: string): string => JSON.stringify(bounded(name, LONGEST_NAME));

/** A server's own words, with their punctuation intact. */
export const quoted = (words: string): string =>
  `“${bounded(words, LONGEST_QUOTE)
    .replace(/[\p{Cc}\p{Zl}\p{Zp}]+/gu, " ")
    .replace(/[“”]/g, '"')}”`;

/** For logs: a server's words can repeat a secret, or the text that it was sent. */
export const withoutQuoted = (text: string): string => text.replace(/“[^“”]*”/g, "“…”");

export const capitalised = (clause: string): string => clause.charAt(0).toUpperCase() + clause.slice(1);

export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** Joins the sentences that apply. */
export const sentences = (...parts: (string | false | undefined)[]): string =>
  parts.filter(Boolean).join(" ");

export const placeData = ({ serverId, channelId }: Place) => ({ serverId, channelId });
