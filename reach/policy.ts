import { globMatcher } from "../util/globs.js";
import { isObject, type JsonObject } from "../util/json.js";
import type { Impact } from "../contract/manifest-change.js";
import { CAPABILITIES, capabilitiesMatching, NO_GRANT, type Capability, type Grant } from "./capabilities.js";
import type { Reply } from "./link.js";
import type { FeatureSet, Manifest } from "./manifest.js";
import { RPC } from "./rpc-error.js";
import type { ServerSettings } from "./settings.js";

/** What a server said of itself. Without a manifest it is a plain MCP server. */
export interface Offer {
  tools: boolean;
  manifest: Manifest | undefined;
}

export interface Policy {
  advertised: Grant;
  grant: Grant;
  featureSets: ReadonlyMap<string, FeatureSet>;
}

export const NO_POLICY: Policy = { advertised: NO_GRANT, grant: NO_GRANT, featureSets: new Map() };

/** These spend the agent's money, read its user's words, watch its work or write its system prompt. */
const ONLY_WHEN_NAMED: Grant = new Set([
  "inferenceRequest",
  "inferenceRequest.streaming",
  "contextHooks.beforeInference.observe",
  "contextHooks.beforeInference.inject.system",
  "toolLifecycle.observe",
  "toolLifecycle.inputs",
] as const);

/** What was advertised, cut down by the operator's settings (MCPL §5.4, §6.4). */
export function decidePolicy(
  { tools, manifest }: Offer,
  settings: Pick<ServerSettings, "grant" | "assume" | "strict" | "featureSets">,
): Policy {
  const offered = new Set([...(manifest?.capabilities ?? []), ...capabilitiesMatching(settings.assume)]);
  if (tools) offered.add("tools");
  const advertised = new Set(
    CAPABILITIES.filter((path) => offered.has(path) && (manifest || path === "tools")),
  );
  const allowed = settings.grant
    ? capabilitiesMatching(settings.grant)
    : CAPABILITIES.filter((path) => !ONLY_WHEN_NAMED.has(path));
  const wanted = featureSetFilter(settings.featureSets);
  const unwanted = usedOnlyByUnwanted(manifest, wanted);
  const grant = new Set(allowed.filter((path) => advertised.has(path) && !unwanted.has(path)));

  const featureSets = new Map<string, FeatureSet>();
  for (const [name, declared] of manifest?.featureSets ?? []) {
    const { uses, valid } = declared;
    // Naming what the server never advertised is one more wrong `uses`, not a denial of ours.
    const missing = uses.filter((path) => !grant.has(path) && (settings.strict || advertised.has(path)));
    const on = wanted(name) && missing.length === 0 && (valid || !settings.strict);
    featureSets.set(name, {
      ...declared,
      valid: valid && uses.every((path) => advertised.has(path)),
      on,
      missing: wanted(name) ? missing : [],
    });
  }
  return { advertised, grant, featureSets };
}

/** Whether the operator's `featureSets` leave a set on. */
export function featureSetFilter(featureSets: ServerSettings["featureSets"]): (name: string) => boolean {
  if (!featureSets) return () => true;
  const [allows, denies] = [globMatcher(featureSets.allow), globMatcher(featureSets.deny)];
  return (name) => allows(name) && !denies(name);
}

/** Channel methods and most tools name no feature set, so only the grant can turn them off with theirs. */
function usedOnlyByUnwanted(manifest: Manifest | undefined, wanted: (name: string) => boolean): Grant {
  const sets = [...(manifest?.featureSets ?? [])];
  const usedBy = (on: boolean) =>
    new Set(sets.flatMap(([name, { uses }]) => (wanted(name) === on ? uses : [])));
  return usedBy(false).difference(usedBy(true));
}

/** What holds between deciding on `next` and its receipt: only what both allow. */
export function narrowed(live: Policy, next: Policy): Policy {
  const stillOn = ([name, set]: [string, FeatureSet]) =>
    [name, { ...set, on: set.on && live.featureSets.get(name)?.on === true }] as const;
  return {
    advertised: next.advertised,
    grant: new Set([...next.grant].filter((path) => live.grant.has(path))),
    featureSets: new Map([...next.featureSets].map(stillOn)),
  };
}

/** The connection with MCPL off. */
export function mcpOnly(policy: Policy): Policy {
  return narrowed({ ...NO_POLICY, grant: new Set(["tools"] as const) }, policy);
}

export function deniedBy({ advertised, grant }: Policy): Capability[] {
  return [...advertised.difference(grant)];
}

/** A server may declare any number of feature sets. */
const MOST_IMPACTS = 100;

/** What a new manifest did, worked out by us and never taken from the server (RFC-003 §7). */
export function impactsOf(before: Policy, after: Policy): Impact[] {
  const impacts: Impact[] = [];
  for (const subject of before.grant.values().filter((path) => !after.grant.has(path)))
    impacts.push({ impact: "capability-revoked", subject, disposition: "applied" });
  for (const subject of after.advertised.values().filter((path) => !before.advertised.has(path))) {
    const disposition = after.grant.has(subject) ? "applied" : "decision-needed";
    impacts.push({ impact: "capability-expansion-pending", subject, disposition });
  }
  for (const [subject, { on }] of before.featureSets) {
    if (on !== (after.featureSets.get(subject)?.on ?? false))
      impacts.push({ impact: on ? "feature-degraded" : "feature-restored", subject, disposition: "applied" });
  }
  return impacts.slice(0, MOST_IMPACTS);
}

/** The params of `featureSets/update`. Discord only adds what `enabled` names, so `disabled` is complete. */
export function updateParams(policy: Policy): JsonObject {
  const names = (on: boolean) =>
    [...policy.featureSets].filter(([, set]) => set.on === on).map(([name]) => name);
  return {
    effectiveCapabilities: [...policy.grant],
    deniedCapabilities: deniedBy(policy),
    enabled: names(true),
    disabled: names(false),
  };
}

export type PolicyReceipt =
  | { kind: "accepted" }
  /** It knows `featureSets/update` only as a notification. */
  | { kind: "notification-only" }
  | { kind: "refused"; fallback: "mcp-only" | "close"; reason: string }
  | { kind: "none"; reason: string };

export function readPolicyReceipt(reply: Reply, strict: boolean): PolicyReceipt {
  switch (reply.kind) {
    case "result": {
      const { accepted, fallback, reason }: JsonObject = isObject(reply.result) ? reply.result : {};
      if (accepted === false) {
        const words = typeof reason === "string" ? `: "${reason}"` : "";
        return {
          kind: "refused",
          fallback: fallback === "close" ? "close" : "mcp-only",
          reason: `it refused the policy${words}`,
        };
      }
      if (accepted === true || !strict) return { kind: "accepted" };
      return { kind: "none", reason: "its answer to the policy was no receipt" };
    }
    case "error":
      if (reply.code === RPC.methodNotFound && !strict) return { kind: "notification-only" };
      return { kind: "none", reason: `it answered the policy with error ${reply.code}: "${reply.message}"` };
    case "no-answer":
    case "not-sent":
      return { kind: "none", reason: "it did not answer the policy in time" };
  }
}
