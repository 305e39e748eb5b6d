// The chat's MCPL side: an open channel sends all its messages, and a closed one only its mentions.
import { AGENT, CHANNELS } from "./chat.js";
import { RpcError, speakJsonRpc } from "./rpc.js";
import { callTool, listTools } from "./tools.js";

const FEATURE_SET = "chat.messaging";
const MOST_HISTORY = 500;
const CHANNEL_METHODS = ["register", "lifecycle", "publish", "incoming", "acknowledge", "typing"];

const MANIFEST = {
  version: "0.5",
  pushEvents: true,
  channels: Object.fromEntries(CHANNEL_METHODS.map((name) => [name, true])),
  featureSets: {
    [FEATURE_SET]: {
      description: "Read and write in the example chat",
      uses: ["pushEvents", ...CHANNEL_METHODS.map((name) => `channels.${name}`)],
    },
  },
};

const DESCRIPTORS = CHANNELS.map(({ id, label }) => ({
  id,
  label,
  type: "chat",
  direction: "bidirectional",
  address: { channelId: id },
  capabilities: {
    history: { maxMessages: MOST_HISTORY, supportsBeforeMessage: true },
    acknowledgment: { kind: "reaction", supportsValue: true },
    publish: { target: "exact" },
  },
}));

function descriptorOf(channelId) {
  const descriptor = DESCRIPTORS.find(({ id }) => id === channelId);
  if (!descriptor) throw new RpcError(-32023, `Unknown channel ${channelId}`);
  return descriptor;
}

const mentionsAgent = ({ text }) => /(?<!\w)@agent\b/i.test(text);

function toWire(message) {
  const { id, channelId, threadId, author, at, text } = message;
  const tags =
    author.id === AGENT.id
      ? ["chat:from-self"]
      : ["chat:from-human", mentionsAgent(message) ? "chat:mention" : "chat:ambient"];
  if (threadId) tags.push("chat:thread");
  return {
    channelId,
    messageId: id,
    threadId,
    author,
    timestamp: at,
    content: [{ type: "text", text }],
    tags,
  };
}

function toPush({ channelId, messageId, threadId, author, timestamp, content, tags }) {
  const origin = {
    mcplChannelId: channelId,
    messageId,
    threadId,
    authorId: author.id,
    authorName: author.name,
  };
  return { featureSet: FEATURE_SET, eventId: messageId, timestamp, origin, tags, payload: { content } };
}

export function connect(chat) {
  let grant = new Set();
  let markRegistered;
  const registered = new Promise((resolve) => (markRegistered = resolve));

  const request = speakJsonRpc({
    initialize: () => ({
      protocolVersion: "2024-11-05",
      serverInfo: { name: "example-chat", version: "1.0.0" },
      capabilities: { tools: {}, experimental: { mcpl: MANIFEST } },
    }),
    ping: () => ({}),
    "featureSets/update"({ effectiveCapabilities = [] }) {
      grant = new Set(effectiveCapabilities);
      // The receipt has to leave first.
      setImmediate(() =>
        markRegistered(send("channels.register", "channels/register", { channels: DESCRIPTORS })),
      );
      return { accepted: true };
    },
    "channels/list": () => ({ channels: DESCRIPTORS }),
    "channels/open"({ channelId, address, history }) {
      const channel = descriptorOf(channelId ?? address?.channelId);
      chat.mark(chat.open, channel.id, true);
      if (!history) return { channel };
      const limit = Math.min(history.limit, MOST_HISTORY);
      return { channel, history: chat.history(channel.id, limit, history.beforeMessageId).map(toWire) };
    },
    "channels/close"({ channelId }) {
      chat.mark(chat.open, descriptorOf(channelId).id, false);
      return { closed: true };
    },
    "channels/publish"({ channelId, threadId, content }) {
      const text = content.flatMap((block) => (block.type === "text" ? [block.text] : [])).join("\n");
      const { message, refused } = chat.post({ channelId, threadId, author: AGENT, text });
      return message
        ? { delivered: true, messageId: message.id, threadId }
        : { delivered: false, reason: refused };
    },
    "channels/acknowledge"({ channelId, messageId, value = "👀" }) {
      const message = chat.find(channelId, messageId);
      if (!message) return { acknowledged: false, reason: "There is no such message." };
      chat.react(message, value);
      return { acknowledged: true, representation: value };
    },
    "channels/typing": ({ channelId, op }) => chat.mark(chat.typing, channelId, op !== "stop"),
    "tools/list": () => ({ tools: listTools() }),
    "tools/call": ({ name, arguments: input = {} }) => callTool(chat, name, input),
  });

  async function send(capability, method, params) {
    if (!grant.has(capability)) return;
    await request(method, params).catch((error) => console.error(`${method} was refused: ${error.message}`));
  }

  async function deliver(message) {
    await registered;
    if (chat.open.has(message.channelId)) {
      await send("channels.incoming", "channels/incoming", { messages: [toWire(message)] });
    } else if (mentionsAgent(message)) {
      await send("pushEvents", "push/event", toPush(toWire(message)));
    }
  }

  chat.on("message", (message) => {
    if (message.author.id !== AGENT.id) void deliver(message);
  });
}
