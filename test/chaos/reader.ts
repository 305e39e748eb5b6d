import { setTimeout as sleep } from "node:timers/promises";
import type { Channel } from "./history.js";
import type { Random } from "./random.js";
import type { World } from "./world.js";

/** Follows one audience of one agent's inbox by its cursor, as a runtime does, and acknowledges now and then. */
export class Reader {
  /** The latest messages, to reply to. */
  readonly recent: { eventId: string; channel: Channel; threadId?: string }[] = [];
  #cursor?: string;
  #unacknowledged: string[] = [];
  #acknowledged = new Set<string>();

  constructor(
    private readonly world: World,
    private readonly random: Random,
    readonly agentId: string,
    private readonly audience?: "reader",
  ) {}

  async follow(stop: AbortSignal) {
    while (!stop.aborted) {
      await this.#readPage();
      if (this.random.chance(0.2)) await this.#acknowledge();
      await sleep(this.audience ? 400 : 80);
    }
  }

  /** Reads to the end, and checks that nothing acknowledged is offered again. False if it must be tried again. */
  async finish() {
    let page = await this.#readPage();
    while (page.more) page = await this.#readPage();
    const { events } = (await this.#get({ limit: "1" })).body;
    if (events?.some((event: any) => this.#acknowledged.has(event.id))) {
      this.world.history.report(
        "doubled",
        `${this.agentId} was offered ${events[0].id} after acknowledging it`,
      );
    }
    return page.more === false;
  }

  #get(query: Record<string, string>) {
    const search = new URLSearchParams({ ...query, ...(this.audience && { audience: this.audience }) });
    return this.world.call(this.random, this.agentId, `GET /v1/inbox?${search.toString()}`);
  }

  async #readPage() {
    const { status, body } = await this.#get({ limit: "1000", ...(this.#cursor && { after: this.#cursor }) });
    if (status !== 200) return {};
    this.#cursor = body.cursor;
    if (body.gap) this.world.history.report("lost", `${this.agentId}'s inbox has a gap`);
    for (const event of body.events) {
      this.#unacknowledged.push(event.id);
      if (event.type === "notice") this.world.history.notices.push(JSON.stringify(event));
      for (const inner of event.messages ?? [event]) this.#see(event, inner);
    }
    return body;
  }

  #see(event: any, { content, channelId = event.channelId, threadId }: any) {
    const message = this.world.messages.get(content?.[0]?.text);
    if (!message) return;
    const stream = `${this.agentId}/${this.audience ?? "agent"}`;
    const sighting = {
      message,
      stream,
      eventId: event.id,
      channelId,
      late: !!(event.recovered || event.messages),
    };
    message.sightings.push(sighting);
    this.world.history.sightings.push(sighting);
    this.world.history.messages.add(message);
    if (event.type !== "message" || !message.channel) return;
    if (this.recent.push({ eventId: event.id, channel: message.channel, threadId }) > 50) this.recent.shift();
  }

  async #acknowledge() {
    const id = this.#unacknowledged.at(-1);
    if (!id) return;
    const body = { id, audience: this.audience };
    const { status } = await this.world.call(this.random, this.agentId, "POST /v1/inbox/ack", body);
    if (status === 200) for (const done of this.#unacknowledged.splice(0)) this.#acknowledged.add(done);
  }
}
