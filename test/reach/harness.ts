import { once } from "node:events";
import { createServer } from "node:net";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";
import { WebSocketServer } from "ws";
import { nextTurn, sleep, systemClock } from "../../util/clock.js";
import { systemRandom } from "../../util/random.js";
import { ManagedLink } from "../../reach/managed-link.js";
import { until } from "../rig/until.js";

export { until };
export const TRANSPORTS = ["stdio", "websocket"];
export const fixture = (name) => fileURLToPath(new URL(name, import.meta.url));

export const MANIFEST = {
  version: "0.5",
  pushEvents: true,
  channels: true,
  featureSets: { chat: { uses: ["pushEvents", "channels.incoming"] } },
};

export const nodeEndpoint = (args, env = {}) => ({
  kind: "stdio",
  command: process.execPath,
  args,
  env,
  cwd: fixture("."),
});

export const settingsFor = (endpoint, overrides = {}) => ({
  id: "acme",
  endpoint,
  assume: [],
  channels: { allow: ["*"], open: [] },
  tools: { allow: ["*"], deny: [] },
  reconnect: true,
  strict: false,
  streaming: false,
  requestTimeoutMs: 30_000,
  policyTimeoutMs: 30_000,
  pingIntervalMs: 30_000,
  catchUp: 0,
  ...overrides,
});

/** Real time, through which a test can `skip` ahead instead of waiting. */
function skippingClock() {
  let skippedMs = 0;
  const monotonicMs = () => performance.now() + skippedMs;
  const timers = new Set<() => void>();
  const after = (ms, callback) => {
    const dueMs = monotonicMs() + ms;
    let timer;
    const cancel = () => (clearTimeout(timer), timers.delete(set));
    const set = () => {
      clearTimeout(timer);
      timer = setTimeout(() => (cancel(), callback()), Math.max(0, dueMs - monotonicMs()));
    };
    timers.add(set);
    set();
    return cancel;
  };
  /** Resolves once the timers that fell due have had their effect. */
  const skip = async (ms) => {
    skippedMs += ms;
    for (const set of timers) set();
    await sleep(systemClock, 1);
    await nextTurn(systemClock);
  };
  return { ...systemClock, monotonicMs, after, skip };
}

/** A link that isn't connected yet, with a record of all that it tells its users. */
export function watchLink(endpoint, overrides = {}, clock = skippingClock()) {
  const seen = { traces: [], reaches: [], events: [], handled: [], lease: { held: true }, backlog: {} };
  const link = new ManagedLink(settingsFor(endpoint, overrides), {
    clock,
    random: systemRandom,
    trace: (event) => void seen.traces.push(event),
    mayAct: () => seen.lease.held,
    whenRoom: () => seen.backlog.room,
  });
  onTestFinished(() => link.disconnect());
  link.on("reach", ({ reach }) => seen.reaches.push(reach));
  for (const event of ["up", "grant", "drop", "settings"]) link.on(event, () => seen.events.push(event));
  const record = (method, inbound) =>
    link.handle(method, {
      ...inbound,
      handle(params, from) {
        seen.handled.push({ method, params, grant: [...from.connection.grant], reach: link.status.reach });
        return { accepted: true };
      },
    });
  record("push/event", { capability: "pushEvents", namesFeatureSet: true });
  record("channels/incoming", { capability: "channels.incoming" });
  record("channels/register", { capability: "channels.register", answerEarly: () => ({ early: true }) });
  record("model/info", { capability: "modelInfo" });
  return {
    ...seen,
    link,
    skip: (ms) => clock.skip(ms),
    up: () => until("the link to be up", () => link.connection),
    reach: (reach) => until(`the link to be ${reach}`, () => link.status.reach === reach),
    traced: (type) => seen.traces.filter((event) => event.type === type),
  };
}

/** The server's end of one connection, which the test speaks for. */
class Wire {
  received = [];
  #taken = new Set();
  #lastId = 0;

  /** `write` takes lines, and sends them so that they are read together. */
  constructor(parts) {
    Object.assign(this, parts);
  }

  send(...messages) {
    this.write(messages.map((message) => JSON.stringify({ jsonrpc: "2.0", ...message })));
  }

  /** The next call of this method that no earlier `next` returned. */
  async next(method) {
    const call = await until(method, () =>
      this.received.find((message) => message.method === method && !this.#taken.has(message)),
    );
    this.#taken.add(call);
    return call;
  }

  answerTo(id) {
    return until(`the answer to ${id}`, () => this.received.find((m) => m.id === id && !m.method));
  }

  ask(method, params = {}) {
    const id = `s${++this.#lastId}`;
    this.send({ id, method, params });
    return this.answerTo(id);
  }

  async answer(method, result) {
    const call = await this.next(method);
    this.send({ id: call.id, result });
    return call;
  }

  greet(mcpl = MANIFEST) {
    return this.answer("initialize", { capabilities: { tools: {}, experimental: { mcpl } } });
  }

  accept() {
    return this.answer("featureSets/update", { accepted: true });
  }

  methods() {
    return this.received.flatMap(({ method }) => method ?? []);
  }
}

/** Listens on loopback for a link's connections, made by a real child or a real WebSocket. */
export async function listen(transport) {
  const wires = [];
  const accept = (parts) => wires[wires.push(new Wire(parts)) - 1];
  let server;
  if (transport === "stdio") {
    server = createServer({ noDelay: true }, (socket) => {
      const wire = accept({
        write: (lines) => socket.write(`${lines.join("\n")}\n`),
        end: () => socket.end(),
      });
      createInterface({ input: socket })
        .on("line", (line) => wire.received.push(JSON.parse(line)))
        .on("error", () => {});
    }).listen(0, "127.0.0.1");
  } else {
    server = new WebSocketServer({ port: 0, host: "127.0.0.1" }).on("connection", (ws, request) => {
      const write = (lines) => {
        request.socket.cork();
        for (const line of lines) ws.send(line);
        request.socket.uncork();
      };
      const wire = accept({ write, end: (code, reason) => ws.close(code, reason), request });
      ws.on("message", (data: Buffer) => wire.received.push(JSON.parse(data.toString())));
    });
  }
  await once(server, "listening");
  onTestFinished(() => void server.close());
  const { port } = server.address();
  const endpoint =
    transport === "stdio"
      ? nodeEndpoint([fixture("pipe.mjs"), String(port)])
      : { kind: "websocket", url: `ws://127.0.0.1:${port}/mcpl`, headers: {} };
  return { endpoint, wires, wire: (index = 0) => until(`connection ${index}`, () => wires[index]) };
}

/** A link whose transport is open, and whose `initialize` is still unanswered. */
export async function dialed(overrides = {}, transport = "websocket") {
  const server = await listen(transport);
  const watched = watchLink(server.endpoint, overrides);
  watched.link.connect();
  return { ...watched, server, wire: await server.wire() };
}

export async function connected(overrides = {}, transport = "websocket", manifest = MANIFEST) {
  const rig = await dialed(overrides, transport);
  await rig.wire.greet(manifest);
  const policy = (await rig.wire.accept()).params;
  return { ...rig, policy, connection: await rig.up() };
}
