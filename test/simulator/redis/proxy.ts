import { BaseProxy, type Match } from "../../rig/base-proxy.js";
import type { RedisProxy } from "../../rig/redis-proxy.js";
import type { Process } from "../engine/scheduler.js";
import { Socket } from "../engine/socket.js";
import type { Simulation } from "../simulation.js";
import type { RedisSocket, Reply } from "./client.js";
import type { Request } from "./database.js";
import type { SimulatedRedis } from "./server.js";

const textOf = (requests: Request[]) => ({ toString: () => requests.flat().join("\r\n") });

/** As the rig's real proxy: one way to a Redis, which can lose what passes through it. */
export class SimulatedProxy
  extends BaseProxy<[socket: Socket, land: () => void]>
  implements Omit<RedisProxy, "listen">
{
  readonly url: string;

  constructor(
    private readonly simulation: Simulation,
    private readonly redis: SimulatedRedis,
  ) {
    super();
    this.url = `redis://127.0.0.1:${simulation.newPort()}`;
    simulation.redisProxies.set(this.url, this);
  }

  async listen() {
    return this;
  }

  /** Undefined when the connection is refused. */
  dial(client: Process): RedisSocket | undefined {
    const { mishaps, scheduler } = this.simulation;
    const server = this.redis.process;
    if (!server || this.state === "cut") return undefined;
    const [near, far] = Socket.pair<Request[], Reply[]>(mishaps, "store message", client, server);
    const destroy = () => (far.close(), this.sockets.delete(proxied));
    const proxied = { pause: () => far.pause(), resume: () => far.resume(), destroy };
    let previous = textOf([]);
    /** The end of a freeze resumes a socket whose request is trapped, and on TCP nothing can overtake that. */
    let behindTrapped: Request[][] | undefined;
    far.onMessage = (requests) => {
      if (behindTrapped) return void behindTrapped.push(requests);
      const text = textOf(requests);
      const trap = this.takeTrap(text, previous);
      previous = text;
      if (!trap) return this.redis.serve(far, requests);
      const behind: Request[][] = (behindTrapped = []);
      const land = () => {
        behindTrapped = undefined;
        if (!server.alive) return;
        this.redis.serve(far, requests);
        if (!far.closed) for (const next of behind) far.onMessage(next);
      };
      // The trap is the test's, so what follows from it must not run as Redis.
      far.pause();
      scheduler.outside.soon(() => trap.spring(far, land));
    };
    far.onClose = destroy;
    this.sockets.add(proxied);
    if (this.state === "frozen") far.pause();
    return near;
  }

  dropReply(match: Match) {
    return this.trap(match, (socket, land) => (socket.close(), land()));
  }

  dropRequest(match: Match) {
    return this.trap(match, (socket) => socket.close());
  }

  delayRequest(match: Match) {
    return this.trap(match, (socket, land) => {
      socket.close();
      return async () => [land()];
    });
  }

  /** The next matching request is held up, with all behind it on its connection. Gives a function that lets it go. */
  holdRequest(match: Match) {
    return this.trap(match, (socket, land) => () => (land(), socket.resume()));
  }

  close() {
    this.cut();
  }
}
