import assert from "node:assert/strict";
import { ask, dataOf, restCaller, send } from "./callers.js";
import { fillInbox, fillPosts } from "./fill.js";
import { expectInboxFull, fullInbox, heapCap } from "./full-inbox.js";
import { backend, untilOpened } from "./subject.js";
import { inLanes } from "./timing.js";
import { printWatched, watched, type Watched } from "./watched.js";

const MIB = 2 ** 20;

const capped = (
  heapMb: number,
  settings: Record<string, number>,
  scenario: (subject: Watched) => Promise<void>,
) => watched(backend(settings), scenario, heapCap(heapMb));

export const channelLimit = () =>
  capped(512, { HOLD: 1 }, async ({ gateway, step, askBackend }) => {
    await step("200,000 channels, heap capped at 512 MB: all taken", async () =>
      assert.equal((await askBackend("bench", "register", { count: 200_000 })).listed, 200_000),
    );
    await step("… 400,000 more: all refused", async () => {
      const { listed, refusal } = await askBackend("bench", "register", { from: 200_000, count: 400_000 });
      assert.equal(listed, 0);
      assert.match(refusal.reason, /limit of 200000 channels/);
    });
    assert.equal((await gateway.call("channel_list")).data.total, 200_000);
    await dataOf(gateway.call("channel_open", { channelId: "c199999" }));
  });

export const frameLimit = () =>
  capped(512, { CHANNELS: 1, OPEN: 1 }, async (subject) => {
    const { gateway, step, askBackend } = subject;
    const chars = 64 * MIB - 1000;
    await untilOpened(subject, 1);
    await step("A frame just under 64 MiB, heap capped at 512 MB: stored and read", async () => {
      await fillInbox(subject, 1, { chars });
      assert.equal((await gateway.inbox()).events[0].content[0].text.length, chars);
    });
    await step("… one of 400 MiB: dropped, and the link stays", async () => {
      const { sent, accepted, refusal } = await askBackend("bench", "flood", {
        count: 1,
        inFlight: 1,
        chars: 400 * MIB,
      });
      assert.deepEqual([sent, accepted, refusal.data.limitBytes], [2, 1, 64 * MIB]);
    });
  });

export const inboxByteLimit = () =>
  capped(256, { CHANNELS: 1, OPEN: 1 }, async (subject) => {
    const large = { chars: 4 * MIB, perRequest: 1, inFlight: 4 };
    await untilOpened(subject, 1);
    await subject.step("4 GiB of events, heap capped at 256 MB: all taken", () =>
      inLanes(16, 1, () => fillInbox(subject, 64, large)),
    );
    await subject.step("… 256 MiB more: all refused", () =>
      expectInboxFull(subject, { ...large, count: 64 }),
    );
  });

export const postLimits = () =>
  capped(128, { CHANNELS: 100 }, async (subject) => {
    const { gateway, step } = subject;
    const call = restCaller(gateway);
    const speak = async (n: number) =>
      (await ask(gateway, "/v1/speech", { text: `Words ${n}` })).data.draftId;
    const patient = { whenDown: "queue" };
    await step("10,000 drafts, heap capped at 128 MB: all kept", () =>
      inLanes(10_000, 64, async (n) => assert.ok(await speak(n))),
    );
    await step("… 10,000 more: none kept", () =>
      inLanes(10_000, 64, async (n) => assert.ok(!(await speak(n)))),
    );
    assert.equal((await dataOf(call("drafts", { action: "list" }))).total, 10_000);

    await send(gateway.admin, "/admin/quiesce", { agent: "ada" });
    await step("10,000 waiting posts beside them: all queued", () =>
      fillPosts(subject, 10_000, 100, patient, "queued"),
    );
    await step("… 10,000 more: all refused", () => fillPosts(subject, 10_000, 100, patient, "rate-limited"));
    assert.match(
      (await gateway.call("channel_publish", { channelId: "c0", content: "More", ...patient })).text,
      /10,?000/,
    );
  });

/** The limits that take too long for a test: each at its edge and well over. A wrong result throws. */
export const limits = () =>
  printWatched("At the limits and over them", [
    channelLimit,
    frameLimit,
    fullInbox,
    inboxByteLimit,
    postLimits,
  ]);
