import type { ContentBlock } from "../contract/events.js";
import { isObject } from "../util/json.js";
import { SPEECH_LIMITS } from "../contract/posts.js";
import { BLOB_PATH, BLOB_URI } from "../contract/resources.js";
import { invalid, type Finding } from "../contract/wording.js";
import { named } from "../contract/wording/phrases.js";
import type { Blob } from "../queue/blobs.js";

/** As MCP gives it; the path alone, as events have it; or under the address by which an agent reaches this host. */
const BLOB_LINK = new RegExp(`^(?:${BLOB_URI}|(https?://[^?#]*)?${BLOB_PATH})([^/?#]+)$`);

function linkIn(block: ContentBlock): RegExpExecArray | null {
  const { uri } = isObject(block.resource) ? block.resource : block;
  return block.type !== "text" && typeof uri === "string" ? BLOB_LINK.exec(uri) : null;
}

/** Throws StoreUnavailable. */
export type FindBlob = (id: string) => Promise<Blob | undefined>;

export const linksToBlobs = (content: ContentBlock[]): boolean => content.some(linkIn);

/** The content with each link to one of our blobs replaced by its bytes, as no server can follow such a link. */
export async function withBlobsInlined(
  content: ContentBlock[],
  findBlob: FindBlob,
): Promise<ContentBlock[] | Finding> {
  const inlined: ContentBlock[] = [];
  let chars = 0;
  for (const block of content) {
    const [link = "", origin, id] = linkIn(block) ?? [];
    const blob = id === undefined ? undefined : await findBlob(id);
    // A whole address that we have no blob for may be another host's.
    if (id !== undefined && !blob && origin === undefined)
      return invalid(`content links to ${named(link)}, which isn't kept here`);
    chars += blob?.base64.length ?? 0;
    if (chars > SPEECH_LIMITS.blobChars) return { kind: "attachments-too-large" };
    inlined.push(blob ? withBytes(block, blob, `${id}`) : block);
  }
  return inlined;
}

function withBytes({ type, name }: ContentBlock, { mimeType, base64 }: Blob, id: string): ContentBlock {
  const isResource = type === "resource" || type === "resource_link";
  const kind = isResource ? /^(image|audio)\//.exec(mimeType)?.[1] : type;
  return kind
    ? { type: kind, name, mimeType, data: base64 }
    : { type: "resource", name, resource: { uri: `urn:blob:${id}`, mimeType, blob: base64 } };
}
