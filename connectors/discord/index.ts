import { inOrder } from "../core/in-order.js";
import type { Platform } from "../core/platform.js";
import { Api, type Settings } from "./api.js";
import { identify, inviteLink } from "./application.js";
import { authorOf, Directory } from "./directory.js";
import { Events } from "./events.js";
import { format } from "./format.js";
import { History } from "./history.js";
import { Reader } from "./messages.js";
import { posting } from "./posting.js";
import { openSocket } from "./socket.js";

export const platform: Platform<Settings, string> = {
  async connect(settings, listener) {
    const api = new Api(settings);
    const self = await identify(api);
    const directory = new Directory(api, self, listener);
    const reader = new Reader(self.user.id, directory, listener);
    const events = new Events(directory, reader, listener);
    const history = new History(api, directory, reader);

    // Discord takes no acknowledgement. What the host never stored is found in history at the next start.
    const take = inOrder(listener);
    const socket = await openSocket(api, settings.token, listener, (payload) => {
      directory.follow(payload);
      take(() => events.read(payload));
    });

    return {
      selfId: self.user.id,
      format,
      chats: () => directory.chats(),
      ...posting(api, directory),
      history: (chat, limit, before) => history.before(chat, limit, before),
      missed: (chat, sinceMs) => history.since(chat, sinceMs),
      findAgain: (place, ids) => history.findAgain(place, ids),
      person: (id) => directory.person(id),
      close: () => socket.close(),
    };
  },

  async check(settings) {
    const { user, application } = await identify(new Api(settings));
    // The `owner` of a team's application is a stand-in that never speaks.
    const owners = application.team?.members.map((member) => member.user) ?? [application.owner ?? []].flat();
    return {
      account: `@${user.username}`,
      nextSteps: [`Add the bot to your server: ${inviteLink(application)}`],
      likelyAuthors: owners.map(authorOf),
    };
  },
};
