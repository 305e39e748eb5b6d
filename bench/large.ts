import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { tokenOf } from "../test/rig/gateway.js";
import { until } from "../test/rig/until.js";
import { ask, dataOf, restCaller, send } from "./callers.js";
import { fillInbox, fillPosts } from "./fill.js";
import { fullInbox } from "./full-inbox.js";
import { expectMessages } from "./inbound.js";
import { openEvents, readStream } from "./readers.js";
import { backend, startSocketBackend, untilOpened, type Subject } from "./subject.js";
import { inLanes } from "./timing.js";
import { printWatched, watched } from "./watched.js";

const FRAME_CHARS = 17_000_000;
const HUNDRED = Array.from({ length: 100 }, (_, n) => `n${n}`);

const untilUp = ({ gateway }: Subject, servers: number) =>
  until(`${servers} servers to be up`, async () => (await gateway.health()).servers.up === servers, 120_000);

export function manyChannels(count = 100_000) {
  return watched(backend({ CHANNELS: count, OPEN: 1, HOLD: 1 }), async (subject) => {
    const { gateway, step, reload } = subject;
    const call = restCaller(gateway);
    const register = async () => assert.equal((await subject.askBackend("bench", "register")).listed, count);
    const totalOf = async (query: object) => (await dataOf(call("channel_list", query))).total;
    await step("100,000 channels: register and open", () =>
      register().then(() => untilOpened(subject, count)),
    );
    await step("… the first page", async () => assert.equal(await totalOf({}), count));
    await step("… 10 searches and 10 filters", () =>
      inLanes(10, 1, async (n) => {
        assert.equal(await totalOf({ query: `room-${count - 1 - n}` }), 1);
        assert.equal(await totalOf({ state: "open" }), count);
      }),
    );
    await step("… 10 misspelt names", () =>
      inLanes(10, 1, (n) => dataOf(call("channel_open", { channelId: `#rom-${n}` }), "unknown-channel")),
    );
    const { bench } = subject.rig.config.mcpServers;
    await reload((config) => ((config.agents.ada.servers = []), delete config.mcpServers.bench));
    await step("… restore from the store", async () => {
      await reload((config) => ((config.agents.ada.servers = ["bench"]), (config.mcpServers.bench = bench)));
      await untilUp(subject, 2);
    });
    await step("… register and open again", () => register().then(() => untilOpened(subject, count)));
  });
}

export function manyServers() {
  return watched(backend({ CHANNELS: 1 }), async (subject) => {
    const { gateway, step, reload } = subject;
    const call = restCaller(gateway);
    await step("100 stdio servers: start", async () => {
      await reload(({ mcpServers, agents }) => {
        for (const id of HUNDRED) mcpServers[id] = backend({ CHANNELS: 100, OPEN: 1 });
        agents.ada.servers.push(...HUNDRED);
      });
      await untilUp(subject, 102);
    });
    await step("… list channels and tools", async () => {
      assert.equal((await dataOf(call("channel_list"))).total, 10_001);
      assert.ok((await ask(gateway, "/v1/tools")).tools.length > 500);
    });
    await step("… 10,000 posts among them", () =>
      inLanes(10_000, 64, (n) =>
        dataOf(call("channel_publish", { serverId: HUNDRED[n % 100], channelId: "c1", content: "Hello" })),
      ),
    );
  });
}

export async function manyAgents() {
  const { url, stop } = await startSocketBackend({ CHANNELS: 10, OPEN: 1 });
  return watched(backend({ CHANNELS: 1 }), async (subject) => {
    const { gateway, step, reload } = subject;
    await step("100 agents: start", async () => {
      await reload(({ mcpServers, agents }) => {
        for (const id of HUNDRED) {
          mcpServers[id] = { url: `${url}/${id}` };
          agents[id] = { token: tokenOf(id), servers: [id] };
        }
      });
      await untilUp(subject, 102);
    });
    const callers = HUNDRED.map((id) => restCaller(gateway.as(id)));
    await step("… 10,000 posts among them", () =>
      inLanes(10_000, 64, (n) =>
        dataOf(callers[n % 100]("channel_publish", { channelId: "c1", content: "Hello" })),
      ),
    );
    await step("… a scrape of /metrics", async () =>
      assert.match(await send(gateway.admin, "/metrics"), /"n99"/),
    );
    await step("… idle for 3 s", () => sleep(3000));
  }).finally(stop);
}

export function largeFrames() {
  return watched(backend({ CHANNELS: 1, OPEN: 1 }), async (subject) => {
    const { gateway, step } = subject;
    const call = restCaller(gateway);
    const takeOne = async (shape: object) => {
      await fillInbox(subject, 1, shape);
      const [event] = (await gateway.inbox()).events;
      await gateway.ack(event.id);
      return event.content;
    };
    await untilOpened(subject, 1);
    await step("A 17 MB frame: an image, stored and fetched", async () => {
      const [, { uri }] = await takeOne({ imageChars: FRAME_CHARS });
      assert.equal((await send(gateway, uri)).length, FRAME_CHARS * 0.75);
    });
    await step("… text, stored and read", async () =>
      assert.equal((await takeOne({ chars: FRAME_CHARS }))[0].text.length, FRAME_CHARS),
    );
    await step("… a tool's result, stored and fetched", async () => {
      const { result } = await dataOf(call("bench__long", { chars: FRAME_CHARS }));
      assert.equal((await send(gateway, result.content[1].uri)).length, FRAME_CHARS);
    });
    await step("… 50,000 messages", () => fillInbox(subject, 50_000, { perRequest: 50_000, chars: 150 }));
    await step("A 16 MB post", () =>
      dataOf(call("channel_publish", { channelId: "c0", content: "x".repeat(16e6) })),
    );
  });
}

export function waitingPosts(count = 10_000) {
  return watched(backend({ CHANNELS: 1000 }), async (subject) => {
    const { gateway, step } = subject;
    const call = restCaller(gateway);
    const order = (what: string) => send(gateway.admin, `/admin/servers/bench/${what}`, {});
    const whileQuiesced = async (name: string, queue: () => Promise<unknown>) => {
      await send(gateway.admin, "/admin/quiesce", { agent: "ada" });
      await step(name, queue);
      await order("restart");
      await untilUp(subject, 2);
      await step("… all posted", async () => {
        await send(gateway.admin, "/admin/resume", { agent: "ada" });
        const allPosted = async () => (await subject.askBackend("bench", "counts")).posts >= count;
        await until("the posts", allPosted, 120_000);
        await until("their records", async () => (await ask(gateway, "/v1/posts?limit=1")).posts[0].endedAt);
      });
      const { posts, misordered } = await subject.askBackend("bench", "counts");
      assert.deepEqual([posts, misordered], [count, 0]);
    };
    const patient = { whenDown: "queue" };
    await whileQuiesced("10,000 waiting posts, in 1,000 channels: queue", () =>
      fillPosts(subject, count, 1000, patient, "queued"),
    );
    await whileQuiesced("10,000 waiting posts, in one channel: queue one by one", () =>
      inLanes(count, 1, (n) =>
        dataOf(call("channel_publish", { channelId: "c0", content: `~${n}`, ...patient }), "queued"),
      ),
    );
  });
}

export function expiringPosts(count = 10_000) {
  return watched(backend({ CHANNELS: 1000 }), async (subject) => {
    const { gateway, step } = subject;
    const call = restCaller(gateway);
    const dueMs = performance.now() + 2000 + count / 2;
    await send(gateway.admin, "/admin/quiesce", { agent: "ada" });
    await inLanes(count, 64, (n) => {
      const terms = { whenDown: "queue", expiresInSeconds: Math.max(1000, dueMs - performance.now()) / 1000 };
      return dataOf(
        call("channel_publish", { channelId: `c${n % 1000}`, content: "Late", ...terms }),
        "queued",
      );
    });
    await sleep(dueMs - performance.now() - 50);
    await step("10,000 waiting posts expire together, into drafts", async () => {
      await until(
        "the expiry",
        async () => (await ask(gateway, "/v1/posts?state=queued&limit=1")).posts.length === 0,
      );
      assert.equal((await dataOf(call("drafts", { action: "list" }))).total, count);
      // A write of its own is answered only once theirs have landed.
      await dataOf(call("wake_rules", { rules: [] }));
    });
  });
}

export function stoppedReaders(count = 100_000) {
  return watched(backend({ CHANNELS: 1, OPEN: 1 }), async (subject) => {
    const { gateway, step } = subject;
    await untilOpened(subject, 1);
    const streams = await Promise.all(Array.from({ length: 64 }, () => openEvents(gateway)));
    await step("64 readers that have stopped reading: 100 MB arrives", () =>
      fillInbox(subject, count, { chars: 750 }),
    );
    await step("… one reads on", () => readStream(streams[0], expectMessages(0, count).take));
    for (const stream of streams) stream.destroy();
  });
}

/** What one agent's large input costs, and how long it makes another wait. */
export const largeInputs = () =>
  printWatched("Large inputs", [
    manyChannels,
    manyServers,
    manyAgents,
    fullInbox,
    largeFrames,
    waitingPosts,
    expiringPosts,
    stoppedReaders,
  ]);
