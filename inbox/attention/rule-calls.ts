import { isDeepStrictEqual } from "node:util";
import type { WakeRule } from "../../contract/settings.js";
import type { Trouble } from "../../contract/troubles.js";
import { invalid, notSaved, type Finding } from "../../contract/wording.js";
import { INBOX_TROUBLES } from "../../contract/wording/inbox-troubles.js";
import { ruleWarningText, type RuleWarning } from "../../contract/wording/inbox.js";
import { Channel } from "../../lifecycle/channel.js";
import type { Channels } from "../../lifecycle/channels.js";
import type { AgentSettings } from "./settings.js";
import { matchesAmbientTalk, warningsFor } from "./wake-rules.js";

/** For the rules that name a server or a channel that no event can have now. */
function placeWarnings(rules: WakeRule[], channels: Channels): RuleWarning[] {
  return rules.flatMap(({ serverId, channelId }, rule): RuleWarning | [] => {
    if (serverId !== undefined && !channels.server(serverId)) return { kind: "unknown-server", rule };
    if (channelId === undefined) return [];
    const found = channels.matching({ channelId, serverId });
    if (found.some(({ id }) => id === channelId)) return [];
    return { kind: found.length > 0 || channelId.includes("*") ? "not-an-id" : "unknown-channel", rule };
  });
}

export const ruleWarnings = (rules: WakeRule[], channels: Channels): RuleWarning[] => [
  ...warningsFor(rules),
  ...placeWarnings(rules, channels),
];

/** Rules in the config have no caller to warn. */
export const ruleTroubles = (settings: AgentSettings, channels: Channels): Trouble[] =>
  placeWarnings(settings.current.wake, channels)
    .filter(({ kind }) => kind === "not-an-id")
    .map((warning) => INBOX_TROUBLES.ruleWithoutChannel(ruleWarningText(warning)));

export function showRules(settings: AgentSettings, channels: Channels, changed = false): Finding {
  const rules = settings.current.wake;
  return { kind: "wake-rules", rules, warnings: ruleWarnings(rules, channels), changed };
}

type RulesOrRefusal = WakeRule[] | Finding<"ambiguous-channel" | "invalid-arguments">;

/** A caller's rules as they are stored. It may send the pinned ones back as it got them, and they are left out. */
export async function rulesToStore(
  settings: AgentSettings,
  channels: Channels,
  asked: WakeRule[],
): Promise<RulesOrRefusal> {
  const own = asked.filter((rule) => !settings.pinned.some((pinned) => isDeepStrictEqual(pinned, rule)));
  if (!own.some((rule) => rule.pinned)) return withChannelIds(own, channels);
  return invalid("only whoever runs this host can pin a rule or change a pinned one");
}

/**
 * Whether closing the channel would keep its talk from a pinned rule. A rule that names no channel guards only
 * those that are open by default, so the agent can still close what it opened itself.
 */
export const isPinnedOpen = ({ pinned }: AgentSettings, { serverId, id, opensByDefault }: Channel): boolean =>
  pinned.some(
    (rule) =>
      rule.wake &&
      (rule.serverId ?? serverId) === serverId &&
      (rule.channelId === undefined ? opensByDefault && matchesAmbientTalk(rule) : rule.channelId === id),
  );

/** A caller may name a channel by its label. The rule keeps the id, which outlasts a renaming. */
async function withChannelIds(asked: WakeRule[], channels: Channels): Promise<RulesOrRefusal> {
  const lookUps = asked.map(async ({ channelId, serverId }) =>
    channelId === undefined ? undefined : channels.find({ channelId, serverId }),
  );
  const allFound = await Promise.all(lookUps);
  const rules: WakeRule[] = [];
  for (const [index, rule] of asked.entries()) {
    const found = allFound[index];
    if (found instanceof Channel) {
      rules.push(
        found.id === rule.channelId ? rule : { ...rule, serverId: found.serverId, channelId: found.id },
      );
      continue;
    }
    if (found?.kind === "invalid-arguments") return found;
    // An id that several servers have is no label, and the rule applies to it on each.
    if (found?.kind === "ambiguous-channel" && found.candidates[0]?.channelId !== rule.channelId)
      return found;
    rules.push(rule);
  }
  return rules;
}

export async function replaceRules(
  settings: AgentSettings,
  channels: Channels,
  asked: WakeRule[],
): Promise<Finding> {
  const rules = await rulesToStore(settings, channels, asked);
  if (!Array.isArray(rules)) return rules;
  const { status } = await settings.change({ wake: rules });
  if (status !== "stored") return notSaved(status);
  return showRules(settings, channels, true);
}
