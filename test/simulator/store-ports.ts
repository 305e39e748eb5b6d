import type { DataFiles } from "../../queue/data-files.js";
import type { OpenJobQueue } from "../../queue/job-queue.js";
import { Refusal } from "../../util/refusal.js";
import { whenReady } from "../../queue/redis/redis-address.js";
import type { StorePorts } from "../../queue/store.js";
import { randomOf } from "./engine/ports.js";
import type { Process } from "./engine/scheduler.js";
import { redisClient } from "./redis/client.js";
import type { Simulation } from "./simulation.js";

const BOOT_WAIT_MS = 10_000;

/** One process's Redis connections, job queues and data folder. */
export function simulatedStorePorts(simulation: Simulation, process: Process): StorePorts {
  return {
    async openRedis({ redisUrl, dataDir }) {
      const own = redisUrl === undefined ? simulation.privateRedis(dataDir) : undefined;
      if (own) {
        process.atDeath(() => void own.kill());
        await own.start();
      }
      const proxy = own?.proxy ?? simulation.redisProxies.get(redisUrl!);
      const connect = () => redisClient(process, () => proxy?.dial(process));
      const redis = connect();
      await whenReady(redis, BOOT_WAIT_MS).catch((error: Error) => {
        throw new Refusal(`Can't reach Redis: ${error.message}.`);
      });
      return { redis, connect, close: async () => redis.disconnect() };
    },
    openJobQueue: simulatedJobQueues(simulation, process),
    files: filesIn(simulation.files),
    random: randomOf(process),
    thresholds: simulation.thresholds,
  };
}

/** As with BullMQ, a job may run late, twice or never, and a queue may fail. */
function simulatedJobQueues({ mishaps }: Simulation, process: Process): OpenJobQueue {
  return (_name, ports) => {
    let closed = false;
    const runAfter = (ms: number, kind: string, key: string) =>
      process.after(ms + 1, () => closed || ports.run(kind, key));
    const fail = () => {
      if (closed) return;
      closed = true;
      ports.failed(new Error("Connection is closed."));
    };
    return {
      add(kind, key, { delay }) {
        const mishap = mishaps.roll("job", process.name);
        if (mishap?.fate === "fails its queue") return void process.soon(fail);
        if (mishap?.fate === "doubled") runAfter(delay, kind, key);
        if (mishap?.fate !== "dropped") runAfter(delay + (mishap?.ms ?? 0), kind, key);
      },
      close: () => void (closed = true),
    };
  };
}

function filesIn(texts: Map<string, string>): DataFiles {
  return {
    read: (path) => texts.get(path),
    replace: (path, text) => texts.set(path, text),
    open(path) {
      texts.set(path, texts.get(path) ?? "");
      return { overwrite: (text) => texts.set(path, text), sync: async () => {}, close() {} };
    },
  };
}
