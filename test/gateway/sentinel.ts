import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { freePort } from "../rig/free-port.js";
import { ExternalRedis, until } from "../rig/index.js";

/** A real master with two replicas, none of which syncs to disk, under one Sentinel. */
export async function startSentinel(dir: string) {
  const [sentinelPort, ...ports] = await Promise.all([freePort(), freePort(), freePort(), freePort()]);
  const common = ["--bind", "127.0.0.1", "--appendonly", "no", "--repl-diskless-sync-delay", "0"];
  const nodes = ports.map((port, index) => {
    const role = index === 0 ? [] : ["--replicaof", "127.0.0.1", `${ports[0]}`];
    return new ExternalRedis(join(dir, `node-${index}`), ["--port", `${port}`, ...common, ...role]);
  });
  await Promise.all(nodes.map((node) => node.start()));
  const online = async () => (await nodes[0].client.info("replication")).match(/state=online/g)?.length;
  await until("both replicas", async () => (await online()) === 2);

  mkdirSync(join(dir, "sentinel"));
  const file = join(dir, "sentinel", "sentinel.conf");
  const watch = [
    `monitor main 127.0.0.1 ${ports[0]} 1`,
    "down-after-milliseconds main 1500",
    "failover-timeout main 3000",
  ];
  writeFileSync(file, watch.map((line) => `sentinel ${line}\n`).join(""));
  const sentinel = new ExternalRedis(
    join(dir, "sentinel"),
    ["--port", `${sentinelPort}`, "--bind", "127.0.0.1"],
    [file, "--sentinel"],
  );
  await sentinel.start();
  await until("Sentinel to know both replicas", async () => {
    const replicas: any = await sentinel.client.call("SENTINEL", "REPLICAS", "main");
    return JSON.stringify(replicas).match(/"master-link-status",?:?"ok"/g)?.length === 2;
  });

  return {
    url: `redis+sentinel://127.0.0.1:${sentinelPort}/main`,
    master: nodes[0],
    replicas: nodes.slice(1),
    close: async () => {
      await Promise.all([sentinel, ...nodes].map((node) => node.close()));
    },
  };
}
