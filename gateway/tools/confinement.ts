import type { Confinement } from "../../oversight/confinement.js";
import type { Where } from "../../contract/channel-state.js";
import type { Agent } from "../agent.js";
import type { Call } from "./tool.js";

/** Undefined for a call that names no turn. Throws StoreUnavailable. */
export async function turnOf(agent: Agent, { turn, turnId }: Call): Promise<Confinement | undefined> {
  if (turnId === undefined) return undefined;
  const replyTo = (turn ?? agent.turns.shown.recordOf(turnId))?.replyTo;
  // A turn that its runtime began is where the event that it answers is.
  const where: Where | undefined =
    turn?.conversation ?? (replyTo === undefined ? undefined : await agent.inbox.repliedTo(replyTo));
  return { serverId: where?.serverId, channelId: where?.channelId, threadId: where?.threadId, replyTo };
}

/** Every tool that shows anyone's words keeps to this. Undefined if the call may read all. Throws StoreUnavailable. */
export const confinementOf = async (agent: Agent, call: Call): Promise<Confinement | undefined> =>
  agent.confinesHistory ? turnOf(agent, call) : undefined;

/** In a turn that is on no server, such as the one for a sleep's end, nobody is talking to the agent. */
export const isConfined = async (agent: Agent, call: Call): Promise<boolean> =>
  (await confinementOf(agent, call))?.serverId !== undefined;

/** Whether a server's tool may read any channel, for all we know, and the operator hasn't vouched for it. */
export function mayReadAnyChannel({ relay, channels }: Agent, name: string): boolean {
  const { provider, classes = [] } = relay.toolNamed(name) ?? {};
  const server = provider && channels.server(provider.serverId);
  if (!server || server.link.settings.builtIn || server.link.settings.tools.named) return false;
  const [someChannel] = server.catalogue.all();
  return someChannel !== undefined && (classes.length === 0 || classes.includes("comms"));
}
