import { setTimeout as sleep } from "node:timers/promises";
import { GatewayClient } from "../../client/client.js";
import { messageOf } from "../../util/json.js";
import { LIMITS } from "../../contract/limits.js";
import { oneLine } from "../../contract/wording/phrases.js";
import { LineSplitter } from "../../reach/transport/lines.js";
import { Bridge } from "../mcp/bridge.js";
import { pushWakes } from "../mcp/claude-channel.js";
import { agentAccess } from "./target.js";

/** For a script that writes its requests and closes our input. */
const LAST_ANSWERS_MS = 2000;

export async function mcp(options: { url?: string }): Promise<void> {
  const { url, token } = agentAccess(options.url);
  const write = (json: string) => void process.stdout.write(`${oneLine(json)}\n`);
  const onReady = () =>
    void pushWakes(new GatewayClient({ url, token }), (params) =>
      write(JSON.stringify({ jsonrpc: "2.0", method: "notifications/claude/channel", params })),
    ).catch((error: unknown) => console.error(`No more events are pushed: ${messageOf(error)}`));
  const bridge = new Bridge({ url, token, write, onReady });
  // The client has gone.
  process.stdout.on("error", () => process.exit(0));

  const unanswered = new Set<Promise<void>>();
  const take = (bytes: Buffer) => {
    const line = bytes.toString();
    if (line.trim() === "") return false;
    const passing: Promise<void> = bridge.pass(line).finally(() => unanswered.delete(passing));
    unanswered.add(passing);
    return true;
  };
  // Node's readline also ends a line at U+2028, which JSON may hold.
  const lines = new LineSplitter(
    { frame: take, oversized: (outline) => bridge.refuseTooLarge(outline) },
    LIMITS.requestBodyBytes,
  );
  for await (const chunk of process.stdin) lines.push(chunk as Buffer);
  lines.endLine();
  await Promise.race([Promise.all(unanswered), sleep(LAST_ANSWERS_MS)]);
  process.stdout.write("", () => process.exit(0));
}
