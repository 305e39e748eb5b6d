import type { Gateway } from "../../test/rig/gateway.js";
import { Rig, type RigOptions } from "../../test/rig/rig.js";
import { until } from "../../test/rig/until.js";
import { directRedis, GATEWAY_ENV } from "../subject.js";

export const idsOf = (count: number) => Array.from({ length: count }, (_, n) => `a${n}`);

/** A deployment that isn't started yet. `shared`: on a Redis of its own, reached directly, and not the private one. */
export async function newFleet(options: RigOptions, shared: boolean) {
  const store = shared ? await directRedis() : undefined;
  const env = { ...GATEWAY_ENV, ...store?.env };
  return new Rig({ servers: {}, ...store, env, start: false, ...options }).start();
}

export const untilHealthy = (gateway: Gateway) =>
  until("every agent", async () => (await gateway.health().catch(() => {}))?.status === "ok", 300_000);

/** Starts a second replica, and gives it once it serves half of the `agents`. */
export async function joinHalf(rig: Rig, agents: number) {
  const joiner = rig.addGateway();
  await joiner.start({ waitFor: "listening" });
  const holdsHalf = () => joiner.traces("lease:acquired").length >= agents / 2;
  await until("the replicas to share the agents", holdsHalf, 300_000);
  await untilHealthy(joiner);
  return joiner;
}

export async function startHealthy(gateway: Gateway) {
  const starts = () => gateway.traces("gateway:ready").length;
  const earlier = starts();
  await gateway.start({ waitFor: "listening" });
  await until("the start", () => starts() > earlier, 300_000);
  await untilHealthy(gateway);
}
