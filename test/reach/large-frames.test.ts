import { expect, test, vi } from "vitest";
import { Redactor } from "../../reach/redactor.js";
import { readFrame, readLargeFrame } from "../../reach/rpc/frames.js";
import { LONG } from "../../util/long-text.js";
import { inOneGo } from "../../util/steps.js";
import { connected, TRANSPORTS, until } from "./harness.js";

const long = "x".repeat(2 * LONG);
const call = (params) => `{"jsonrpc":"2.0","id":1,"method":"m","params":${params}}`;
const SECRET = "hunter2hunter2";

test.each([
  ["a big integer", call(`["${long}",{"n":12345678901234567890}]`)],
  ["a secret and half a surrogate pair", call(`["${long}${SECRET}\\udfff"]`)],
  ["a secret across two steps", call(`["${long.slice(call(`["`).length + 5)}${SECRET}${long}"]`)],
  ["too many levels", call(`["${long}",${"[".repeat(200)}${"]".repeat(200)}]`)],
  ["a byte-order mark and a long key", `\ufeff${call(`{"${long}":1}`)}`],
  ["a stray comma", call(`["${long}",]`)],
])("a large frame with %s is read in steps as it would be at once", (_, text) => {
  const [data, redactor] = [
    Buffer.from(text),
    new Redactor([{ name: "token", value: SECRET, kind: "named" }]),
  ];
  expect(inOneGo(readLargeFrame(data, redactor))).toEqual(readFrame(data, redactor));
});

test("a malformed large frame is never decoded whole", () => {
  const data = Buffer.from(call(`["${long}",oops${long}]`));
  const decode = vi.spyOn(data, "toString");
  expect([...readLargeFrame(data)].length).toBeGreaterThan(8);
  expect(decode.mock.results.filter(({ value }) => value.length > LONG)).toHaveLength(0);
});

const incoming = (n, text = "") => ({ method: "channels/incoming", params: { n, text } });

test.each(TRANSPORTS)(
  "over %s, nothing overtakes a large frame, not even the link's end",
  async (transport) => {
    const { wire, handled, events } = await connected({ reconnect: false }, transport);
    wire.send(incoming(1, long), incoming(2), incoming(3, long.repeat(3)), incoming(4));
    wire.end();
    await until("the drop", () => events.includes("drop"));
    expect(handled.map(({ params, reach }) => [params.n, params.text.length, reach])).toEqual([
      [1, 2 * LONG, "up"],
      [2, 0, "up"],
      [3, 6 * LONG, "up"],
      [4, 0, "up"],
    ]);
  },
);
