import { z } from "zod";
import { globMatcher } from "../util/globs.js";
import { troubleSchema, type Trouble } from "../contract/troubles.js";
import { named } from "../contract/wording/phrases.js";
import type { Capability } from "./capabilities.js";
import type { Policy } from "./policy.js";
import type { ServerSettings } from "./settings.js";

const MOST_REPORTED = 10;
/** Shorter pauses are the ordinary pace of a burst. */
const LASTING_PAUSE_MS = 5000;
/** The inbox reports the capabilities that carry messages itself, with what they cost the agent. */
const REPORTED_BY_INBOX = new Set<Capability>(["pushEvents", "channels.incoming", "channels.register"]);

const CARRIES_TALK = new Set<Capability>(["pushEvents", "channels.incoming", "channels.publish"]);

/** The params of `mcpl-gateway/troubles`, by which a server says what is wrong on its side. */
export const reportedTroubles = z.object({
  troubles: z.array(troubleSchema.pick({ level: true, text: true, fix: true })).max(MOST_REPORTED),
});

/** What is known to be wrong with a connection that is up. */
export interface Symptoms {
  reported: z.infer<typeof reportedTroubles>["troubles"];
  /** Why the latest policy brought no grant. */
  policyFailure?: string;
  /** Reached by `mcpl://`, but a plain MCP server. */
  lacksMcpl: boolean;
  /** What it called without advertising it. */
  unadvertised: Capability[];
  pausedForMs: number;
}

/** The operator's globs that fit none of the server's feature sets, so that a misspelled one isn't thought to work. */
function unknownSets({ featureSets }: ServerSettings, policy: Policy): string[] {
  const globs = featureSets ? [...featureSets.allow, ...featureSets.deny] : [];
  const fitsNone = (fits: (name: string) => boolean) => !policy.featureSets.keys().some((name) => fits(name));
  return globs.filter((glob) => glob !== "*" && fitsNone(globMatcher([glob])));
}

export function troublesOf(settings: ServerSettings, policy: Policy, symptoms: Symptoms): Trouble[] {
  const serverId = settings.id;
  const troubles: Trouble[] = [];
  const add = (code: string, level: Trouble["level"], what: string, fix: string) =>
    troubles.push({ code, level, text: `Server ${named(serverId)} ${what}`, fix, serverId });
  for (const { level, text, fix } of symptoms.reported) add("server-reports", level, `says: ${text}`, fix);
  if (symptoms.policyFailure !== undefined) {
    add(
      "policy-failed",
      "fail",
      `hasn't got its grant: ${symptoms.policyFailure}`,
      'Look at its log, and at what its "grant" and "assume" leave out.',
    );
  }
  if (symptoms.lacksMcpl) {
    add(
      "mcpl-missing",
      "warn",
      "has an mcpl:// address but offers no MCPL, so it has tools and no channels.",
      "Check the address. For a plain MCP server, write wss:// instead.",
    );
  }
  for (const capability of symptoms.unadvertised.filter((path) => !REPORTED_BY_INBOX.has(path))) {
    add(
      "capability-unadvertised",
      "warn",
      `is refused ${capability}, which its manifest doesn't advertise.`,
      `Add "${capability}" to its "assume".`,
    );
  }
  for (const glob of unknownSets(settings, policy)) {
    add(
      "feature-set-unknown",
      "warn",
      `declares no feature set that fits ${named(glob)}.`,
      'Correct its "featureSets". GET /admin/servers lists the names.',
    );
  }
  const denied = [...policy.featureSets].filter(([, { missing }]) => missing.length > 0);
  for (const [name, { uses, missing }] of denied.slice(0, MOST_REPORTED)) {
    add(
      "feature-set-off",
      // An operator who wrote the grant chose what it lacks.
      !settings.grant && uses.some((path) => CARRIES_TALK.has(path)) ? "fail" : "warn",
      `has its feature set ${named(name)} off, because that needs ${missing.join(", ")}.`,
      `To use the set, list that in the server's "grant", beside all that it has now. Otherwise name the set in "featureSets": {"deny": […]}.`,
    );
  }
  if (symptoms.pausedForMs > LASTING_PAUSE_MS) {
    add(
      "reading-paused",
      "fail",
      "isn't being read, because what it sent earlier is still waiting for the store.",
      "Check Redis. Reading goes on by itself once the store catches up.",
    );
  }
  return troubles;
}
