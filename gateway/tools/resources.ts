import { isUtf8 } from "node:buffer";
import jsonPatch from "fast-json-patch";
import { exactJson } from "../../util/exact-json.js";
import { isObject } from "../../util/json.js";
import type { InboxEvent } from "../../contract/events.js";
import { BLOB_URI, blobIdAt, EVENT_URI, withAbsoluteLinks } from "../../contract/resources.js";
import { invalid } from "../../contract/wording.js";
import { attachmentOf, isShowable, withoutBase64 } from "../../contract/wording/attachments.js";
import { unknownResourceText, type ResourcePage } from "../../contract/wording/resources.js";
import { isEventWithin } from "../../oversight/confinement.js";
import { reread, rereadBlob } from "../../oversight/rereading.js";
import type { Blob } from "../../queue/blobs.js";
import type { Agent } from "../agent.js";
import { confinementOf } from "./confinement.js";
import { defineTool, type Call } from "./tool.js";

const TEXT_PAGE_BYTES = 40_000;
const BINARY_PAGE_BYTES = 192 << 10;
const TEXT_TYPE = /^(text\/|application\/([\w.-]+\+)?(json|xml)\b)/;

export interface Resource {
  uri: string;
  mimeType: string;
  bytes: Buffer;
  isText: boolean;
}

function resourceOf(uri: string, mimeType: string, bytes: Buffer): Resource {
  return { uri, mimeType, bytes, isText: TEXT_TYPE.test(mimeType) && isUtf8(bytes) };
}

const fromBlob = (uri: string, { mimeType, base64 }: Blob) =>
  resourceOf(uri, mimeType, Buffer.from(base64, "base64"));

function partOf(event: object, pointer: string): unknown {
  try {
    return jsonPatch.getValueByPointer(event, pointer);
  } catch {
    return undefined;
  }
}

/** An event's id can be guessed, unlike a blob's. The gateway's notices about no server hold nobody's words. */
async function mayRead(agent: Agent, event: InboxEvent, call: Call): Promise<boolean> {
  // The agent's `history` has the messages that went to the reader.
  const isShared = call.audience === "agent" && event.type === "message";
  if ((event.audience ?? "agent") !== call.audience && !isShared) return false;
  const turn = await confinementOf(agent, call);
  return !turn || event.serverId === undefined || isEventWithin(agent.channels, turn, event);
}

/** A blob, an event, or a part of an event. Undefined if there is none for this caller. Throws StoreUnavailable. */
export async function findResource(agent: Agent, uri: string, call: Call): Promise<Resource | undefined> {
  const { inbox } = agent;
  const blobId = blobIdAt(uri);
  if (blobId) {
    const blob = await rereadBlob(agent, blobId, call.audience);
    return blob && fromBlob(BLOB_URI + blobId, blob);
  }
  const [, id, pointer = ""] =
    (uri.startsWith(EVENT_URI) && /^([^/]+)(.*)$/.exec(uri.slice(EVENT_URI.length))) || [];
  const stored = id === undefined ? undefined : await inbox.event(id);
  const event =
    stored && (await mayRead(agent, stored, call)) && (await reread(agent, stored, call.audience));
  if (!event) return undefined;
  const block = partOf(event, pointer);
  const { base64, mimeType = "application/octet-stream" } = attachmentOf(
    { type: "", ...(isObject(block) && block) },
    0,
  );
  if (base64 !== undefined) return fromBlob(uri, { mimeType, base64 });
  const part = partOf(JSON.parse(JSON.stringify(event, withoutBase64)), pointer);
  // A pointer can also reach the methods that every object inherits.
  if (part === undefined || typeof part === "function") return undefined;
  const json = withAbsoluteLinks(exactJson(part));
  return resourceOf(uri, "application/json", Buffer.from(json));
}

/** Moves back to the start of the UTF-8 character that `index` is in. */
function charStart(bytes: Buffer, index: number): number {
  while (((bytes[index] ?? 0) & 0xc0) === 0x80) index--;
  return index;
}

function pageOf({ uri, mimeType, bytes, isText }: Resource, asked: number): ResourcePage {
  const sizeBytes = bytes.length;
  const span = (offset: number, end: number) => ({
    uri,
    mimeType,
    sizeBytes,
    offset,
    nextOffset: end < sizeBytes ? end : undefined,
  });
  if (isText) {
    const [start, end] = [charStart(bytes, asked), charStart(bytes, asked + TEXT_PAGE_BYTES)];
    return { ...span(start, end), text: bytes.toString("utf8", start, end) };
  }
  if (asked === 0 && isShowable({ mimeType, bytes: sizeBytes }))
    return { ...span(0, sizeBytes), content: [{ type: "image", mimeType, data: bytes.toString("base64") }] };
  const end = asked + BINARY_PAGE_BYTES;
  const resource = { uri, mimeType, blob: bytes.toString("base64", asked, end) };
  return { ...span(asked, end), content: [{ type: "resource", resource }] };
}

export const resourceRead = defineTool({
  name: "resource_read",
  description:
    "Reads what an answer cut short or only named, by its mcpl-gateway:// address: text in pages, a picture as a picture. mcpl-gateway://events/<id> is any event with all its details, such as its messageId.",
  annotations: { readOnlyHint: true, openWorldHint: false },
  classes: ["comms"],
  audiences: ["agent", "reader"],
  async run(agent, { uri, offset }, call) {
    const resource = await findResource(agent, uri, call);
    if (!resource) return invalid(unknownResourceText(uri));
    if (offset > resource.bytes.length)
      return invalid(`offset is past the end, which is at ${resource.bytes.length}`);
    return { kind: "resource-page", page: pageOf(resource, offset) };
  },
});
