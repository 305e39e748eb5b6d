import { randomUUID } from "node:crypto";
import { xml } from "@xmpp/client";
import type { BotPost, Person, PostFault, Said, Saying, Stage } from "../stage.js";
import { DOMAIN, passwordOf, ROOMS, startProsody } from "./prosody.js";
import { Relay } from "./relay.js";
import { stanzaIdIn, User, type Element } from "./user.js";

export const ROOM = `ops@${ROOMS}`;
export const BOT = `ada@${DOMAIN}`;

const body = (text: string) => xml("body", {}, text);
const store = () => xml("store", { xmlns: "urn:xmpp:hints" });
const passages = (text: string, pattern: RegExp) => [...text.matchAll(pattern)].map(([, inner]) => inner!);

/** What a client that had received these stanzas would show of the bot. */
function shownFrom(received: Element[], files: ReadonlyMap<string, Buffer>) {
  const posts: (BotPost & { senderId: string })[] = [];
  const reactions = new Map<string, string[]>();
  const styled = (text: string) => ({
    text,
    bold: passages(text, /\*(\S(?:.*?\S)?)\*/g),
    codeBlocks: passages(text, /^```.*\n([^]*?)\n```$/gm),
  });
  for (const stanza of received) {
    const { from = "", id: senderId } = stanza.attrs;
    const inRoom = from === `${ROOM}/ada`;
    if (!stanza.is("message") || !(inRoom || from.startsWith(`${BOT}/`))) continue;
    const [text, url] = [
      stanza.getChildText("body"),
      stanza.getChild("x", "jabber:x:oob")?.getChildText("url"),
    ];
    const [corrected, retracted, reacted] = ["replace", "retract", "reactions"].map((name) =>
      stanza.getChild(name),
    );
    const at = posts.findIndex(
      (post) => post.senderId === corrected?.attrs.id || post.id === retracted?.attrs.id,
    );
    if (reacted)
      reactions.set(
        reacted.attrs.id,
        reacted.getChildren("reaction").map((one) => one.text()),
      );
    else if (retracted) posts.splice(at, at === -1 ? 0 : 1);
    else if (corrected) Object.assign(posts[at] ?? {}, styled(text ?? ""));
    else if (text) {
      posts.push({
        chatId: inRoom ? ROOM : `noor@${DOMAIN}`,
        id: inRoom ? stanzaIdIn(stanza) : senderId,
        senderId,
        threadId: stanza.getChildText("thread") ?? undefined,
        ...styled(url ? "" : text),
        notifiesAll: false,
        file: url ? { name: url.replace(/.*\//, ""), data: files.get(url)! } : undefined,
      });
    }
  }
  return { posts, reactions };
}

export type XmppStage = Stage & { people: Record<Person, User>; stream: Relay };

export async function startStage(): Promise<XmppStage> {
  const [stream, web] = await Promise.all([new Relay().listen(), new Relay().listen()]);
  const prosody = await startProsody({
    users: ["ada", "noor", "mallory"],
    filesUrl: `http://127.0.0.1:${web.port}/`,
  });
  [stream.target, web.target] = [prosody.port, prosody.httpPort];
  const people = { friend: new User("noor", prosody.port), stranger: new User("mallory", prosody.port) };
  const { friend } = people;
  // It sends no presence and so gets no message. It only reads the ids in the bot's archive.
  const observer = new User("ada", prosody.port);
  await Promise.all([friend, people.stranger, observer].map((user) => user.client.start()));
  for (const user of Object.values(people)) {
    await user.client.send(xml("presence"));
    await user.join(ROOM);
  }

  let [faults, downloads]: [(PostFault | undefined)[], number] = [[], 0];
  stream.rewrite = (sent, client) =>
    sent.replaceAll(/(<message [^>]*type="groupchat"[^>]*>)(?=<body>)/g, (opening) => {
      const fault = faults.shift();
      if (fault === "reset") client.resetAndDestroy();
      return fault ? `${opening}<fault xmlns="urn:example:stage">${fault}</fault>` : opening;
    });
  web.rewrite = (sent) => {
    if (sent.startsWith("GET ")) downloads++;
    return sent;
  };

  const files = new Map<string, Buffer>();
  async function keepFileIn(stanza: Element) {
    const url = stanza.getChild("x", "jabber:x:oob")?.getChildText("url");
    if (!url?.includes(`:${web.port}/`)) return;
    const response = await fetch(url.replace(`:${web.port}/`, `:${prosody.httpPort}/`)).catch(
      () => undefined,
    );
    if (response) files.set(url, Buffer.from(await response.arrayBuffer()));
  }
  friend.client.on("stanza", (stanza) => void keepFileIn(stanza));

  const sent = new Map<string, Element>();
  const sendTo = ({ chatId }: Said, ...children: Element[]) =>
    chatId === ROOM ? friend.send(ROOM, "groupchat", ...children) : friend.send(BOT, "chat", ...children);
  const sharedId = ({ chatId, id }: Said) => (chatId === ROOM ? id : sent.get(id)?.attrs.id);

  async function contentOf(user: User, { text, mention, file, replyTo }: Saying): Promise<Element[]> {
    if (file) {
      const url = await user.upload(file.name, file.mimeType, file.data);
      return [body(url), xml("x", { xmlns: "jabber:x:oob" }, xml("url", {}, url))];
    }
    if (!replyTo) return [body(mention ? `ada: ${text}` : text)];
    const quote = `> 😀 ${sent.get(replyTo)?.getChildText("body") ?? "the bot's words"}\n`;
    const range = xml("body", { start: "0", end: String(Array.from(quote).length) });
    return [
      body(quote + text),
      xml("reply", { xmlns: "urn:xmpp:reply:0", id: replyTo }),
      xml("fallback", { xmlns: "urn:xmpp:fallback:0", for: "urn:xmpp:reply:0" }, range),
    ];
  }

  return {
    people,
    stream,
    name: "xmpp",
    settings: {
      jid: BOT,
      password: passwordOf("ada"),
      rooms: [ROOM],
      apiUrl: `xmpp://127.0.0.1:${stream.port}`,
    },
    authorIds: { friend: friend.address, stranger: people.stranger.address },
    groupId: ROOM,
    longestText: 8000,
    broadcasts: ["@everyone", "@all"],
    has: { history: true, typing: true, replies: true },
    postFaults: ["429", "reset", "refuse"],

    async say(saying) {
      const user = people[saying.from ?? "friend"];
      const thread = saying.threadId === undefined ? [] : [xml("thread", {}, saying.threadId)];
      const children = [...(await contentOf(user, saying)), ...thread];
      const inRoom = saying.in === "group";
      const stanza = await (inRoom
        ? user.send(ROOM, "groupchat", ...children)
        : user.send(BOT, "chat", ...children));
      const id = inRoom ? stanzaIdIn(stanza) : await observer.archiveIdOf(stanza);
      sent.set(id, stanza);
      return { chatId: inRoom ? ROOM : user.address, id };
    },
    startThread: async () => randomUUID(),
    async edit(said, text) {
      await sendTo(
        said,
        body(text),
        xml("replace", { xmlns: "urn:xmpp:message-correct:0", id: sent.get(said.id)?.attrs.id }),
      );
    },
    async delete(said) {
      await sendTo(
        said,
        xml("retract", { xmlns: "urn:xmpp:message-retract:1", id: sharedId(said) }),
        body("Retracted."),
        store(),
      );
    },
    async react(said, emoji, isAdded = true) {
      const all = isAdded ? [xml("reaction", {}, emoji)] : [];
      await sendTo(
        said,
        xml("reactions", { xmlns: "urn:xmpp:reactions:0", id: sharedId(said) }, ...all),
        store(),
      );
    },

    posts: () => shownFrom(friend.received, files).posts,
    reactionsOn: (said) => shownFrom(friend.received, files).reactions.get(sharedId(said)) ?? [],
    typingCount: () => friend.received.filter((stanza) => stanza.getChild("composing")).length,
    downloadCount: () => downloads,

    failPosts: (...next) => (faults = next),
    dropSocket: () => stream.drop(),
    setReachable(reachable) {
      stream.reachable = reachable;
      if (!reachable) stream.drop();
    },
    async setRevoked(revoked) {
      prosody.setPassword("ada", revoked ? "another" : passwordOf("ada"));
      if (revoked) stream.drop();
    },
    async close() {
      stream.close();
      web.close();
      await prosody.close();
    },
  };
}
