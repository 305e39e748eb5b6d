import type { RigOptions } from "../../rig/rig.js";

/** The setting in which each saved store was made, and is opened. */
export const SAMPLE: RigOptions = {
  channels: ["open", "closed", "quiet", "a:b __proto__ 频道"],
  tools: [{ name: "note", run: () => ({ content: [], state: { checkpoint: "c1", data: { n: 1 } } }) }],
  manifest: { modelInfo: true },
  gatewayConfig: { operatorToken: undefined, durability: "relaxed" },
  redis: ["--appendonly", "no"],
};

export const WAKE_RULES = [{ tagsAny: ["chat:ambient"], channelId: "open", wake: true, debounceMs: 60_000 }];
export const PICTURE = Buffer.alloc(300_000, 7);

/** A second store, for the states that came with format 2: turns, history, reminders and held posts. */
export const WORK_SAMPLE: RigOptions = {
  servers: {
    acme: {
      channels: ["ops", "dev", "press"].map((id) => ({ id, initiallyOpen: true })),
      config: { channels: { approve: ["press"] } },
    },
  },
  gatewayConfig: { durability: "relaxed" },
  redis: ["--appendonly", "no"],
};

/** Several pieces long. */
export const LONG_TEXT = "long 😀 words ".repeat(50_000).trim();
