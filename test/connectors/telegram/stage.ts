import type { Chat, Message, MessageEntity, Update, User } from "grammy/types";
import type { BotPost, Person, Said, Saying, Stage } from "../stage.js";
import { BOT, BotApi, TOKEN, type Stored } from "./bot-api.js";

export const PEOPLE: Record<Person, User> = {
  friend: { id: 1001, is_bot: false, first_name: "Noor", username: "noor" },
  stranger: { id: 66606660, is_bot: false, first_name: "Mallory" },
};
export const GROUP: Chat.SupergroupChat = {
  id: -1002003004,
  type: "supergroup",
  title: "Ops",
  is_forum: true,
};

const now = () => Math.floor(Date.now() / 1000);
const saidAs = ({ chat, message_id }: Message): Said => ({ chatId: String(chat.id), id: String(message_id) });

function asPost(message: Stored): BotPost {
  const { text = "", entities = [] } = message;
  const styled = (style: MessageEntity["type"]) =>
    entities
      .filter(({ type }) => type === style)
      .map(({ offset, length }) => text.slice(offset, offset + length));
  return {
    ...saidAs(message),
    threadId: message.message_thread_id?.toString(),
    text,
    bold: styled("bold"),
    codeBlocks: styled("pre"),
    notifiesAll: false,
    file: message.upload,
  };
}

export type TelegramStage = Stage & { api: BotApi; sayRaw(chatId: number, fields: Partial<Message>): Said };

export async function startStage(): Promise<TelegramStage> {
  const api = new BotApi();
  api.chats.set(GROUP.id, GROUP);
  for (const { id, first_name, username } of Object.values(PEOPLE))
    api.chats.set(id, { id, type: "private", first_name, username });

  function sayRaw(chatId: number, fields: Partial<Message>, threadId?: string): Said {
    const message = api.store(chatId, threadId, { from: PEOPLE.friend, ...fields });
    api.send({ message: message as Update["message"] });
    return saidAs(message);
  }

  function contentOf({ text, mention, file }: Saying): Partial<Message> {
    const handle = `@${BOT.username}`;
    if (mention)
      return { text: `${handle} ${text}`, entities: [{ type: "mention", offset: 0, length: handle.length }] };
    if (!file) return { text };
    const file_id = `file${api.files.size}`;
    api.files.set(file_id, file.data);
    const stored = { file_id, file_unique_id: file_id, file_size: file.data.length };
    return file.mimeType.startsWith("image/")
      ? {
          photo: [
            { ...stored, file_id: "thumbnail", width: 1, height: 1 },
            { ...stored, width: 9, height: 9 },
          ],
        }
      : { document: { ...stored, file_name: file.name, mime_type: file.mimeType } };
  }

  return {
    api,
    sayRaw,
    name: "telegram",
    settings: { token: TOKEN, apiUrl: await api.listen() },
    authorIds: { friend: String(PEOPLE.friend.id), stranger: String(PEOPLE.stranger.id) },
    groupId: String(GROUP.id),
    longestText: 4096,
    broadcasts: ["@everyone", "@all"],
    has: { history: false, typing: true, replies: true },
    postFaults: ["429", "reset", "500", "refuse"],

    async say(saying) {
      const from = PEOPLE[saying.from ?? "friend"];
      const chatId = saying.in === "group" ? GROUP.id : from.id;
      const answered = saying.replyTo && {
        reply_to_message: { ...api.find(chatId, saying.replyTo), reply_to_message: undefined },
      };
      return sayRaw(chatId, { from, ...contentOf(saying), ...answered }, saying.threadId);
    },
    startThread: async () => sayRaw(GROUP.id, { forum_topic_created: { name: "A topic", icon_color: 0 } }).id,
    async edit({ chatId, id }, text) {
      const edited = Object.assign(api.find(chatId, id), { text, edit_date: now() });
      api.send({ edited_message: edited as Update["edited_message"] });
    },
    async react({ chatId, id }, emoji, isAdded = true) {
      const { chat, message_id } = api.find(chatId, id);
      const one = [{ type: "emoji", emoji } as const];
      const change = { old_reaction: isAdded ? [] : one, new_reaction: isAdded ? one : [] };
      api.send({ message_reaction: { chat, message_id, user: PEOPLE.friend, date: now(), ...change } });
    },

    posts: () => api.messages.filter(({ from }) => from?.id === BOT.id).map(asPost),
    reactionsOn: ({ chatId, id }) => api.find(chatId, id).botReactions ?? [],
    typingCount: () => api.counts.typing,
    downloadCount: () => api.counts.downloads,
    acknowledged: ({ id }) => !api.updates.some(({ message }) => String(message?.message_id) === id),

    failPosts: (...faults) => (api.faults = faults),
    dropSocket: () => api.dropPoll(),
    setReachable(reachable) {
      api.reachable = reachable;
      if (!reachable) api.dropPoll();
    },
    async setRevoked(revoked) {
      api.revoked = revoked;
      api.wake();
    },
    close: async () => api.close(),
  };
}
