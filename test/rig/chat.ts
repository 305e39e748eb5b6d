import { RpcError } from "./session.js";

/** A channel's id, or the fields of its descriptor that matter to the test. */
export type ChannelSpec = string | ({ id: string } & Record<string, any>);

export interface Post {
  channelId: string;
  /** The text blocks, joined by newlines. */
  text: string;
  content: any[];
  threadId?: string | null;
  messageId: string;
}

/** Channel `ops` is labelled `#ops`, goes both ways and has history. */
export function descriptor(spec: ChannelSpec) {
  const fields = typeof spec === "string" ? { id: spec } : spec;
  return {
    type: "chat",
    label: `#${fields.id}`,
    direction: "bidirectional",
    address: { channelId: fields.id },
    capabilities: { history: { maxMessages: 500, supportsBeforeMessage: true } },
    ...fields,
  } as { id: string } & Record<string, any>;
}

/** The platform behind a Connector. It outlives every connection, as a real one does. */
export class Chat {
  readonly channels = new Map<string, ReturnType<typeof descriptor>>();
  readonly posts: Post[] = [];
  #history = new Map<string, any[]>();
  #count = 0;
  #lastMs = 0;

  put(specs: ChannelSpec[]) {
    const descriptors = specs.map(descriptor);
    for (const channel of descriptors) this.channels.set(channel.id, channel);
    return descriptors;
  }

  channel(id: string) {
    const channel = this.channels.get(id);
    if (!channel) throw new RpcError(-32023, `Unknown channel: ${id}`);
    return channel;
  }

  /** Adds a message to a channel's history and returns it. `fields` replace the message's own. */
  write(channelId: string, text: string, fields: Record<string, any> = {}) {
    this.#lastMs = Math.max(Date.now(), this.#lastMs + 1);
    const message = {
      channelId,
      messageId: `m${++this.#count}`,
      author: { id: "u1", name: "Noor" },
      timestamp: new Date(this.#lastMs).toISOString(),
      content: [{ type: "text", text }],
      tags: ["chat:ambient"],
      ...fields,
    };
    this.history(channelId).push(message);
    return message as typeof message & Record<string, any>;
  }

  /** Oldest first, the gateway's own posts included. */
  history(channelId: string): any[] {
    if (!this.#history.has(channelId)) this.#history.set(channelId, []);
    return this.#history.get(channelId)!;
  }

  backscroll(channelId: string, { limit, beforeMessageId }: { limit: number; beforeMessageId?: string }) {
    const all = this.history(channelId);
    const before = all.findIndex((message) => message.messageId === beforeMessageId);
    const earlier = before < 0 ? all : all.slice(0, before);
    return {
      history: earlier.slice(Math.max(0, earlier.length - limit)),
      historyTruncated: earlier.length > limit,
    };
  }

  publish({ channelId, content, threadId }: Omit<Post, "text" | "messageId">) {
    const exact = this.channel(channelId).capabilities?.publish?.target === "exact";
    const text = content.flatMap((block) => (block.type === "text" ? [block.text] : [])).join("\n");
    const author = { id: "bot", name: "Bot" };
    const tags = ["chat:from-self"];
    const { messageId } = this.write(channelId, text, {
      author,
      content,
      tags,
      threadId: threadId ?? undefined,
    });
    this.posts.push({ channelId, text, content, threadId, messageId });
    return { delivered: true, messageId, threadId: exact ? threadId : undefined };
  }
}
