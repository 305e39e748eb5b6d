// The server behind every gateway in the benchmarks: plain MCP to a plain client, MCPL to an MCPL host.
// CHANNELS: how many it lists. OPEN: they start open. DELAY_MS: the time a request takes. SERIAL: one at a time.
// WS_PORT: serve WebSocket there instead of stdio.
import { createInterface } from "node:readline";

const { CHANNELS = "0", OPEN, DELAY_MS = "0", SERIAL, WS_PORT } = process.env;
const MANIFEST = { version: "0.5", pushEvents: true, channels: true };
const channelId = (n) => `c${n % Number(CHANNELS)}`;
const textResult = (text) => ({ content: [{ type: "text", text }] });
const counts = { posts: 0, opens: 0, closes: 0, sent: 0, accepted: 0 };

function serve(write) {
  let frames = [];
  let lastId = 0;
  let line = Promise.resolve();
  const waiting = new Map();

  const send = (frame) => {
    if (frames.push(JSON.stringify(frame)) > 1) return;
    process.nextTick(() => {
      write(frames);
      frames = [];
    });
  };
  const request = (method, params) =>
    new Promise((resolve) => {
      waiting.set(++lastId, resolve);
      send({ jsonrpc: "2.0", id: lastId, method, params });
    });

  /** Sends `count` messages, one to a request, and answers when each has been answered. */
  async function flood({ count, inFlight, chars = 40, tags = ["chat:ambient"] }) {
    const last = counts.sent + count;
    const sendMore = async () => {
      while (counts.sent < last) {
        const n = ++counts.sent;
        const message = {
          channelId: channelId(n),
          messageId: `m${process.pid}-${n}`,
          author: { id: "u1", name: "Someone" },
          timestamp: new Date().toISOString(),
          content: [{ type: "text", text: `#${n}#`.padEnd(chars, ".") }],
          tags,
        };
        const answer = await request("channels/incoming", { messages: [message] });
        if (answer?.results[0].accepted) counts.accepted++;
      }
    };
    await Promise.all(Array.from({ length: inFlight }, sendMore));
    return textResult(JSON.stringify(counts));
  }

  const tools = {
    echo: ({ text }) => textResult(text),
    counts: () => textResult(JSON.stringify(counts)),
    flood,
  };
  const descriptor = (_, n) => ({
    id: channelId(n),
    type: "bench",
    label: `#room-${n}`,
    initiallyOpen: !!OPEN,
  });
  const register = () =>
    request("channels/register", { channels: Array.from({ length: Number(CHANNELS) }, descriptor) });
  const methods = {
    initialize: ({ protocolVersion, capabilities }) => ({
      protocolVersion,
      serverInfo: { name: "bench", version: "1.0.0" },
      capabilities: { tools: {}, experimental: capabilities.experimental?.mcpl && { mcpl: MANIFEST } },
    }),
    "featureSets/update"() {
      setImmediate(() => void register());
      return { accepted: true };
    },
    ping: () => ({}),
    "tools/list": () => ({
      tools: Object.keys(tools).map((name) => ({ name, inputSchema: { type: "object" } })),
    }),
    "tools/call": ({ name, arguments: args }) => tools[name](args),
    "channels/open"({ channelId: id }) {
      counts.opens++;
      return { channel: { id } };
    },
    "channels/close": () => ({ closed: ++counts.closes > 0 }),
    "channels/publish": () => ({ delivered: true, messageId: `p${process.pid}-${++counts.posts}` }),
  };

  function answer({ id, method, params }) {
    if (!methods[method])
      return send({ jsonrpc: "2.0", id, error: { code: -32601, message: "Method not found" } });
    const result = methods[method](params);
    if (result instanceof Promise) void result.then((late) => send({ jsonrpc: "2.0", id, result: late }));
    else send({ jsonrpc: "2.0", id, result });
  }

  return (text) => {
    const frame = JSON.parse(text);
    if (!frame.method) {
      waiting.get(frame.id)?.(frame.result);
      return void waiting.delete(frame.id);
    }
    if (frame.id === undefined) return;
    if (DELAY_MS === "0" || !frame.method.startsWith("channels/")) return answer(frame);
    const slowly = () =>
      new Promise((resolve) => setTimeout(resolve, Number(DELAY_MS))).then(() => answer(frame));
    if (SERIAL) line = line.then(slowly);
    else void slowly();
  };
}

if (WS_PORT) {
  const { WebSocketServer } = await import("ws");
  new WebSocketServer({ host: "127.0.0.1", port: Number(WS_PORT) }).on("connection", (socket) => {
    const receive = serve((frames) => frames.forEach((frame) => socket.send(frame)));
    socket.on("message", (data) => receive(Buffer.from(data).toString()));
  });
} else {
  const receive = serve((frames) => process.stdout.write(`${frames.join("\n")}\n`));
  createInterface({ input: process.stdin }).on("line", receive);
}
