import type { FeatureSet } from "../../reach/manifest.js";

/** Stands for a feature set when nothing says which one some state belongs to. */
export const UNNAMED = "";

/**
 * The feature set that a tool's state belongs to when neither the tool nor the state says: the only
 * one that leaves state with the host, or else can roll back, or else exists. Undefined when the
 * manifest doesn't speak of state at all and has several.
 */
export function declaredOwner(featureSets: ReadonlyMap<string, FeatureSet>): string | undefined {
  const sets = [...featureSets];
  for (const declares of ["hostState", "rollback"] as const) {
    const [first, second] = sets.filter(([, set]) => set[declares]);
    if (first) return second ? UNNAMED : first[0];
  }
  return sets.length === 1 ? sets[0]?.[0] : undefined;
}
