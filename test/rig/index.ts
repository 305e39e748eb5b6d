/**
 * The test rig: the real gateway process, real Redis, and servers that a test scripts with closures.
 *
 *     const { gateway, server } = await startRig({ channels: ["ops"] });
 *     await server.drop();
 *     expect(await gateway.call("channel_open", { channelId: "ops" })).toMatchObject({ code: "server-down" });
 *     await server.restore();
 *     await expect.poll(() => server.openChannels()).toEqual(["ops"]);
 *
 * - rig.ts: the options, several servers, agents and gateways, and rewriting the config.
 * - gateway.ts, api.ts: signals, restarts, the clock and logs; tools, REST, the inbox and SSE.
 * - connector.ts, chat.ts: channels, messages, posts and history; dead, stalled and quirky servers.
 * - scripted-server.ts: replacing, failing, muting and holding any method; raw frames.
 * - redis.ts, redis-proxy.ts: a Redis that dies, goes back, refuses writes, or loses requests and replies.
 *
 * It runs `dist/`, which vitest builds first. A failed test prints the end of each gateway's log.
 */
import { forFile, forTest } from "./lifetime.js";
import { Rig, type RigOptions } from "./rig.js";

export { Api, type Outcome } from "./api.js";
export { descriptor, dm, threadOf } from "./chat.js";
export { Connector, FEATURE_SET, type ConnectorOptions } from "./connector.js";
export { CLI, Gateway, OPERATOR_TOKEN, tokenOf } from "./gateway.js";
export { ExternalRedis } from "./redis.js";
export { NO_ANSWER, RpcError } from "./session.js";
export { deferred, until } from "./until.js";
export { Rig, type RigOptions };

/** A rig for one test, closed when it ends. Resolves once each server is up and has registered. */
export const startRig = (options?: RigOptions) => forTest(new Rig(options));

/**
 * A rig for a whole file: `const { gateway, server } = await sharedRig()`, at its top level. Give each test its
 * own channels (`await server.add("mine")`). After each test, servers lose their scripts and are restored.
 */
export const sharedRig = (options?: RigOptions) => forFile(new Rig(options));
