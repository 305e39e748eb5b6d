import { z } from "zod";
import { SPEECH_LIMITS } from "../../contract/posts.js";
import type { Channel } from "../../lifecycle/channel.js";
import { stopFor, threadOnWire } from "../outbox/clearance.js";
import { isRoute, type Destinations } from "../destinations.js";
import { rateStop } from "../rate.js";
import type { Route } from "../records.js";
import { Router, type Piece } from "../routing.js";

const PART_BREAK = "\n\n";

export const chunkRecord = z.object({
  turnId: z.string(),
  index: z.int(),
  serverId: z.string(),
  channelId: z.string(),
  threadId: z.string().nullable().optional(),
  delta: z.string(),
});

export type Chunk = z.infer<typeof chunkRecord>;

/** Only a server set to `streaming`, and only where a post would go out now. */
function mayPreview(channel: Channel, route: Route): boolean {
  const { settings, connection } = channel.server.link;
  const granted = connection?.grant.has("channels.streaming") ?? false;
  return settings.streaming && granted && !stopFor(channel, route) && !rateStop(channel);
}

/** Turns one turn's deltas into the chunks that its channels may see. */
export class Preview {
  readonly #router = new Router();
  /** Each channel's thread, and the part it last saw. */
  readonly #streams = new Map<Channel, { threadId: Chunk["threadId"]; part: number }>();
  /** The present part. It loses its route when a piece is withheld, so that no preview has a gap. */
  #part?: { index: number; route?: Route };
  #chunks = 0;
  #charsLeft: number = SPEECH_LIMITS.previewChars;

  constructor(
    private readonly turnId: string,
    private readonly destinations: Destinations,
    private readonly reply: Route | undefined,
  ) {}

  async push(delta: string): Promise<Chunk[]> {
    this.#charsLeft -= delta.length;
    return this.#charsLeft < 0 ? [] : this.#chunksOf(this.#router.push(delta));
  }

  async end(): Promise<Chunk[]> {
    return this.#charsLeft < 0 ? [] : this.#chunksOf(this.#router.end());
  }

  /** Gives no more chunks. */
  abandon(): void {
    this.#charsLeft = -1;
  }

  async #chunksOf(pieces: Piece[]): Promise<Chunk[]> {
    const chunks: Chunk[] = [];
    for (const piece of pieces) {
      if (this.#part?.index !== piece.index)
        this.#part = { index: piece.index, route: await this.#routeOf(piece) };
      const chunk = this.#part.route && this.#chunkOf(piece, this.#part.route);
      if (chunk) chunks.push(chunk);
      else this.#part.route = undefined;
    }
    return chunks;
  }

  async #routeOf(piece: Piece): Promise<Route | undefined> {
    if (piece.private || piece.index > SPEECH_LIMITS.parts) return undefined;
    if (piece.target === undefined) return this.reply;
    const found = await this.destinations.resolve({ target: piece.target });
    return isRoute(found) ? found : undefined;
  }

  #chunkOf({ index: part, text }: Piece, route: Route): Chunk | undefined {
    const channel = this.destinations.channelAt(route.place);
    if (!channel || !mayPreview(channel, route)) return undefined;
    const threadId = threadOnWire(channel, route);
    const stream = this.#streams.get(channel) ?? { threadId, part };
    // A channel gets one `complete`, which can name only one thread.
    if (stream.threadId !== threadId) return undefined;
    this.#streams.set(channel, { threadId, part });
    const delta = stream.part === part ? text : PART_BREAK + text;
    const { serverId, id: channelId } = channel;
    return { turnId: this.turnId, index: this.#chunks++, serverId, channelId, threadId, delta };
  }
}
