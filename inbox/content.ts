import { textOf, type ContentBlock, type MessageEvent, type NewEvent } from "../contract/events.js";
import { exactJson } from "../util/exact-json.js";
import { isObject, type JsonObject } from "../util/json.js";
import { LIMITS } from "../contract/limits.js";
import { BLOB_PATH, blobIdAt } from "../contract/resources.js";
import { referenceText, spilledText } from "../contract/wording/notices.js";
import type { AgentStore } from "../queue/agent-store.js";
import { Blobs, type Blob } from "../queue/blobs.js";
import type { Change } from "../queue/change.js";
import { digest } from "./state.js";
import type { Occurrence } from "./intake/occurrence.js";

const SPILL_NOTE_CHARS = 200;
const MOST_RESULT_BYTES = 1 << 30;
const MOST_CLAIM_BYTES = 16 << 10;

/** Stores a blob and gives its id. */
type PutBlob = (blob: Blob) => string;

const stringIn = (value: unknown) => (typeof value === "string" ? value : undefined);

/** RFC-005. A disposition that we don't know is taken as the strictest. */
const isReference = ({ type, disposition }: ContentBlock) =>
  type !== "text" && disposition !== undefined && disposition !== null && disposition !== "inline";

function stubOf({ uri, name, mimeType, sizeBytes }: ContentBlock): ContentBlock {
  const id = `ref_${digest(stringIn(uri) ?? "").slice(0, 12)}`;
  // A name can repeat the address that it stands for.
  const label = (value: unknown) => {
    const text = stringIn(value);
    return typeof uri === "string" && text?.includes(uri) ? undefined : text;
  };
  const size = typeof sizeBytes === "number" ? sizeBytes : undefined;
  return { type: "text", text: referenceText(id, label(name), label(mimeType), size) };
}

function largeMediaIn(block: ContentBlock): Blob | undefined {
  const { data, blob = data, mimeType } = isObject(block.resource) ? block.resource : block;
  if (typeof blob !== "string" || Buffer.byteLength(blob, "base64") <= LIMITS.inlineMediaBytes)
    return undefined;
  return { base64: blob, mimeType: stringIn(mimeType)?.slice(0, 200) ?? "application/octet-stream" };
}

export const withStubs = (content: ContentBlock[]): ContentBlock[] =>
  content.some(isReference) ? content.map((block) => (isReference(block) ? stubOf(block) : block)) : content;

const hasLargeMedia = (content: ContentBlock[]): boolean => content.some(largeMediaIn);

/** A message's content, with large media moved to blobs. */
export function withMediaMoved(content: ContentBlock[], put: PutBlob): ContentBlock[] {
  return content.map((block) => {
    const media = largeMediaIn(block);
    if (!media) return block;
    const blobId = put(media);
    return {
      type: block.type,
      name: stringIn(block.name),
      mimeType: media.mimeType,
      uri: BLOB_PATH + blobId,
      blobId,
      sizeBytes: Buffer.byteLength(media.base64, "base64"),
    };
  });
}

/** The media that an event keeps as blobs. */
export function blobIdsIn(event: NewEvent): string[] {
  if (event.type === "backlog") return event.messages.flatMap(blobIdsIn);
  const ids: string[] = [];
  if ("content" in event)
    for (const { blobId, uri } of event.content)
      if (typeof blobId === "string" && uri === BLOB_PATH + blobId) ids.push(blobId);
  return ids;
}

/** What a model reads of a block that isn't text: a resource's text, or all of a server's link. */
function embeddedText(block: ContentBlock): string | undefined {
  if (block.type === "resource_link" && !blobIdAt(stringIn(block.uri) ?? "")) return exactJson(block);
  return isObject(block.resource) ? stringIn(block.resource.text) : undefined;
}

const charsIn = (content: ContentBlock[]): number =>
  content.reduce((chars, block) => chars + (stringIn(block.text) ?? embeddedText(block) ?? "").length, 0);

/** MCP has no image without data, so in a tool result a blob is a link. */
function linkTo(blob: Blob, name: string, put: PutBlob) {
  const size = Buffer.byteLength(blob.base64, "base64");
  return { type: "resource_link", uri: BLOB_PATH + put(blob), name, mimeType: blob.mimeType, size };
}

/** A tool result's content, with large media, and all its text if there is too much, moved to blobs. */
function withResultMoved(content: ContentBlock[], inlineMaxChars: number, put: PutBlob): ContentBlock[] {
  const linked = content.map((block): ContentBlock => {
    const media = largeMediaIn(block);
    return media ? linkTo(media, block.type, put) : block;
  });
  if (charsIn(linked) <= inlineMaxChars) return linked;
  const flat = linked.map((block): ContentBlock => {
    const text = embeddedText(block);
    return text === undefined ? block : { type: "text", text };
  });
  const text = textOf(flat);
  const blob = { mimeType: "text/plain; charset=utf-8", base64: Buffer.from(text).toString("base64") };
  const link = linkTo(blob, "result", put);
  const start = text.slice(0, Math.max(0, inlineMaxChars - SPILL_NOTE_CHARS)).replace(/[\ud800-\udbff]$/, "");
  return [
    {
      type: "text",
      text: `${start}\n${spilledText(text.length, link.uri.slice(BLOB_PATH.length))}`.trimStart(),
    },
    link,
    ...flat.filter(({ type }) => type !== "text"),
  ];
}

/** The smallest members that fit, in their order. Gives the same object if it leaves none out. */
function bounded(claims: JsonObject, withheldUris: string[]): JsonObject {
  const sizeOf = (value: unknown) => {
    const json = JSON.stringify(value);
    const reveals = withheldUris.some((uri) => json.includes(JSON.stringify(uri).slice(1, -1)));
    return reveals ? Infinity : Buffer.byteLength(json);
  };
  if (sizeOf(claims) <= MOST_CLAIM_BYTES) return claims;
  const members = Object.entries(claims).map((entry) => ({ entry, bytes: sizeOf(entry) }));
  let room = MOST_CLAIM_BYTES;
  const kept = new Set(
    members.toSorted((a, b) => a.bytes - b.bytes).filter(({ bytes }) => (room -= bytes) >= 0),
  );
  return Object.fromEntries(members.filter((member) => kept.has(member)).map(({ entry }) => entry));
}

type Claims = Pick<MessageEvent, "metadata" | "origin" | "claimsCut">;

/** What a server says about a message, within a limit, and without the addresses that its content withholds. */
export function claimsOf({ metadata, origin, content }: Occurrence): Claims | undefined {
  if (!metadata && !origin) return undefined;
  const uris = content.flatMap((block) => (isReference(block) && stringIn(block.uri)) || []);
  const shown = { metadata: metadata && bounded(metadata, uris), origin: origin && bounded(origin, uris) };
  return shown.metadata === metadata && shown.origin === origin ? shown : { ...shown, claimsCut: true };
}

/** An agent's blobs. `media` last as long as their events; `results` belong to answers, and last by age. */
export class LargeContent {
  static async restore(store: AgentStore): Promise<LargeContent> {
    await store.expectPieces();
    const blobs = (state: string, name: string) =>
      Blobs.restore(store, { name, key: store.key(state), loses: "content that was linked to" });
    return new LargeContent(
      store,
      await blobs("media", "stored media"),
      await blobs("results", "stored tool results"),
    );
  }

  private constructor(
    private readonly store: AgentStore,
    readonly media: Blobs,
    private readonly results: Blobs,
  ) {}

  /** Throws StoreUnavailable. */
  async get(id: string, withMedia = true): Promise<Blob | undefined> {
    return (withMedia && (await this.media.get(id))) || this.results.get(id);
  }

  ofResult(sent: ContentBlock[], inlineMaxChars: number): ContentBlock[] | Promise<ContentBlock[]> {
    const content = withStubs(sent);
    if (charsIn(content) <= inlineMaxChars && !hasLargeMedia(content)) return content;
    return this.#moved(content, (put) => withResultMoved(content, inlineMaxChars, put));
  }

  /** `onPut` is called for each blob, in the change that stores it. */
  async ofBackscroll(
    sent: ContentBlock[],
    onPut: (change: Change, blobId: string) => void,
  ): Promise<ContentBlock[]> {
    const content = withStubs(sent);
    return hasLargeMedia(content)
      ? this.#moved(content, (put) => withMediaMoved(content, put), onPut)
      : content;
  }

  async keep(blob: Blob): Promise<string | undefined> {
    const { status, value } = await this.store.change("refuse", (change) => this.results.put(change, blob));
    return status === "stored" ? value : undefined;
  }

  async prune(mediaNeededFromMs: number, resultsKeepMs: number): Promise<void> {
    await this.media.prune(mediaNeededFromMs);
    const agedMs = this.store.clock.agoMs(resultsKeepMs);
    await this.results.prune(Math.max(agedMs, await this.results.overflowsAtMs(MOST_RESULT_BYTES)));
  }

  /** If the blobs can't be stored, the content stays whole: a long answer is better than a dead link. */
  async #moved(
    whole: ContentBlock[],
    move: (put: PutBlob) => ContentBlock[],
    onPut?: (change: Change, blobId: string) => void,
  ): Promise<ContentBlock[]> {
    const { status, value } = await this.store.change("refuse", (change) =>
      move((blob) => {
        const id = this.results.put(change, blob);
        onPut?.(change, id);
        return id;
      }),
    );
    return status === "stored" ? value : whole;
  }
}
