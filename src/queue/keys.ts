const PLAIN = /^[\w:.~-]*$/;

/** JSON escaping keeps a lone surrogate, which UTF-8 would turn into another id's bytes. */
export const encodeField = (id: string): string => (PLAIN.test(id) ? id : JSON.stringify(id).slice(1, -1));
export const decodeField = (field: string): string =>
  PLAIN.test(field) ? field : (JSON.parse(`"${field}"`) as string);

const encodeSegment = (id: string) => encodeURIComponent(encodeField(id));

export const KEY_PREFIX = "mcpl:";
export const META_KEY = `${KEY_PREFIX}meta`;
export const TOKENS_KEY = `${KEY_PREFIX}tokens`;
export const REPLICAS_KEY = `${KEY_PREFIX}replicas`;
export const OWNERS_KEY = `${KEY_PREFIX}owners`;
export const JOBS_PREFIX = `${KEY_PREFIX}jobs`;

export const agentKey = (agentId: string, state: string) =>
  `${KEY_PREFIX}agent:${encodeSegment(agentId)}:${state}`;

/** State kept by server follows the server to another agent. */
export const serverKey = (serverId: string, state: string) =>
  `${KEY_PREFIX}server:${encodeSegment(serverId)}:${state}`;

export const leaseKey = (agentId: string) => agentKey(agentId, "lease");
export const jobQueueName = (agentId: string) => `agent-${encodeSegment(agentId)}`;

/** The key of another state of the same owner. */
export const siblingKey = (key: string, state: string) => `${key.slice(0, key.lastIndexOf(":"))}:${state}`;
