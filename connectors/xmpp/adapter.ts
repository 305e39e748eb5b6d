import { xml } from "@xmpp/client";
import { unicodeOf } from "../core/emoji.js";
import { beforeActing, Refused } from "../core/errors.js";
import type { Adapter, Chat, MessageRef, Place } from "../core/platform.js";
import type { Connection, Element } from "./connection.js";
import type { Conversations } from "./conversations.js";
import type { Files } from "./files.js";
import { format } from "./format.js";
import { NS } from "./namespaces.js";
import type { Room } from "./room.js";
import { messageTo, sendToPerson, sendToRoom } from "./sending.js";

interface Parts {
  connection: Connection;
  rooms: ReadonlyMap<string, Room>;
  conversations: Conversations;
  files: Files;
  chats: Chat[];
}

const body = (text: string) => xml("body", {}, text);
/** Servers archive a stanza without a body only when asked to. */
const store = () => xml("store", { xmlns: NS.hints });

export function adapterFor({ connection, rooms, conversations, files, chats }: Parts): Adapter<string> {
  const { self } = connection;

  /** Gives the id that the agent knows it by. */
  async function send(place: Place, ...children: Element[]): Promise<string | undefined> {
    const message = messageTo(place, ...children);
    const room = rooms.get(place.chat.id);
    if (room) return conversations.read(await sendToRoom(connection, room, message))?.id;
    await sendToPerson(connection, message);
    return conversations.read(message)?.id;
  }

  async function post(place: Place, ...children: Element[]): Promise<string> {
    const id = await send(place, ...children);
    if (id === undefined) throw new Error("the room sent it back empty");
    return id;
  }

  /** In a room most references use the room's id, if it gave one. In a DM, and in any correction, they use the sender's. */
  async function idsOf(message: MessageRef) {
    const { id, archiveId, senderId = id } = await beforeActing(() => conversations.identify(message));
    return { senderId, sharedId: message.chat.kind === "group" ? archiveId : senderId };
  }

  return {
    selfId: self,
    format,
    chats: () => Promise.resolve(chats),
    chatsActiveSince: (sinceMs) => conversations.dmsSince(sinceMs),
    missed: (chat, sinceMs) => conversations.missed(chat, sinceMs),
    history: (chat, limit, before) => conversations.history(chat, limit, before),
    postText: (target, text) => post(target, body(text)),
    async postFile(target, file) {
      const url = await beforeActing(() => files.upload(file));
      return post(target, body(url), xml("x", { xmlns: NS.outOfBand }, xml("url", {}, url)));
    },
    async edit(message, text) {
      const { senderId } = await idsOf(message);
      await send(message, body(text), xml("replace", { xmlns: NS.correction, id: senderId }));
    },
    async delete(message) {
      const { senderId, sharedId = senderId } = await idsOf(message);
      const fallback = xml("fallback", { xmlns: NS.fallback, for: NS.retraction });
      const retraction = xml("retract", { xmlns: NS.retraction, id: sharedId });
      await send(message, retraction, fallback, body("[An earlier message was retracted.]"), store());
    },
    async react(message, written, remove) {
      const emoji = unicodeOf(written);
      if (emoji === undefined) throw new Refused("that isn't an emoji");
      const { sharedId } = await idsOf(message);
      if (sharedId === undefined)
        throw new Refused("the room gave that message no id, so it can't be reacted to");
      const others = (
        await beforeActing(() => conversations.reactionsOf(message.chat, message.id, self))
      ).filter((one) => one !== emoji);
      const all = remove ? others : [...others, emoji];
      const reactions = all.map((one) => xml("reaction", {}, one));
      await send(message, xml("reactions", { xmlns: NS.reactions, id: sharedId }, ...reactions), store());
      conversations.setReactions(message.chat, message.id, self, all);
    },
    async typing(place, active) {
      const state = xml(active ? "composing" : "active", { xmlns: NS.chatStates });
      await connection.send(messageTo(place, state, xml("no-store", { xmlns: NS.hints })));
    },
    close: () => connection.close(),
  };
}
