import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { Webhook } from "standardwebhooks";
import { expect, onTestFinished, test } from "vitest";
import { commandsFor } from "../queue/commands.js";
import { sharedRig } from "../rig/index.js";

const { rig, gateway, server } = await sharedRig({ channels: ["ops"] });

/** `answer` gets the number of each delivery, from 1. */
async function startRuntime(deliver: string, answer: (count: number, response: ServerResponse) => void) {
  const secret = `whsec_${Buffer.alloc(24, 1).toString("base64")}`;
  const calls: { path?: string; event: any }[] = [];
  const runtime = createServer((request, response) => {
    void text(request).then((body) => {
      const event = new Webhook(secret).verify(body, request.headers as Record<string, string>);
      answer(calls.push({ path: request.url, event }), response);
    });
  }).listen(0, "127.0.0.1");
  await once(runtime, "listening");
  onTestFinished(() => runtime.close().closeAllConnections());
  const url = `http://127.0.0.1:${(runtime.address() as AddressInfo).port}/hook`;
  rig.configure(({ agents }) => (agents.ada.webhook = { url, secret, deliver }));
  expect((await gateway.admin.post("/admin/reload")).status).toBe(200);
  await server.ready();
  return calls;
}

test("over a real socket, an event is signed, and outlasts a hang-up and a redirect that isn't followed", async () => {
  const calls = await startRuntime("events", (count, response) => {
    if (count === 1) response.destroy();
    else response.writeHead(count === 2 ? 307 : 204, { location: "/elsewhere" }).end();
  });
  await server.push("bé");
  await expect.poll(() => gateway.events()).toEqual([]);
  expect(calls).toMatchObject(Array(3).fill({ path: "/hook", event: { content: [{ text: "bé" }] } }));
});

test("over a real socket, a turn's answer that is cut short fails it, and a whole one is spoken", async () => {
  await startRuntime("turns", (count, response) => {
    response.writeHead(200, { "content-type": "application/json" }).write(`{"text": "café ${count}"}`, () => {
      if (count === 1) response.destroy();
      else response.end();
    });
  });
  await server.mention("ops", "hi");
  await expect.poll(() => server.postedTexts("ops")).toEqual(["café 2"]);
  await expect.poll(() => gateway.events()).toEqual([]);
});

test("an event that the runtime keeps refusing degrades health, and doctor names it", async () => {
  const calls = await startRuntime("events", (_, response) => {
    response.writeHead(413).end();
  });
  await server.push("too large");
  await expect
    .poll(() => gateway.health())
    .toMatchObject({ status: "degraded", troubles: ["webhook-failing"] });
  const { stdout } = await commandsFor(rig)("doctor", "--url", gateway.url);
  expect(stdout).toMatch(new RegExp(`fail .*event ${calls[0].event.id}.*413`));
});
