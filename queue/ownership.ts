import type { Redis } from "ioredis";
import { decodeField, encodeField, FORMAT_1_OWNERS_KEY, OWNERS_KEY } from "./keys.js";
import { entryOf, type OwnerKind } from "./names.js";

/**
 * The one record of who owns what. Each agent and each server has an entry, by the id in its keys. Its value is
 * "replica beat agent": who took it, with which heartbeat, and for which agent. The replica is "-" once it is free.
 */
export const OWNERS = {
  name: "record of who runs each agent and server",
  key: OWNERS_KEY,
  loses: "the fence against a second holder",
};
const NOBODY = "-";
const ENTRY = /^(\S+) \d+ (.*)$/s;

export const ownerField = (kind: OwnerKind, storedId: string) => entryOf(kind, encodeField(storedId));

/** Every agent that has run on the store, and the agent that last ran each server. */
export async function readOwners(redis: Redis): Promise<{ agents: string[]; owners: Map<string, string> }> {
  const agents: string[] = [];
  const earlier = Object.entries(await redis.hgetall(FORMAT_1_OWNERS_KEY));
  const owners = new Map(earlier.map(([server, agent]) => [decodeField(server), decodeField(agent)]));
  const idIn = (field: string) => decodeField(field.slice(field.indexOf(":") + 1));
  for (const [field, value] of Object.entries(await redis.hgetall(OWNERS_KEY))) {
    const agentField = ENTRY.exec(value)?.[2];
    if (agentField === field) agents.push(idIn(field));
    else if (agentField) owners.set(idIn(field), idIn(agentField));
  }
  return { agents, owners };
}

/** This process's hold on one agent or server. Every commit that writes its state checks it. */
export interface Lease {
  field: string;
  /** The entry's value, which no other lease ever has. */
  token: string;
  /** The number of the heartbeat that took it. */
  fence: number;
  onLost: () => void;
}

interface Want {
  agentField: string;
  fields: string[];
  resolve: (leases: (Lease | undefined)[] | undefined) => void;
}

/** What this process knows of the record, and what its next heartbeat is to take or free. */
export class Ownership {
  /** Changes with every write to the record, so that a heartbeat reads it only then. */
  #version = "unread";
  readonly #entries = new Map<string, { value: string; holder?: string }>();
  readonly #leases = new Map<string, Lease>();
  /** Entries that name us with no lease behind them: it was given up, or the reply that granted it was lost. */
  readonly #unwanted = new Set<string>();
  #wants: Want[] = [];

  constructor(private readonly replicaId: string) {}

  get version(): string {
    return this.#version;
  }

  get holdsAny(): boolean {
    return this.#leases.size > 0;
  }

  holds(field: string): boolean {
    return this.#leases.has(field);
  }

  /** The replica that the entry names, alive or not. */
  holderOf(field: string): string | undefined {
    return this.#entries.get(field)?.holder;
  }

  /** Gives a lease for each entry that the next heartbeat gets, or undefined if that heartbeat fails. */
  take(agentField: string, fields: string[]): Promise<(Lease | undefined)[] | undefined> {
    return new Promise((resolve) => this.#wants.push({ agentField, fields, resolve }));
  }

  /** The next heartbeat that gets through frees it. */
  giveUp(lease: Lease): void {
    if (this.#leases.get(lease.field) !== lease) return;
    this.#leases.delete(lease.field);
    this.#unwanted.add(lease.field);
  }

  /** One heartbeat's request, with the ways to end it. Only one may be open at a time. */
  begin(beat: number) {
    const wants = this.#wants.splice(0);
    const request = {
      version: this.#version,
      free: [...this.#unwanted]
        .filter((field) => this.holderOf(field) === this.replicaId)
        .map((field) => [field, this.#entries.get(field)?.value]),
      take: wants.flatMap(({ agentField, fields }) =>
        fields.filter((field) => !this.holds(field)).map((field) => [field, agentField]),
      ),
    };
    const failed = () => wants.forEach(({ resolve }) => resolve(undefined));
    const answered = (version: string, isWhole: boolean, entries: string[]) => {
      const changed = this.#learn(isWhole, entries);
      this.#version = version;
      for (const { agentField, fields, resolve } of wants)
        resolve(fields.map((field) => this.#grant(field, beat, agentField)));
      for (const field of changed) this.#compare(field);
    };
    return { request, failed, answered };
  }

  /** `entries`: fields and values in turn. Gives the fields that have changed, and those that we wanted rid of. */
  #learn(isWhole: boolean, entries: string[]): string[] {
    const changed = [...this.#unwanted];
    for (let at = 0; at < entries.length; at += 2) {
      const [field, value] = [entries[at] ?? "", entries[at + 1] ?? ""];
      if (this.#entries.get(field)?.value === value) continue;
      const holder = ENTRY.exec(value)?.[1];
      this.#entries.set(field, { value, holder: holder === NOBODY ? undefined : holder });
      changed.push(field);
    }
    if (!isWhole || this.#entries.size === entries.length / 2) return changed;
    const kept = new Set(entries.filter((_, at) => at % 2 === 0));
    const gone = [...this.#entries.keys()].filter((field) => !kept.has(field));
    for (const field of gone) this.#entries.delete(field);
    return changed.concat(gone);
  }

  #grant(field: string, fence: number, agentField: string): Lease | undefined {
    const token = `${this.replicaId} ${fence} ${agentField}`;
    if (this.#entries.get(field)?.value !== token || this.holds(field)) return undefined;
    const lease = { field, token, fence, onLost: () => {} };
    this.#leases.set(field, lease);
    return lease;
  }

  #compare(field: string): void {
    const lease = this.#leases.get(field);
    if (!lease && this.holderOf(field) === this.replicaId) this.#unwanted.add(field);
    else this.#unwanted.delete(field);
    if (lease && lease.token !== this.#entries.get(field)?.value) lease.onLost();
  }
}
