import { endWaits } from "../../gateway/http/waits.js";
import { THRESHOLDS } from "../../queue/thresholds.js";
import { restartClock } from "../chaos/now.js";
import { Random } from "../chaos/random.js";
import type { Backend } from "../rig/backend.js";
import type { ExternalRedis } from "../rig/redis.js";
import { simulateGlobals } from "./engine/globals.js";
import { Mishaps } from "./engine/mishaps.js";
import { Process, Scheduler } from "./engine/scheduler.js";
import { SimulatedGateway } from "./machine.js";
import { simulatedFetch } from "./network/clients.js";
import type { HttpHost } from "./network/http.js";
import { simulatedListener, type ServerHost } from "./network/transports.js";
import type { Request } from "./redis/database.js";
import type { SimulatedProxy } from "./redis/proxy.js";
import { SimulatedRedis } from "./redis/server.js";

/** One simulated world: its time, its processes, and all that they can reach. One exists at a time. */
export class Simulation {
  readonly random: Random;
  readonly scheduler: Scheduler;
  readonly mishaps: Mishaps;
  /** Every run of a gateway so far. Its `pid` is its place here, from 1. */
  readonly gateways: SimulatedGateway[] = [];
  // What listens where.
  readonly httpHosts = new Map<string, HttpHost>();
  readonly serverHosts = new Map<string, ServerHost>();
  readonly redisProxies = new Map<string, SimulatedProxy>();
  /** The text of each file that gateways have written, by its path. */
  readonly files = new Map<string, string>();
  thresholds = THRESHOLDS;
  onRedisRequests?: (requests: Request[], nowMs: number) => void;
  onLog?: (processName: string, line: string) => void;
  readonly #privateRedises = new Map<string, SimulatedRedis>();
  readonly #restoreGlobals: () => void;
  #processes = 0;
  #lastPort = 10_000;

  /** For a `Rig`. */
  readonly backend: Backend = {
    launch: (options) => new SimulatedGateway(this, options),
    listen: async (transport, _path, accept) => simulatedListener(this, transport, accept),
    externalRedis: (_dir, args) => new SimulatedRedis(this, args) as unknown as ExternalRedis,
    privateRedisClient: (dataDir) => this.privateRedis(dataDir).client,
  };

  /** From here to `end`, Node's timers, clocks and `fetch` are the simulation's. */
  constructor(seed: number | string) {
    this.random = new Random(`${seed}`);
    this.scheduler = new Scheduler(this.random.fork("processes"));
    this.mishaps = new Mishaps(this.random.fork("mishaps"));
    this.#restoreGlobals = simulateGlobals(this.scheduler, simulatedFetch(this));
    process.on("unhandledRejection", this.#crash);
    restartClock();
  }

  newProcess(kind: string) {
    return new Process(this.scheduler, `${kind} ${++this.#processes}`);
  }

  newPort() {
    return ++this.#lastPort;
  }

  /** Answers the HTTP calls to an origin, as part of the test. */
  serveHttp(origin: string, serve: HttpHost["serve"]) {
    this.httpHosts.set(origin, { process: this.scheduler.outside, serve });
  }

  /** The Redis in a gateway's data folder. */
  privateRedis(dataDir: string) {
    if (!this.#privateRedises.has(dataDir)) this.#privateRedises.set(dataDir, new SimulatedRedis(this));
    return this.#privateRedises.get(dataDir)!;
  }

  end() {
    this.scheduler.end();
    // All gateways share one list of long polls. Those of a killed one would keep this whole simulation in memory.
    endWaits(() => true);
    process.off("unhandledRejection", this.#crash);
    this.#restoreGlobals();
  }

  readonly #crash = (error: unknown) => this.scheduler.current.onError(error);
}
