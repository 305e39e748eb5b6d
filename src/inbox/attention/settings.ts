import {
  DEFAULT_SETTINGS,
  settingsPatch,
  type Settings,
  type SettingsPatch,
} from "../../contract/settings.js";
import type { AgentStore } from "../../queue/agent-store.js";
import type { AttemptResult } from "../../queue/journal.js";
import type { Table } from "../../queue/table.js";

const given = (patch: SettingsPatch) => Object.entries(patch).filter(([, value]) => value !== undefined);

/** What the agent has set, over the operator's defaults. Each setting is an entry, so changes don't collide. */
export class AgentSettings {
  #current?: Settings;

  static async restore(store: AgentStore, defaults: SettingsPatch): Promise<AgentSettings> {
    const table = await store.table({
      name: "settings",
      key: store.key("settings"),
      schema: settingsPatch,
      loses: "the agent's wake rules and other settings",
    });
    return new AgentSettings(store, table, defaults);
  }

  private constructor(
    private readonly store: AgentStore,
    private readonly table: Table<SettingsPatch>,
    private defaults: SettingsPatch,
  ) {}

  get current(): Settings {
    if (this.#current) return this.#current;
    const patches = [this.defaults, ...[...this.table.entries()].map(([, patch]) => patch)];
    return (this.#current = { ...DEFAULT_SETTINGS, ...Object.fromEntries(patches.flatMap(given)) });
  }

  setDefaults(defaults: SettingsPatch): void {
    this.defaults = defaults;
    this.#current = undefined;
  }

  change(patch: SettingsPatch): Promise<AttemptResult> {
    return this.store.attempt((batch) => {
      for (const [name, value] of given(patch)) this.table.set(batch, name, { [name]: value });
      batch.whenOver(() => (this.#current = undefined));
    });
  }
}
