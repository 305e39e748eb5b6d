import { once } from "node:events";
import { createServer } from "node:http";
import { createServer as createTcpServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { listen, until, watchLink } from "./harness.js";

const TOKEN = "a secret/+token";

async function portOf(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return server.address().port;
}

test("the token goes in the query beside what is there, and never into an error or a trace", async () => {
  const server = await listen("websocket");
  const url = `${server.endpoint.url}?room=a%20b&token=old`;
  const headers = { Authorization: "Bearer header-secret" };
  const { link, traces } = watchLink({ ...server.endpoint, url, token: TOKEN, headers });
  link.connect();
  const { request, end } = await server.wire();
  expect(request.url).toBe("/mcpl?room=a%20b&token=a%20secret%2F%2Btoken");
  expect(request.headers.authorization).toBe("Bearer header-secret");
  expect(request.headers).not.toHaveProperty("sec-websocket-protocol");
  end(4001, `${TOKEN} ${request.url} header-secret`);
  expect(await until("the error", () => link.status.lastError)).toContain("refused token");
  expect(JSON.stringify([link.status, traces])).not.toContain("secret");
});

test("a redirect is not followed", async () => {
  const elsewhere = await listen("websocket");
  const redirect = createServer((_, response) =>
    response.writeHead(302, { location: elsewhere.endpoint.url }).end(),
  );
  const { link } = watchLink({
    kind: "websocket",
    url: `ws://127.0.0.1:${await portOf(redirect)}`,
    headers: {},
  });
  link.connect();
  expect(await until("the error", () => link.status.lastError)).toContain("302");
  expect(elsewhere.wires).toEqual([]);
});

test("mcpl:// speaks TLS even to loopback, and failed redials stay down", async () => {
  const firstBytes = [];
  const tcp = createTcpServer((socket) =>
    socket.once("data", (data) => {
      firstBytes.push(data[0]);
      socket.destroy();
    }),
  );
  const { link, reaches } = watchLink({
    kind: "websocket",
    url: `mcpl://127.0.0.1:${await portOf(tcp)}`,
    headers: {},
  });
  link.connect();
  await until("a redial", () => firstBytes.length > 1);
  const TLS_HANDSHAKE = 0x16;
  expect(firstBytes.slice(0, 2)).toEqual([TLS_HANDSHAKE, TLS_HANDSHAKE]);
  expect(reaches).toEqual(["down"]);
});

test("a disconnect ends a dial that hangs", async () => {
  const sockets = [];
  const port = await portOf(createTcpServer((socket) => sockets.push(socket.resume())));
  const { link } = watchLink({ kind: "websocket", url: `ws://127.0.0.1:${port}`, headers: {} });
  link.connect();
  const socket = await until("the dial", () => sockets[0]);
  await link.disconnect();
  await until("the socket to close", () => socket.destroyed);
  expect(link.status).toMatchObject({ reach: "gone", lastError: undefined });
});
