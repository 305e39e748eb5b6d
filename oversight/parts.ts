import type { AgentContext } from "../queue/agent-context.js";
import type { Inbox } from "../inbox/inbox.js";
import type { Channels } from "../lifecycle/channels.js";
import type { Speech } from "../speech/speech.js";

/** The parts of an agent that oversight reads. */
export interface AgentParts {
  context: AgentContext;
  channels: Channels;
  inbox: Inbox;
  speech: Speech;
}
