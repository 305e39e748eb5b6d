import { mkdirSync } from "node:fs";
import { Agent, request } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { tokenOf, type Gateway } from "../rig/gateway.js";
import { RedisProxy } from "../rig/redis-proxy.js";
import { Rig } from "../rig/rig.js";
import { until } from "../rig/until.js";
import { History, now, type Answer, type Channel, type Message, type Words } from "./history.js";
import type { Random } from "./random.js";
import { Tally } from "./tally.js";
import { Witness } from "./witness.js";

export const REQUEST_TIMEOUT_MS = 400;
/** Longer than any run of faults, and than the gateway's longest backoff. */
export const PATIENCE_MS = 90_000;

const SERVERS = [
  { agentId: "ada", id: "acme", transport: "stdio", serial: true },
  { agentId: "ada", id: "bolt", transport: "websocket", serial: false },
  { agentId: "ada", id: "cove", transport: "websocket", serial: true },
  { agentId: "bo", id: "dune", transport: "stdio", serial: false },
  { agentId: "bo", id: "echo", transport: "websocket", serial: true },
  { agentId: "bo", id: "fern", transport: "websocket", serial: false },
  { agentId: "cy", id: "gale", transport: "stdio", serial: false },
  { agentId: "cy", id: "hush", transport: "websocket", serial: false },
] as const;
export const AGENTS = [...new Set(SERVERS.map((server) => server.agentId))];

export interface Replica {
  gateway: Gateway;
  /** Its own way to Redis, so that it can be cut off alone. */
  proxy: RedisProxy;
  home: string;
  /** It runs and listens, and the campaign has not ended it. */
  listening: boolean;
}

/** The gateways, their Redis and their connectors, and the record of the round under way. */
export class World {
  readonly rig: Rig;
  readonly replicas: Replica[] = [];
  readonly witnesses: Witness[] = [];
  readonly channels: Channel[] = [];
  readonly messages = new Map<string, Message>();
  readonly tally = new Tally();
  history = this.#newHistory();
  #words = new Map<string, Words>();
  #serial = 0;
  #http = new Agent({ keepAlive: true });

  constructor(readonly leaseMs: number) {
    const config = { requestTimeoutMs: REQUEST_TIMEOUT_MS };
    const serversOf = (agentId: string) => SERVERS.filter((s) => s.agentId === agentId).map((s) => s.id);
    this.rig = new Rig({
      servers: Object.fromEntries(
        SERVERS.map(({ id, transport }) => [id, { transport, channels: [], config }]),
      ),
      agents: Object.fromEntries(AGENTS.map((id) => [id, { servers: serversOf(id) }])),
      gatewayConfig: { leaseMs },
      env: { LOG_LEVEL: "info" },
      redis: true,
      start: false,
    });
  }

  async start(replicas: number) {
    // A paused gateway can't notice that we have gone.
    process.once("exit", () => this.replicas.forEach(({ gateway }) => gateway.signal("SIGKILL")));
    await this.rig.start();
    for (const { agentId, id, serial } of SERVERS) {
      const witness = new Witness(this, agentId, this.rig.servers[id]!, serial);
      for (let n = 0; n < 8; n++) witness.addChannel({ initiallyOpen: n % 2 === 0, threads: n % 3 === 0 });
      this.witnesses.push(witness);
    }
    for (let index = 0; index < replicas; index++) {
      const proxy = await new RedisProxy(this.rig.redis.socketPath).listen();
      const home = join(this.rig.dir, `home-${index}`);
      mkdirSync(home);
      const gateway = this.rig.addGateway({ REDIS_URL: proxy.url, HOME: home });
      this.replicas.push({ gateway, proxy, home, listening: false });
    }
    await Promise.all(this.replicas.map((replica) => this.boot(replica)));
    this.history = this.#newHistory();
  }

  /** Starts a replica as a supervisor would: again, if Redis fails under its boot and it refuses to go on. */
  async boot(replica: Replica) {
    const { gateway } = replica;
    const start = async () => {
      const earlier = gateway.traces("gateway:ready").length;
      const isReady = () => gateway.traces("gateway:ready").length > earlier;
      // If it has exited already, that is judged below.
      await gateway.start({ waitFor: "listening" }).catch(() => {});
      replica.listening = true;
      await until("a gateway to be ready", () => isReady() || !gateway.running, PATIENCE_MS);
      if (isReady()) return true;
      replica.listening = false;
      await gateway.exited;
      // A refusal is a sentence. A stack is a crash.
      if (/^\s+at /m.test(gateway.stderr))
        throw new Error(`A gateway crashed as it started: ${gateway.stderr}`);
      console.error(`A start was refused, and is tried again: ${gateway.stderr.trim()}`);
      return false;
    };
    await until("a gateway to start", start, PATIENCE_MS);
    void gateway.exited.then(({ code, signal }) => {
      if (!replica.listening) return;
      replica.listening = false;
      const what = `a gateway exited by itself (${code ?? signal}): ${gateway.stderr}`;
      this.history.report("broken", what);
      // Callers may wait long for it before the round ends.
      console.error(what);
    });
  }

  /** The replica that runs an agent's stdio server, which inherits its HOME. */
  holderOf(agentId: string) {
    const peer = this.witnesses.find((witness) => witness.agentId === agentId)!.sessions.at(-1)?.wire.peer;
    return this.replicas.find((replica) => replica.home === peer?.env.HOME);
  }

  /** A name that nothing else in the campaign has. */
  unique(prefix: string) {
    return `${prefix}${++this.#serial}`;
  }

  wordsOf(text: string) {
    const words = this.#words.get(text) ?? { text, attempts: [], deliveries: [] };
    this.#words.set(text, words);
    this.history.words.add(words);
    return words;
  }

  nextRound() {
    for (const witness of this.witnesses) witness.forget();
    for (const { gateway } of this.replicas) gateway.logs.length = gateway.output.length = 0;
    this.history = this.#newHistory();
  }

  /** One call, to any replica that listens. Whatever happens to it is an answer. */
  async call(
    random: Random,
    agentId: string,
    route: string,
    body?: unknown,
  ): Promise<Answer & { body: any }> {
    const listening = () => this.replicas.filter((replica) => replica.listening);
    while (listening().length === 0)
      await until("a gateway to listen", () => listening().length, PATIENCE_MS);
    const { gateway } = random.pick(listening());
    const start = now();
    const reply = await this.#send(gateway.url, agentId, route, body).catch((error) => {
      if (error.name === "AbortError")
        this.history.report("broken", `${route} ${JSON.stringify(body)} of ${agentId} was never answered`);
      const refused = error.code === "ECONNREFUSED";
      return {
        status: 0,
        body: { code: refused ? "no-connection" : "no-answer", effect: refused ? "none" : "unknown" },
      };
    });
    const { code = "ok", effect = "none", data, text } = reply.body;
    const answer = { ...reply, start, end: now(), code, effect, data, text };
    // A thread is rightly refused while the present connection hasn't listed its channel.
    const misunderstood = code === "invalid-arguments" && !(body as { threadId?: string })?.threadId;
    if (![0, 200, 404, 503].includes(reply.status) || misunderstood) {
      this.history.report("broken", `${route} ${JSON.stringify(body)} got ${JSON.stringify(reply)}`);
    }
    return answer;
  }

  async close() {
    for (const replica of this.replicas) replica.listening = false;
    this.#http.destroy();
    await this.rig.close();
    for (const { proxy } of this.replicas) proxy.close();
  }

  #send(url: string, agentId: string, route: string, body: unknown) {
    const [method, path] = route.split(" ");
    const headers = { authorization: `Bearer ${tokenOf(agentId)}`, "content-type": "application/json" };
    return new Promise<{ status: number; body: any }>((resolve, reject) => {
      const options = { method, headers, agent: this.#http, signal: AbortSignal.timeout(PATIENCE_MS) };
      request(url + path, options, (response) => {
        json(response).then((parsed) => resolve({ status: response.statusCode!, body: parsed }), reject);
      })
        .on("error", reject)
        .end(JSON.stringify(body));
    });
  }

  #newHistory() {
    return new History(this.channels, new Map(this.witnesses.map((one) => [one.id, one.connections])));
  }
}
