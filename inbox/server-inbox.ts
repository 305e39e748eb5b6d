import { z } from "zod";
import type { Channel, ServerChannels } from "../lifecycle/channel.js";
import type { Change } from "../queue/change.js";
import { serverKey } from "../queue/keys.js";
import type { SeenSet } from "../queue/seen-set.js";
import { BOT_WAKES, BotWakes } from "./attention/bot-wakes.js";
import { BACKLOGS, TALLIES, TERMS, TuneOutRecords } from "./attention/tune-out-records.js";
import { AllowedAuthors } from "./authors/allowed-authors.js";
import { OWN_AUTHORS, OwnAuthors } from "./authors/own-authors.js";
import { Gaps, MARKS } from "./catch-up/gaps.js";
import { UNLISTED, Unlisted } from "./catch-up/unlisted.js";
import type { Feed } from "./feed/feed.js";
import { Dedupe, SEEN, VERSIONS } from "./intake/dedupe.js";
import { lenientArchive } from "./state.js";

const MISSED = {
  state: "missed",
  name: "missed counts",
  schema: z.int().min(0),
  loses: "how many messages each closed channel has had",
};

/** What the inbox keeps for one server. Like its decisions, it follows the server to another agent. */
export type ServerInbox = Awaited<ReturnType<typeof restoreServerInbox>>;

export async function restoreServerInbox(server: ServerChannels, feed: Feed, olderSeen?: SeenSet) {
  const { store } = server.context;
  const { id } = server.link;
  const own = <Spec extends { state: string }>(spec: Spec) => ({ ...spec, key: serverKey(id, spec.state) });
  await store.expectPieces(id);
  const ownAuthors = new OwnAuthors(await store.table(own(OWN_AUTHORS)));
  const versions = await lenientArchive(server.context, own(VERSIONS));
  return {
    id,
    server,
    ownAuthors,
    allowedAuthors: new AllowedAuthors(server, ownAuthors),
    dedupe: new Dedupe(await store.seenSet(own(SEEN)), versions, olderSeen),
    missed: await store.table(own(MISSED)),
    gaps: new Gaps(server, await store.table(own(MARKS))),
    botWakes: new BotWakes(store.clock, await store.table(own(BOT_WAKES))),
    unlisted: new Unlisted(server, await store.table(own(UNLISTED)), feed),
    tuneOuts: new TuneOutRecords(
      await store.table(own(TERMS)),
      await store.table(own(TALLIES)),
      await store.archive(own(BACKLOGS)),
    ),
  };
}

/** How many messages weren't delivered since the channel was last open. */
export const missedIn = ({ missed }: ServerInbox, channel: Channel): number =>
  (channel.desired === "closed" && missed.get(channel.id)) || 0;

export function countMissed(change: Change, from: ServerInbox, channel: Channel): void {
  from.missed.set(change, channel.id, missedIn(from, channel) + 1);
}

export function followDecision({ server, gaps, missed, unlisted }: ServerInbox, channel: Channel): void {
  server.context.store.changeSoon((change) => {
    unlisted.review(change, [channel.id]);
    gaps.review(change, channel);
    if (channel.desired !== "closed" && missed.get(channel.id)) missed.delete(change, channel.id);
  });
}
