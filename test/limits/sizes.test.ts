import { expect, test } from "vitest";
import { sharedRig } from "../rig/index.js";

// bench/limits.ts has the limits that take too long for a test.
const MIB = 2 ** 20;
const { gateway, server } = await sharedRig({
  channels: [{ id: "ops", initiallyOpen: true }],
  env: { NODE_OPTIONS: "--max-old-space-size=192" },
});

const nested = (levels) => "[".repeat(levels) + "]".repeat(levels);

test("words that fill a whole body are posted whole", async () => {
  const content = "x".repeat(16 * MIB - 100);
  expect((await gateway.call("channel_publish", { channelId: "ops", content })).code).toBe("done");
  expect(server.posts.at(-1)!.text.length).toBe(content.length);
});

test("a body of nothing but brackets is refused within a small heap", async () => {
  expect(await gateway.post("/v1/tools/channel_list", nested(8 * MIB))).toMatchObject({
    status: 400,
    body: { code: "too-deep" },
  });
});

test("a frame of nothing but brackets is refused within a small heap, and the link stays", async () => {
  server.writeLine(`{"jsonrpc":"2.0","id":"deep","method":"channels/incoming","params":${nested(31 * MIB)}}`);
  await expect.poll(() => server.frames.find(({ id }) => id === "deep")?.error?.code).toBe(-32600);
  expect((await server.incoming("ops", "still here")).result.results[0].accepted).toBe(true);
  expect(server.sessions).toHaveLength(1);
});

test("a frame larger than the heap is dropped, and the link stays", async () => {
  const { error } = await server.request("channels/incoming", { text: "x".repeat(200 * MIB) });
  expect(error).toMatchObject({ data: { refusal: "too_large", limitBytes: 64 * MIB } });
  expect((await server.incoming("ops", "here too")).result.results[0].accepted).toBe(true);
  expect(server.sessions).toHaveLength(1);
});
