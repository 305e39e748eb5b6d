import { inboxEvent } from "../contract/events.js";
import type { SettingsPatch } from "../contract/settings.js";
import type { AgentContext } from "../queue/agent-context.js";
import { DayIndex } from "../queue/day-index.js";
import { HandOverList } from "../queue/hand-over-list.js";
import { restoring } from "../queue/restore.js";
import { BURSTS, Bursts } from "./attention/bursts.js";
import { REMINDERS, Reminders } from "./attention/reminders.js";
import { AgentSettings, SETTINGS } from "./attention/settings.js";
import { SLEEP, Sleep } from "./attention/sleep.js";
import { TuneOutCalls } from "./attention/tune-out-calls.js";
import { TuneOuts } from "./attention/tune-outs.js";
import { GapFiller } from "./catch-up/catch-up.js";
import { UNSORTED, Unsorted } from "./catch-up/unsorted.js";
import { Backfill, COVERAGE } from "./chronicle/backfill.js";
import { Chronicle, CHRONICLE } from "./chronicle/chronicle.js";
import { Feed } from "./feed/feed.js";
import { CONSUMERS, Reading } from "./feed/reading.js";
import { COALESCING, Coalescing } from "./intake/coalescing.js";
import { SEEN } from "./intake/dedupe.js";
import { Delivery } from "./intake/delivery.js";
import { Echoes } from "./intake/echoes.js";
import { HANDED_OVER, HandOver } from "./intake/hand-over.js";
import { Intake } from "./intake/intake.js";
import { Lanes } from "./intake/lanes.js";
import { REFUSALS, Refusals } from "./intake/refusals.js";
import { Triage } from "./intake/triage.js";
import { LargeContent } from "./content.js";
import type { ServerInbox } from "./server-inbox.js";
import { lenientArchive, A_CENTURY_MS } from "./state.js";

/** Copies of events that are acknowledged, so that the inbox can move on, and are still to be handled. */
const SET_ASIDE = {
  state: "set-aside",
  name: "events set aside",
  schema: inboxEvent,
  shelves: ["kept"] as const,
  keepMs: A_CENTURY_MS,
  loses: "the events of parked work",
};

export type Parts = Awaited<ReturnType<typeof restoreParts>>;

/** Restores the agent's states and wires them: lanes → intake → triage → delivery → feeds → reading. */
export async function restoreParts(context: AgentContext, defaults: SettingsPatch) {
  const { store } = context;
  const own = <Spec extends { state: string }>(spec: Spec) => ({ ...spec, key: store.key(spec.state) });
  const servers = new Map<string, ServerInbox>();
  const feeds = { agent: await Feed.restore(store, "agent"), reader: await Feed.restore(store, "reader") };
  const feed = feeds.agent;
  const large = await LargeContent.restore(store);
  const settings = new AgentSettings(store, await store.table(own(SETTINGS)), defaults);
  const chronicle = new Chronicle(store, await DayIndex.restore(store, own(CHRONICLE)), feeds, settings);
  const backfill = new Backfill(store, chronicle, await store.table(own(COVERAGE)));
  const sleep = new Sleep(context, await store.table(own(SLEEP)), feed);
  const bursts = new Bursts(context, await store.table(own(BURSTS)), feed, sleep);
  const unsorted = new Unsorted(context, await store.table(own(UNSORTED)), feed);
  const refusals = new Refusals(context, await store.table(own(REFUSALS)), feed, chronicle);
  const handOver = new HandOver(context, await HandOverList.restore(store, own(HANDED_OVER)));
  const coalescing = new Coalescing(await lenientArchive(context, own(COALESCING)));
  const echoes = new Echoes(store, servers);
  const older = own(SEEN);
  const hasOlder = await restoring(older, () =>
    store.read((redis) => redis.exists(store.names.storedKey(older.key))),
  );

  const intake: Intake = new Intake(context, {
    prepare: (lookups, arrivals) => triage.prepare(lookups, arrivals),
    handOver: (arrivals) => handOver.give(arrivals),
  });
  const tuneOuts = new TuneOuts(context, servers, feeds, large.media, intake);
  const delivery = new Delivery(context, { feed, large, settings, sleep, bursts, tuneOuts, unsorted });
  const triage = new Triage(context, { echoes, coalescing, delivery, refusals, chronicle });
  return {
    servers,
    feeds,
    reading: new Reading(context, await store.table(own(CONSUMERS)), feeds),
    setAside: await store.archive(own(SET_ASIDE)),
    settings,
    chronicle,
    backfill,
    large,
    sleep,
    reminders: new Reminders(context, await store.table(own(REMINDERS)), feed),
    refusals,
    unsorted,
    handOver,
    intake,
    tuneOuts,
    echoes,
    olderSeen: hasOlder ? await store.seenSet(older) : undefined,
    lanes: new Lanes(intake, refusals, echoes),
    gapFiller: new GapFiller(store, servers, intake, echoes, feed, unsorted),
    tuneOutCalls: new TuneOutCalls(context, servers, tuneOuts, feed),
  };
}
