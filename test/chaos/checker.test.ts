import { expect, test } from "vitest";
import { check } from "./check/index.js";
import { History, newChannel } from "./history.js";

/** A history to write by hand, of one channel on one connection. */
function sketch() {
  const channel = newChannel("acme", "ops");
  const connection = { name: "acme#1", openedAt: 0, replacedAt: Infinity, echoes: [] };
  const history = new History([channel], new Map([["acme", [connection]]]));
  history.end = 100;
  return {
    call: (verb, start, end, code, effect) => {
      channel.calls.push({ verb, start, end, code, effect, status: 200 });
    },
    listed: (desired, start, end) => channel.readings.push({ desired, start, end }),
    served: (open, at) => {
      channel.requests.push({ connection, open, start: at - 1, end: at });
      channel.changes.push({ connection, open, at });
    },
    /** Each attempt is `[claim, start, end]`. */
    words: (attempts, postedAt, channelId = "ops") => {
      history.words.add({
        text: `words${history.words.size}`,
        channel,
        attempts: attempts.map(([claim, start, end]) => ({
          kind: "publish",
          status: 200,
          claim,
          start,
          end,
        })),
        deliveries: postedAt.map((at) => {
          const times = { start: at - 1, end: at, postedAt: at, answeredAt: at };
          return { connection, serverId: "acme", channelId, ...times };
        }),
      });
    },
    heard: (start, { ambient = false, read = 1 } = {}) => {
      const sends = [{ connection, start, end: start + 1, accepted: true }];
      const message = { text: `heard${start}`, channel, ambient, sends, sightings: [] };
      history.messages.add(message);
      for (let n = 0; n < read; n++) message.sightings.push({ message, stream: "ada", channelId: "ops" });
      history.sightings.push(...message.sightings);
    },
    found: () => check(history).map(({ kind }) => kind),
  };
}

test.each(["open", "closed"])("of two decisions that overlap, %s may be the one that stands", (desired) => {
  const { call, listed, found } = sketch();
  call("open", 1, 4, "server-down", "recorded");
  call("close", 2, 3, "server-down", "recorded");
  listed(desired, 5, 6);
  expect(found()).toEqual([]);
});

test("a decision whose fate is unknown may show, but can't then vanish", () => {
  const { call, listed, found } = sketch();
  call("open", 1, 2, "no-answer", "unknown");
  listed("closed", 3, 4);
  listed("open", 5, 6);
  listed("closed", 7, 8);
  expect(found()).toEqual(["false answer"]);
});

test("a write whose reply was lost can't land after a later decision", () => {
  const { call, listed, found } = sketch();
  call("open", 1, 2, "store-unconfirmed", "unknown");
  call("close", 3, 4, "server-down", "recorded");
  listed("open", 5, 6);
  expect(found()).toEqual(["false answer"]);
});

test("superseded needs a later decision", () => {
  const { call, found } = sketch();
  call("open", 1, 2, "superseded", "none");
  expect(found()).toEqual(["false answer"]);
});

test("an open is done only if the server opened it before the answer", () => {
  const { call, served, found } = sketch();
  call("open", 1, 2, "done", "done");
  served(true, 5);
  expect(found()).toEqual(["false answer"]);
});

test("a refused decision explains no request", () => {
  const { call, served, found } = sketch();
  call("open", 1, 4, "store-refused", "none");
  served(true, 3);
  expect(found()).toEqual(["unrecorded request"]);
});

// prettier-ignore
test.each([
  ["unconfirmed and posted", [["unknown", 1, 2]], [5], []],
  ["refused, then posted by a repeat", [["not-posted", 1, 2], ["posted", 3, 6]], [5], []],
  ["posted twice", [["posted", 1, 9]], [3, 5], ["doubled"]],
  ["called posted and never posted", [["posted", 1, 2]], [], ["false answer"]],
  ["called not posted, and posted later", [["not-posted", 1, 2]], [5], ["false answer"]],
  ["posted, and denied by a repeat", [["unknown", 1, 4], ["not-posted", 5, 6]], [3], ["false answer"]],
  ["queued and forgotten", [["queued", 1, 2], ["no-record", 5, 6]], [], ["lost"]],
])("words that were %s are judged rightly", (_, attempts, postedAt, kinds) => {
  const { words, found } = sketch();
  words(attempts, postedAt);
  expect(found()).toEqual(kinds);
});

test("a post in another channel is found", () => {
  const { words, found } = sketch();
  words([["posted", 1, 4]], [3], "random");
  expect(found()).toEqual(["false answer"]);
});

test("a post may not overtake a queued one", () => {
  const { words, found } = sketch();
  words(
    [
      ["queued", 1, 2],
      ["posted", 20, 21],
    ],
    [9],
  );
  words([["posted", 3, 8]], [7]);
  expect(found()).toEqual(["out of order"]);
});

test("ambient talk may go unread only while its channel is closed", () => {
  const { call, heard, found } = sketch();
  heard(1, { ambient: true, read: 0 });
  call("open", 3, 4, "server-down", "recorded");
  heard(5, { ambient: true, read: 0 });
  expect(found()).toEqual(["lost"]);
});

test("a message that is missing, repeated or out of its place is found", () => {
  const { heard, found } = sketch();
  heard(1, { read: 0 });
  heard(5, { read: 2 });
  heard(3);
  expect(found()).toEqual(["lost", "doubled", "out of order"]);
});
