import type { Agent } from "./agent.js";

/** Delivers the agent's inbox to its runtime. Returns the way to stop. */
export function startWebhook(_agent: Agent, _webhook: { url: string; secret: string }): () => void {
  return () => {};
}
