import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../rig/until.js";
import type { Fault, Scene } from "./faults.js";
import { now } from "./history.js";
import type { Desk } from "./operations.js";
import type { Random } from "./random.js";
import type { Witness } from "./witness.js";
import { PATIENCE_MS, type World } from "./world.js";

export interface Storm {
  faults: number;
  operations: number;
  kinds: Fault[];
  alone: boolean;
}

/** Spreads faults over the operations, some in bursts, and resolves once every one is lifted. */
export async function rage(world: World, random: Random, desks: Map<Witness, Desk>, storm: Storm) {
  const { tally, history } = world;
  const first = tally.operations;
  const held = new Set<unknown>();
  const inForce = new Set<Promise<void>>();
  const stopped = () => history.violations.length > 0;
  const reach = (share: number) =>
    until(
      "operations to go on",
      () => stopped() || tally.operations >= first + storm.operations * share,
      PATIENCE_MS,
    );
  let struck = 0;

  async function strike(fault: Fault, dice: Random) {
    const witness = dice.pick(world.witnesses);
    const replica = world.holderOf(witness.agentId) ?? dice.pick(world.replicas);
    const thing = { connector: witness, process: replica, network: replica.proxy, redis: world.rig }[
      fault.holds
    ];
    // A process fault may wait for a connector's next request.
    const things = fault.holds === "process" ? [thing, witness] : [thing];
    if (things.some((one) => held.has(one))) return;
    const affected = fault.holds === "connector" ? [witness] : world.witnesses;
    let recovered: Promise<void> | undefined;
    const timeRecovery = () =>
      (recovered ??= tally.timeRecovery(
        fault.kind,
        affected.map(({ id }) => id),
      ));
    const { channels } = desks.get(witness)!;
    const scene: Scene = {
      world,
      random: dice,
      witness,
      channels,
      replica,
      timeRecovery,
      alone: storm.alone,
    };
    const where = `${witness.id}, replica ${world.replicas.indexOf(replica)}`;
    const line = { start: now(), end: Infinity, text: `FAULT ${fault.kind} (${where})` };
    const overlaps = held.size > 0;

    struck++;
    for (const one of things) held.add(one);
    const result = await fault.inject(scene);
    for (const one of things) held.delete(one);
    if (result === false) {
      struck--;
      return;
    }
    history.faults.push({ ...line, end: now() });
    tally.fault(fault.kind);
    if (overlaps) tally.overlapping++;
    void timeRecovery();
  }

  const recovery = () =>
    until("every server to take posts again", () => stopped() || !tally.recovering, PATIENCE_MS);
  for (let index = 0; !stopped() && (struck < storm.faults || inForce.size > 0); index++) {
    if (struck >= storm.faults) {
      await Promise.race(inForce);
      continue;
    }
    if (index > 1000 * (struck + 1)) throw new Error("The faults find nothing to strike");
    const dice = random.fork(index);
    const inBurst = !storm.alone && dice.chance(0.25);
    await (inBurst ? sleep(dice.between(0, 150)) : reach(struck / storm.faults).then(() => sleep(10)));
    const fault = storm.alone ? storm.kinds[index % storm.kinds.length]! : dice.weighted(storm.kinds);
    const running: Promise<void> = strike(fault, dice)
      .catch((error) => history.report("broken", error.message))
      .finally(() => inForce.delete(running));
    inForce.add(running);
    if (!storm.alone) continue;
    await running;
    await recovery();
    // Long enough for the next fault to meet a settled system.
    await sleep(world.leaseMs);
  }
  await Promise.all(inForce);
  await reach(1);
  await recovery();
}
