import { EventEmitter } from "node:events";
import { appendFileSync, readFileSync } from "node:fs";

export const CHANNELS = [
  { id: "chat:general", label: "#general" },
  { id: "chat:ops", label: "#ops" },
  { id: "chat:random", label: "#random" },
];

export const AGENT = { id: "agent", name: "agent" };

/** The chat itself, with no MCPL in it. Emits `message` for each new one, and `change` for anything. */
export class Chat extends EventEmitter {
  /** What the agent is doing belongs to this process, and is lost with it. */
  open = new Set();
  typing = new Set();
  #messages = new Map();
  #file;

  constructor(file) {
    super();
    this.setMaxListeners(0); // One for each open page.
    this.#file = file;
    for (const line of readFileSync(file, { encoding: "utf8", flag: "a+" }).split("\n")) {
      if (line === "") continue;
      const message = JSON.parse(line);
      this.#messages.set(message.id, message);
    }
  }

  get messages() {
    return [...this.#messages.values()];
  }

  find(channelId, messageId) {
    const message = this.#messages.get(messageId);
    return message?.channelId === channelId ? message : undefined;
  }

  /** Oldest first. */
  history(channelId, limit, beforeMessageId) {
    const all = this.messages.filter((message) => message.channelId === channelId);
    const end = beforeMessageId ? all.findIndex(({ id }) => id === beforeMessageId) : all.length;
    return all.slice(Math.max(0, end - limit), Math.max(0, end));
  }

  /** A thread is named by the id of its first message. Returns why not, or the message. */
  post({ channelId, threadId, author, text }) {
    if (!CHANNELS.some(({ id }) => id === channelId)) return { refused: "There is no such channel." };
    if (text.trim() === "") return { refused: "A message needs some text." };
    const root = threadId && this.find(channelId, threadId);
    if (threadId && (!root || root.threadId)) return { refused: "There is no such thread." };

    const id = `m${this.#messages.size + 1}`;
    const message = {
      id,
      channelId,
      threadId: root ? root.id : undefined,
      author,
      text,
      at: new Date().toISOString(),
    };
    this.#save(message);
    this.emit("message", message);
    return { message };
  }

  react(message, reaction) {
    this.#save({ ...message, reaction });
  }

  mark(set, channelId, isOn) {
    if (isOn) set.add(channelId);
    else set.delete(channelId);
    this.emit("change");
  }

  #save(message) {
    appendFileSync(this.#file, `${JSON.stringify(message)}\n`);
    this.#messages.set(message.id, message);
    this.emit("change");
  }
}
