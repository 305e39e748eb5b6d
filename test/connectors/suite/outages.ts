import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { until, type Outcome } from "../../rig/index.js";
import { wordsOf } from "../connected.js";
import { callTool, publish, secretsOf, type World } from "./world.js";

/** Long enough for an acknowledgement that wrongly doesn't wait to show. */
const PAUSED_MS = 400;
const BETWEEN_MESSAGES_MS = 50;

export function outageTests(world: World): void {
  const countHeard = async (pattern: RegExp) =>
    (await world.gateway.events()).flatMap((event) => wordsOf(event).match(pattern) ?? []).sort();
  const reach = async () => (await world.gateway.server()).reach;

  test("a message is acknowledged to the platform only once the gateway has stored it", async ({ skip }) => {
    const { stage, gateway, connected } = world;
    skip(!stage.acknowledged);
    gateway.pause();
    onTestFinished(() => gateway.resume());
    const said = await stage.say({ in: "dm", text: "hold this" });
    await sleep(PAUSED_MS);
    expect(stage.acknowledged?.(said)).toBe(false);
    gateway.resume();
    await connected.heard("hold this");
    await expect.poll(() => stage.acknowledged?.(said)).toBe(true);
  });

  test("what is said while the connector is away arrives once, from closed channels and threads too", async () => {
    const { stage, gateway, connected, group } = world;
    const threadId = await stage.startThread();
    const { outcome, posts } = await publish(world, { content: "before the break" });
    await gateway.call("channel_close", { channelId: group });
    await stage.say({ in: "dm", text: "away0" });
    await connected.heard("away0");
    await connected.order("disconnect");
    await until("the connector to end", () => connected.connectorPid() === undefined);
    await stage.say({ in: "dm", text: "away1" });
    await stage.say({ in: "group", text: "away2", mention: true });
    await stage.say({ in: "group", threadId, text: "away3", mention: true });
    await connected.order("connect");

    for (const words of ["away1", "away2", "away3"])
      expect(await connected.heard(words)).toMatchObject({ wake: true });
    await connected.up();
    await stage.say({ in: "dm", text: "away4" });
    await connected.heard("away4");
    expect(await countHeard(/away\d/g)).toEqual(["away0", "away1", "away2", "away3", "away4"]);

    await callTool(world, "edit_message", { messageId: outcome.data.messageId, text: "after the break" });
    await expect.poll(posts).toMatchObject([{ text: "after the break" }]);
  });

  test("edits and deletions made while the connector is away arrive once", async ({ skip }) => {
    const { stage, gateway, connected } = world;
    skip(!stage.delete);
    const threadId = await stage.startThread();
    const said = [];
    for (const [n, where] of [{}, {}, {}, { threadId }, { threadId }].entries())
      said.push(await stage.say({ in: "group", text: `old${n}`, ...where }));
    await connected.heard("old4");
    await stage.edit(said[0], "live0");
    await until("the connector to save what it has heard", async () => {
      const saved = await connected.rig.store().hgetall("mcpl:server:chat:checkpoints");
      // Where the platform keeps its changes, there is nothing to save.
      return (
        stage.name === "xmpp" ||
        new RegExp(`heard.*${said[0].id}[^\\]]*editedAtMs`).test(Object.values(saved).join())
      );
    });
    await connected.order("disconnect");
    await until("the connector to end", () => connected.connectorPid() === undefined);
    for (const n of [1, 3]) await stage.edit(said[n], `new${n}`);
    for (const n of [2, 4]) await stage.delete!(said[n]);
    await connected.order("connect");

    const standing = async () =>
      (await gateway.call("history")).data.messages.flatMap(
        (message) => wordsOf(message).match(/^(old|new|live)\d$/)?.[0] ?? [],
      );
    await expect.poll(standing).toEqual(["live0", "new1", "new3"]);
    await connected.order("restart");
    await connected.up();
    await stage.delete!(said[0]);
    await expect.poll(standing).toEqual(["new1", "new3"]);
    expect(await countHeard(/(new|live)\d/g)).toEqual(["live0", "new1", "new3"]);
  });

  test("reactions added and taken back while the connector is away arrive once, to its own posts too", async () => {
    const { stage, gateway, connected } = world;
    const said = [];
    for (const text of ["kept", "taken back", "added"]) said.push(await stage.say({ in: "group", text }));
    const { posts } = await publish(world, { content: "any objections?" });
    said.push(await until("the post to show", () => posts()[0]));
    const reactions = async () =>
      (await gateway.events())
        .filter(({ tags }) => tags?.some((tag: string) => tag.startsWith("chat:reaction")))
        .map(({ messageId, tags, author }) => {
          expect(author.id).toBe(stage.authorIds.friend);
          const n = said.findIndex(({ id }) => id === messageId);
          return `${n}${tags.includes("chat:reaction") ? "+" : "-"}`;
        })
        .sort();
    for (const n of [0, 1]) await stage.react(said[n], "👍");
    await expect.poll(reactions).toEqual(["0+", "1+"]);
    const whileAway = async (act: () => Promise<unknown>) => {
      await connected.order("disconnect");
      await until("the connector to end", () => connected.connectorPid() === undefined);
      await act();
      await connected.order("connect");
    };
    // A post's receipt waits for the connector to save what it knows.
    await publish(world, { content: "back soon" });
    await whileAway(async () => {
      await stage.react(said[1], "👍", false);
      await stage.react(said[2], "👍");
    });
    await expect.poll(reactions).toEqual(["0+", "1+", "1-", "2+"]);
    // This time it has had no moment to save.
    await whileAway(() => stage.react(said[3], "👍"));
    await expect.poll(reactions).toEqual(["0+", "1+", "1-", "2+", "3+"]);
    await stage.react(said[1], "👍");
    await expect.poll(reactions).toEqual(["0+", "1+", "1+", "1-", "2+", "3+"]);
  });

  test("a revoked token takes the server down, and doctor names the fix", async () => {
    const { stage, gateway, connected } = world;
    onTestFinished(async () => {
      await stage.setRevoked(false);
      await connected.order("restart");
    });
    await stage.setRevoked(true);
    await expect.poll(reach).not.toBe("up");
    const ups = () => gateway.traces("server:reach").filter((trace) => trace.reach === "up").length;
    const before = ups();
    await expect.poll(() => connected.diagnosis()).toMatch(/is down[^]*(token|password)/i);
    await connected.order("restart");
    await expect.poll(reach).toBe("down");
    expect(ups()).toBe(before);
    await expect.poll(async () => (await gateway.health()).status).toBe("degraded");
    const shown = JSON.stringify([gateway.output, (await gateway.admin.get("/admin/servers")).body]);
    for (const secret of secretsOf(stage)) expect(shown).not.toContain(secret);
  });

  test("a platform socket that stays dead takes the server down, and its gap is filled later", async () => {
    const { stage, connected } = world;
    onTestFinished(() => stage.setReachable(true));
    stage.setReachable(false);
    await stage.say({ in: "group", text: "into the void" });
    await expect.poll(reach).not.toBe("up");
    stage.setReachable(true);
    await connected.order("restart");
    await connected.heard("into the void");
  });

  test("with kills, dropped sockets and failing posts under traffic, nothing is lost or doubled", async () => {
    const { stage, gateway, connected, group } = world;
    const said: string[] = [];
    const outcomes = new Map<string, Outcome | undefined>();
    const calm = new AbortController();
    onTestFinished(() => calm.abort());
    const keep = async (step: (serial: string, index: number) => Promise<unknown>) => {
      for (let index = 0; !calm.signal.aborted; index++) {
        await step(String(index).padStart(4, "0"), index);
        await sleep(BETWEEN_MESSAGES_MS);
      }
    };
    const traffic = Promise.all([
      keep(async (serial, index) => {
        await stage.say({
          in: index % 3 === 0 ? "dm" : "group",
          text: `in${serial}`,
          mention: index % 3 === 1,
        });
        said.push(`in${serial}`);
      }),
      keep(async (serial) => {
        const text = `out${serial}`;
        // No answer comes while the gateway is dead.
        outcomes.set(
          text,
          await gateway.call("channel_publish", { channelId: group, content: text }).catch(() => undefined),
        );
      }),
    ]);
    const posted = () => [...outcomes.values()].filter((outcome) => outcome?.code === "done").length;
    const flowing = async () => {
      const [postedBefore, next] = [posted(), `in${String(said.length + 1).padStart(4, "0")}`];
      await connected.heard(next);
      await until("posts to go out", () => posted() > postedBefore);
    };

    await flowing();
    stage.failPosts(...stage.postFaults.flatMap((fault) => [fault, undefined]));
    const postedBefore = posted();
    await until(
      "the faults to be used up",
      () => posted() > postedBefore + stage.postFaults.length + 1,
      60_000,
    );
    for (const strike of [
      () => connected.killConnector(),
      async () => stage.dropSocket(),
      () => gateway.restart(),
    ]) {
      await strike();
      await flowing();
    }
    calm.abort();
    await traffic;

    await expect.poll(async () => new Set(await countHeard(/in\d{4}/g)).size).toBe(said.length);
    expect(await countHeard(/in\d{4}/g)).toEqual(said);
    expect(await gateway.call("channel_publish", { channelId: group, content: "all calm" })).toMatchObject({
      code: "done",
    });
    await until("the last post to show", () => stage.posts().some(({ text }) => text === "all calm"));
    const wrong = [...outcomes].filter(([words, outcome]) => {
      const copies = stage.posts().filter(({ text }) => text === words).length;
      if (outcome?.effect === "done") return copies !== 1;
      return copies > (outcome?.effect === "none" ? 0 : 1);
    });
    expect(wrong).toEqual([]);
  }, 180_000);
}
