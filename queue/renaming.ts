import { isDeepStrictEqual } from "node:util";
import type { Inventory } from "./inventory.js";
import { entryOf, Names, OWNER_KINDS, type NameRecord, type OwnerKind } from "./names.js";
import { PIECES_STATE } from "./pieces.js";

/** A server says these again on each connection. Pieces are only part of some other state. */
const RELEARNED_STATES = new Set(["catalogue", "manifest", "tools", PIECES_STATE]);

interface Member {
  id: string;
  renamedFrom?: string;
}

/** The agents and servers of one config. */
export interface Roster {
  agent: Member[];
  server: (Member & { agentId: string; endpoint: string })[];
  /** They aren't run, but their state is still theirs. */
  disabledServerIds: string[];
}

/** What the store holds, by the ids in its keys. */
export interface StoredNames {
  records: ReadonlyMap<string, NameRecord>;
  inventory: Inventory;
  /** The agent that last ran each server. */
  owners: ReadonlyMap<string, string>;
}

export interface UnownedState {
  kind: OwnerKind;
  /** The id that the operator knew it by. */
  id: string;
  storedAs: string;
  states: string[];
}

/** What serving a config would mean for the stored state. */
export interface NamePlan {
  names: Names;
  /** Why it must not be served. */
  problems: string[];
  /** The records to write first. */
  changes: Map<string, NameRecord>;
  renames: { kind: OwnerKind; from: string; to: string }[];
  unowned: UnownedState[];
}

const quoted = (id: string) => JSON.stringify(id);

export function planNames(roster: Roster, stored: StoredNames): NamePlan {
  const records = new Map(stored.records);
  const statesOf = (kind: OwnerKind, id: string) => stored.inventory[kind].get(id) ?? [];
  const update = (kind: OwnerKind, id: string, change: NameRecord) =>
    records.set(entryOf(kind, id), { ...records.get(entryOf(kind, id)), ...change });
  const problems: string[] = [];
  const renames: NamePlan["renames"] = [];

  const before = new Names(records);
  for (const kind of OWNER_KINDS) {
    for (const { id, renamedFrom = id } of roster[kind]) {
      const [earlier, own] = [before.stored(kind, renamedFrom), before.stored(kind, id)];
      if (earlier === own || !stored.inventory[kind].has(earlier)) continue;
      if (statesOf(kind, own).length > 0) problems.push(bothHaveState(kind, id, renamedFrom));
      else {
        update(kind, id, { storedAs: earlier });
        renames.push({ kind, from: renamedFrom, to: id });
      }
    }
  }

  const serverIds = roster.server.map(({ id }) => id);
  const names = new Names(records, serverIds);
  const unowned: UnownedState[] = [];
  for (const kind of OWNER_KINDS) {
    const ids = kind === "agent" ? roster.agent.map(({ id }) => id) : serverIds;
    const owned = new Map<string, string>();
    for (const id of ids) {
      const storedAs = names.stored(kind, id);
      const other = owned.get(storedAs);
      if (other !== undefined) problems.push(shareState(kind, id, other));
      owned.set(storedAs, id);
      if (records.get(entryOf(kind, storedAs))?.removed) update(kind, storedAs, { removed: undefined });
    }
    if (kind === "server") for (const id of roster.disabledServerIds) owned.set(names.stored(kind, id), id);
    for (const storedAs of stored.inventory[kind].keys()) {
      const states = statesOf(kind, storedAs);
      if (owned.has(storedAs) || states.length === 0) continue;
      unowned.push({ kind, id: names.aliasesOf(kind, storedAs).at(-1) ?? storedAs, storedAs, states });
      update(kind, storedAs, { removed: true });
    }
  }
  for (const { id, endpoint } of roster.server) update("server", names.stored("server", id), { endpoint });

  for (const state of unowned) {
    if (stored.records.get(entryOf(state.kind, state.storedAs))?.removed) continue;
    const successor = successorOf(state, roster, stored, names);
    if (successor) problems.push(wouldStrand(state, successor.id));
  }
  const changed = [...records].filter(([entry, now]) => !isDeepStrictEqual(now, stored.records.get(entry)));
  return { names, problems, changes: new Map(changed), renames, unowned };
}

/** The new member of the config that looks like this one under another id. */
function successorOf(
  gone: UnownedState,
  roster: Roster,
  stored: StoredNames,
  names: Names,
): Member | undefined {
  const isNew = ({ id }: Member) => {
    const storedAs = names.stored(gone.kind, id);
    return !stored.inventory[gone.kind].has(storedAs) && !stored.records.has(entryOf(gone.kind, storedAs));
  };
  if (gone.kind === "agent") {
    const ranServers = [...stored.owners.values()].includes(gone.storedAs);
    const heirs = roster.server.filter(
      ({ id }) => stored.owners.get(names.stored("server", id)) === gone.storedAs,
    );
    return roster.agent
      .filter(isNew)
      .find(({ id }) => !ranServers || heirs.some(({ agentId }) => agentId === id));
  }
  const owner = stored.owners.get(gone.storedAs);
  const agentId = roster.agent.find(({ id }) => names.stored("agent", id) === owner)?.id;
  const endpoint = stored.records.get(entryOf("server", gone.storedAs))?.endpoint;
  const holdsMore = gone.states.some((state) => !RELEARNED_STATES.has(state));
  return roster.server.filter(isNew).find((server) => {
    // An earlier version recorded no endpoints.
    if (endpoint === undefined) return agentId === undefined || agentId === server.agentId;
    return endpoint === server.endpoint || (holdsMore && agentId === server.agentId);
  });
}

const wouldStrand = ({ kind, id }: UnownedState, successor: string) =>
  `The ${kind} ${quoted(id)} has stored state and is gone from the config, while the ${kind} ${quoted(successor)} is new and would start with none. If that is a rename, give ${quoted(successor)} the setting "renamedFrom": ${quoted(id)}. If not, add the one and remove the other in two separate reloads or starts.`;

const bothHaveState = (kind: OwnerKind, id: string, from: string) =>
  `The ${kind} ${quoted(id)} has "renamedFrom": ${quoted(from)}, but both have stored state, and two can't be merged. Remove "renamedFrom" to keep that of ${quoted(id)}. To keep the other, choose an id that has never been used.`;

const shareState = (kind: OwnerKind, id: string, other: string) =>
  `The ${kind}s ${quoted(id)} and ${quoted(other)} would share one stored state, since one was renamed from the other. Give the newer ${kind} an id that has never been used.`;
