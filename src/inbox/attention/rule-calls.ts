import { storeObstacle } from "../../contract/obstacle.js";
import type { WakeRule } from "../../contract/settings.js";
import type { Finding } from "../../contract/wording.js";
import type { RuleWarning } from "../../contract/wording/inbox.js";
import { Channel } from "../../lifecycle/channel.js";
import type { Channels } from "../../lifecycle/channels.js";
import type { AgentSettings } from "./settings.js";
import { warningsFor } from "./wake-rules.js";

export function showRules(settings: AgentSettings): Finding {
  const rules = settings.current.wake;
  return { kind: "wake-rules", rules, warnings: warningsFor(rules), changed: false };
}

/** The agent may name a channel by its label. The rule keeps the id, which outlasts a renaming. */
export async function replaceRules(
  settings: AgentSettings,
  channels: Channels,
  asked: WakeRule[],
): Promise<Finding> {
  const rules: WakeRule[] = [];
  const unknown: RuleWarning[] = [];
  for (const rule of asked) {
    const { channelId, serverId } = rule;
    const found = channelId === undefined ? undefined : await channels.find({ channelId, serverId });
    if (found instanceof Channel) {
      rules.push(found.id === channelId ? rule : { ...rule, serverId: found.serverId, channelId: found.id });
      continue;
    }
    if (found?.kind === "ambiguous-channel" || found?.kind === "invalid-arguments") return found;
    if (found) unknown.push({ kind: "unknown-channel", rule: rules.length });
    rules.push(rule);
  }
  const { status } = await settings.change({ wake: rules });
  if (status !== "stored") return { kind: "not-saved", obstacle: storeObstacle(status) };
  return { kind: "wake-rules", rules, warnings: [...warningsFor(rules), ...unknown], changed: true };
}
