import { PLANTS, type Plant } from "../chaos/plants.js";

const TWINS = "test/simulator/redis/scripts.js";

/** A fault that is planted in a Lua script must be planted in its twin. */
const IN_TWINS: Record<string, Plant["patches"]> = {
  "skip-the-fence": [
    [TWINS, "const agent = words[4];", "let agent = words[4];"],
    [TWINS, 'return ["deposed"];', "agent = `stale:${words[5]}`;"],
    [TWINS, "words[2] !== landed", "agent === words[4] && words[2] !== landed"],
    ["queue/ownership.js", "lease.onLost();", ";"],
  ],
  "overlook-a-rollback": [[TWINS, "guarded && meta.wentBack", "false"]],
};

/** In what only the simulator's operations and thresholds reach. */
const OWN_PLANTS: Record<string, Plant> = {
  "leave-a-key-out-of-the-filter": {
    patches: [["queue/archive.js", "this.#filter.add(id);", ""]],
    only: /SIGTERM/,
    shows: "doubled",
  },
  "approve-by-restarting": {
    patches: [
      [
        "speech/outbox/outbox.js",
        "new Post(id, record, true)",
        'new Post(id, record.state === "held" ? { ...record, state: "accepted", approved: true } : record, true)',
      ],
    ],
    shows: "false answer",
    only: /SIGKILL/,
  },
  "keep-a-fired-reminder": {
    patches: [
      [
        "inbox/attention/reminders.js",
        "this.table.delete(change, id);",
        `this.table.delete(change, id);
        change.afterCommit(() => void store.change("retry", (later) =>
          later.command("hash", "HSET", store.key("reminders"), id, JSON.stringify(reminder))));`,
      ],
    ],
    shows: "doubled",
    only: /SIGKILL/,
  },
};

/** The campaign's plants, for a build of the simulator, and its own. */
export const SIMULATED_PLANTS = new Map<string, Plant>([
  ...[...PLANTS].map(
    ([name, plant]) => [name, { ...plant, patches: IN_TWINS[name] ?? plant.patches }] as const,
  ),
  ...Object.entries(OWN_PLANTS),
]);
