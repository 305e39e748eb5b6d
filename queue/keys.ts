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
export const REPORTS_KEY = `${KEY_PREFIX}reports`;
export const OWNERS_KEY = `${KEY_PREFIX}ownership`;
export const COMMITS_KEY = `${KEY_PREFIX}commits`;
export const NAMES_KEY = `${KEY_PREFIX}names`;
export const JOBS_PREFIX = `${KEY_PREFIX}jobs`;

export const ownedKey = (kind: "agent" | "server", id: string, state: string) =>
  `${KEY_PREFIX}${kind}:${encodeSegment(id)}:${state}`;

export const agentKey = (agentId: string, state: string) => ownedKey("agent", agentId, state);

/** State kept by server follows the server to another agent. */
export const serverKey = (serverId: string, state: string) => ownedKey("server", serverId, state);

/** How all keys of the same agent or server start. */
export const keyPrefixOf = (key: string) => `${key.split(":", 3).join(":")}:`;

export const FORMAT_1_OWNERS_KEY = `${KEY_PREFIX}owners`;
export const FORMAT_1_LEASE_STATE = "lease";

const OWNED_KEY = new RegExp(`^${KEY_PREFIX}(agent|server):([^:]*):(.+)$`);

/** Undefined for a key that neither `agentKey` nor `serverKey` made. */
export function parseKey(key: string): { kind: "agent" | "server"; id: string; state: string } | undefined {
  const [, kind, segment = "", state = ""] = OWNED_KEY.exec(key) ?? [];
  if (kind !== "agent" && kind !== "server") return undefined;
  try {
    return { kind, id: decodeField(decodeURIComponent(segment)), state };
  } catch {
    return undefined;
  }
}

export const parseServerKey = (key: string) =>
  key.startsWith(`${KEY_PREFIX}server:`) ? parseKey(key) : undefined;
