import { RateLimited, Refused } from "../core/errors.js";
import { inOrder } from "../core/in-order.js";
import type { Platform, Warning } from "../core/platform.js";
import { Api, type Settings } from "./api.js";
import { Directory } from "./directory.js";
import { Events } from "./events.js";
import { format, type SlackText } from "./format.js";
import { History } from "./history.js";
import { identify, requireSameApp } from "./identity.js";
import { Reader } from "./messages.js";
import { posting } from "./posting.js";
import { requireSocketMode, Socket } from "./socket.js";

/** The socket belongs to the app token and outlives the bot's, and Slack's event about that can be missed. */
export const TOKEN_CHECK_MS = 60_000;

const SHARED_APP: Warning = {
  level: "fail",
  text: "The Slack app has another socket, which takes some of its events. Messages come late, from history, and edits and reactions may be lost.",
  fix: "Stop any other program that uses this app. A socket left by a broken connection expires by itself.",
};

export const platform: Platform<Settings, SlackText> = {
  async connect(settings, listener) {
    const api = new Api(settings);
    const self = await identify(api);
    const directory = new Directory(api, self, listener);
    const reader = new Reader(api, self, directory, listener);
    const history = new History(api, directory, reader);
    const events = new Events(self, directory, reader, history, listener);

    const take = inOrder(listener);
    const socket = new Socket(settings, {
      event: (event, acknowledge) => take(() => events.read(event), acknowledge),
      lost: (error) => listener.failed(error),
      shared: (isShared) => listener.warn("shared-app", isShared ? SHARED_APP : undefined),
      missed: () => listener.resumed(true),
    });
    const hello = await socket.open();
    await requireSameApp(api, self, hello.connection_info?.app_id);

    const tokenCheck = setInterval(() => {
      identify(api).catch((error: unknown) => {
        if (error instanceof Refused && !(error instanceof RateLimited)) listener.failed(error);
      });
    }, TOKEN_CHECK_MS);

    return {
      selfId: self.userId,
      format,
      chats: () => directory.chats(),
      ...posting(api, history),
      history: (chat, limit, before) => history.before(chat, limit, before),
      missed: (chat, sinceMs) => history.since(chat, sinceMs),
      findAgain: (place, ids) => history.findAgain(place, ids),
      person: (id) => directory.person(id),
      close() {
        clearInterval(tokenCheck);
        return socket.close();
      },
    };
  },

  async check(settings) {
    const self = await identify(new Api(settings));
    // This only gets an address for a socket. Events go to sockets that are open.
    requireSocketMode(await new Api(settings, "appToken").read((slack) => slack.apps.connections.open()));
    return {
      account: `@${self.name} in ${self.team}`,
      nextSteps: [`In Slack, send @${self.name} a DM, or add it to a channel with /invite @${self.name}.`],
    };
  },
};
