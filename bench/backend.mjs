// The server behind every gateway in the benchmarks: plain MCP to a plain client, MCPL to an MCPL host.
// CHANNELS: how many it lists. OPEN: they start open. DELAY_MS: the time a request takes. SERIAL: one at a time.
// WS_PORT: serve WebSocket there instead of stdio. HOLD: it lists nothing until its `register` tool is called.
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const { CHANNELS = "0", OPEN, DELAY_MS = "0", SERIAL, WS_PORT, HOLD } = process.env;
const MANIFEST = { version: "0.5", pushEvents: true, channels: true };
const channelId = (n) => `c${n % Number(CHANNELS)}`;
const textResult = (text) => ({ content: [{ type: "text", text }] });
const counts = {
  posts: 0,
  misordered: 0,
  opens: 0,
  closes: 0,
  sent: 0,
  accepted: 0,
  listed: 0,
  reconcileMs: 0,
};
const opened = new Set();
const lastPosts = new Map();
let listedAtMs;
let onAllOpened;

const messageOf = (n, content, tags) => ({
  channelId: channelId(n),
  messageId: `m${process.pid}-${n}`,
  author: { id: "u1", name: "Someone" },
  timestamp: new Date().toISOString(),
  content,
  tags,
});

/** Its number; if `stamped`, the time on the clock that all processes share; and an image of `imageChars`. */
function contentOf(n, { chars = 40, stamped, imageChars }) {
  const text = `#${n}#${stamped ? `@${process.hrtime.bigint()}@` : ""}`.padEnd(chars, ".");
  const image = imageChars ? [{ type: "image", mimeType: "image/png", data: "A".repeat(imageChars) }] : [];
  return [{ type: "text", text }, ...image];
}

/** Posts that start with `~number` must come in rising order in each channel. */
function publish({ channelId: id, content: [{ text }] }) {
  if (text[0] === "~") {
    const number = parseInt(text.slice(1));
    if (number <= lastPosts.get(id)) counts.misordered++;
    lastPosts.set(id, number);
  }
  return { delivered: true, messageId: `p${process.pid}-${++counts.posts}` };
}

function open({ channelId: id, history }) {
  counts.opens++;
  if (!opened.has(id) && opened.add(id).size === counts.listed) {
    counts.reconcileMs = performance.now() - listedAtMs;
    onAllOpened?.();
  }
  const earlier = (_, n) => ({ ...messageOf(n, contentOf(n, {})), channelId: id });
  return {
    channel: { id },
    history: history?.beforeMessageId && Array.from({ length: history.limit }, earlier),
  };
}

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

  const report = () => textResult(JSON.stringify({ ...counts, opened: opened.size }));

  /** Sends `count` messages, `perRequest` at a time, and answers when each has been answered. */
  async function flood({ count, inFlight, perRequest = 1, tags = ["chat:ambient"], ...shape }) {
    const last = counts.sent + count;
    const sendMore = async () => {
      while (counts.sent < last) {
        const messages = [];
        while (messages.length < perRequest && counts.sent < last)
          messages.push(messageOf(++counts.sent, contentOf(counts.sent, shape), tags));
        const { result, error } = await request("channels/incoming", { messages });
        for (const verdict of result?.results ?? [error]) {
          if (verdict.accepted) counts.accepted++;
          else counts.refusal = verdict;
        }
      }
    };
    await Promise.all(Array.from({ length: inFlight }, sendMore));
    return report();
  }

  async function register({ from = 0, count = Number(CHANNELS) }) {
    const descriptor = (_, n) => ({
      id: `c${from + n}`,
      type: "bench",
      label: `#room-${from + n}`,
      initiallyOpen: !!OPEN,
    });
    opened.clear();
    const { result } = await request("channels/register", {
      channels: Array.from({ length: count }, descriptor),
    });
    listedAtMs = performance.now();
    counts.listed = result.results.filter(({ accepted }) => accepted).length;
    counts.refusal = result.results.find(({ accepted }) => !accepted);
    return report();
  }

  /** A long poll, since asking often would slow what is being timed. */
  async function awaitOpens({ count }) {
    if (opened.size !== count)
      await Promise.race([new Promise((resolve) => (onAllOpened = resolve)), sleep(1000)]);
    return report();
  }

  const tools = {
    awaitOpens,
    echo: ({ text }) => textResult(text),
    long: ({ chars }) => textResult("x".repeat(chars)),
    counts: report,
    flood,
    register,
  };
  const methods = {
    initialize: ({ protocolVersion, capabilities }) => ({
      protocolVersion,
      serverInfo: { name: "bench", version: "1.0.0" },
      capabilities: { tools: {}, experimental: capabilities.experimental?.mcpl && { mcpl: MANIFEST } },
    }),
    "featureSets/update"() {
      if (!HOLD) setImmediate(() => void register({}));
      return { accepted: true };
    },
    ping: () => ({}),
    "tools/list": () => ({
      tools: Object.keys(tools).map((name) => ({ name, inputSchema: { type: "object" } })),
    }),
    "tools/call": ({ name, arguments: args }) => tools[name](args),
    "channels/open": open,
    "channels/close": () => ({ closed: ++counts.closes > 0 }),
    "channels/acknowledge": () => ({ acknowledged: true }),
    "channels/publish": publish,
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
      waiting.get(frame.id)?.(frame);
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
  process.stdin.resume().on("end", () => process.exit());
  const server = new WebSocketServer({ host: "127.0.0.1", port: Number(WS_PORT) }, () =>
    console.log("listening"),
  );
  server.on("connection", (socket) => {
    const receive = serve((frames) => frames.forEach((frame) => socket.send(frame)));
    socket.on("message", (data) => receive(Buffer.from(data).toString()));
  });
} else {
  const receive = serve((frames) => process.stdout.write(`${frames.join("\n")}\n`));
  createInterface({ input: process.stdin }).on("line", receive);
}
