import { expect } from "vitest";
import type { Api, Connector, Outcome } from "../rig/index.js";

const INTERNALS = /redis|channels[./][a-z]|§|[A-Z]\w*Error\b|undefined|\[object|\.\.| {2}/i;

/** The channel tools of one agent. Every answer's text is held to the rules that all wording follows. */
export function channelTools(api: Api) {
  const call = async (tool: string, args: object): Promise<Outcome> => {
    const outcome = await api.call(tool, args);
    const ownWords = outcome.text.replaceAll(/“.*?”|"(\\.|[^"\\])*"/g, "Q");
    expect(ownWords).not.toMatch(INTERNALS);
    expect(ownWords.split(/(?<=[.?!]) /).length, outcome.text).toBeLessThanOrEqual(3);
    expect(outcome.ok).toBe(["done", "already"].includes(outcome.code));
    expect("retryAfterSeconds" in (outcome.data ?? {})).toBe(outcome.next.startsWith("retry-"));
    return outcome;
  };
  return {
    open: (channelId: unknown, more?: object) => call("channel_open", { channelId, ...more }),
    close: (channelId: unknown, more?: object) => call("channel_close", { channelId, ...more }),
    decline: (channelId: unknown, more?: object) =>
      call("channel_decline", { channelId, messageId: "m1", ...more }),
    list: (args: object = {}) => call("channel_list", args),
    /** Waits until a channel's row in `channel_list` has these fields. */
    reaches: (channelId: string, row: object) => expect.poll(() => api.channel(channelId)).toMatchObject(row),
  };
}

/** The opens and closes a server was sent for a channel, in order. */
export function asked(server: Connector, channelId: string) {
  return server.frames
    .filter(
      ({ method, params }) => /^channels\/(open|close)$/.test(method ?? "") && params.channelId === channelId,
    )
    .map(({ method }) => method!.slice("channels/".length));
}

export const numbered = (prefix: string, count: number) =>
  Array.from({ length: count }, (_, index) => `${prefix}${String(index).padStart(4, "0")}`);

export const DONE = { code: "done", effect: "done", next: "none" };
export const ALREADY = { code: "already", effect: "done", next: "none" };
export const recorded = (code: string, next = "wait") => ({ code, effect: "recorded", next });
export const refused = (code: string, next = "fix-call") => ({ code, effect: "none", next });
