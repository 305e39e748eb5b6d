import { once } from "node:events";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";
import { deferred } from "./until.js";

/** Picks a request by its bytes, such as a channel id that only one write holds, or by the one before it too. */
type Match = string | RegExp | ((request: string, previous: string) => boolean);
type Trap = { match: Match; spring(request: Buffer, client: Socket, redis: Socket): void };

/** A TCP proxy in front of Redis, which can lose what passes through it. */
export class RedisProxy {
  #server = createServer({ noDelay: true }, (client) => this.#join(client));
  #sockets = new Set<Socket>();
  #traps: Trap[] = [];
  #state: "open" | "cut" | "frozen" = "open";

  constructor(private readonly socketPath: string) {}

  async listen() {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    return this;
  }

  get url() {
    return `redis://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  /** The next matching request lands, but its connection breaks before the reply. Resolves then. */
  dropReply(match: Match) {
    return this.#trap(match, async (request, client, redis) => {
      await once(redis.end(request), "close");
      client.destroy();
    });
  }

  /** The next matching request never lands, and its connection breaks. Resolves then. */
  dropRequest(match: Match) {
    return this.#trap(match, (_, client, redis) => {
      client.destroy();
      redis.destroy();
    });
  }

  /** The next matching request's connection breaks while it is on its way. Gives a function that lands it. */
  delayRequest(match: Match) {
    return this.#trap(match, (request, client, redis) => {
      client.destroy();
      return () => once(redis.end(request), "close");
    });
  }

  /** Breaks every connection, and each new one, until `mend()`. */
  cut() {
    this.#state = "cut";
    for (const socket of this.#sockets) socket.destroy();
  }

  /** Keeps connections up but passes nothing until `mend()`, which delivers what waited. */
  freeze() {
    this.#state = "frozen";
    for (const socket of this.#sockets) socket.pause();
  }

  mend() {
    this.#state = "open";
    for (const socket of this.#sockets) socket.resume();
  }

  close() {
    this.cut();
    this.#server.close();
  }

  #trap<T>(match: Match, spring: (...args: Parameters<Trap["spring"]>) => T | Promise<T>) {
    const sprung = deferred<T | Promise<T>>();
    this.#traps.push({ match, spring: (...args) => sprung.resolve(spring(...args)) });
    return sprung.promise as Promise<T>;
  }

  #takeTrap(request: Buffer, previous: Buffer) {
    const index = this.#traps.findIndex(({ match }) => {
      if (typeof match === "function") return match(request.toString(), previous.toString());
      return typeof match === "string" ? request.includes(match) : match.test(request.toString());
    });
    return index < 0 ? undefined : this.#traps.splice(index, 1)[0];
  }

  #join(client: Socket) {
    if (this.#state === "cut") return void client.destroy();
    const redis = connect(this.socketPath);
    let trapped = false;
    let previous: Buffer = Buffer.alloc(0);
    client.on("data", (request: Buffer) => {
      if (trapped) return;
      const trap = this.#takeTrap(request, previous);
      previous = request;
      if (!trap) return void redis.write(request);
      trapped = true;
      trap.spring(request, client, redis);
    });
    redis.on("data", (reply) => trapped || client.write(reply));
    for (const [socket, other] of [
      [client, redis],
      [redis, client],
    ] as const) {
      this.#sockets.add(socket);
      if (this.#state === "frozen") socket.pause();
      socket.on("error", () => {});
      socket.on("close", () => {
        this.#sockets.delete(socket);
        if (!trapped) other.end();
      });
    }
  }
}
