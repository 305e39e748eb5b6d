import type { ServerResponse } from "node:http";
import { LONG, slicesOf } from "../../util/long-text.js";

/** Express's `res.json` parses and rebuilds its own headers on every call. */
export function sendJsonText(
  response: ServerResponse,
  status: number,
  json: string,
  type = "application/json",
): void {
  response.writeHead(status, ["Content-Type", type, "Content-Length", `${Buffer.byteLength(json)}`]);
  if (json.length > LONG) void endInSlices(response, json);
  else response.end(json);
}

/** Encoding all of a long text at once would hold the event loop. If the caller hangs up, this never resumes. */
async function endInSlices(response: ServerResponse, text: string): Promise<void> {
  for (const slice of slicesOf(text)) {
    if (!response.write(slice)) await new Promise((resolve) => response.once("drain", resolve));
  }
  response.end();
}
