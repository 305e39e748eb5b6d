import { once } from "node:events";
import { rmSync, symlinkSync } from "node:fs";
import { createServer, type AddressInfo } from "node:net";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { WebSocketServer } from "ws";

/** One open transport, as the server sees it. */
export interface Wire {
  /** A child's `pid`, `env` and `cwd`; a WebSocket's `url` and `headers`. */
  peer: Record<string, any>;
  write(line: string): void;
  /** Ends the transport after what was written. A child exits. */
  close(): void;
}

export type Accept = (wire: Wire) => { onLine(line: string): void; onClose(): void };

export interface Listener {
  /** The server's entry in `mcpServers`. */
  endpoint: Record<string, any>;
  setReachable(reachable: boolean): void;
  close(): void;
}

const RELAY = fileURLToPath(new URL("relay.mjs", import.meta.url));

export async function listenOnStdio(path: string, accept: Accept): Promise<Listener> {
  const server = createServer((socket) => {
    let session: ReturnType<Accept> | undefined;
    const write = (line: string) => {
      // Frames of one turn leave in one write, as a real server's receipt and registration do.
      socket.cork();
      socket.write(`${line}\n`);
      setImmediate(() => socket.uncork());
    };
    createInterface({ input: socket })
      .on("line", (line) => {
        if (session) session.onLine(line);
        else session = accept({ peer: JSON.parse(line), write, close: () => socket.end() });
      })
      .on("error", () => {});
    socket.on("error", () => {}).on("close", () => session?.onClose());
  });
  await once(server.listen(`${path}.sock`), "listening");

  // Without its command a dead server stays `down`. A child that started and exited would flicker.
  const command = `${path}.node`;
  const setReachable = (reachable: boolean) => {
    rmSync(command, { force: true });
    if (reachable) symlinkSync(process.execPath, command);
  };
  setReachable(true);
  return { endpoint: { command, args: [RELAY, `${path}.sock`] }, setReachable, close: () => server.close() };
}

export async function listenOnWebSocket(accept: Accept): Promise<Listener> {
  let reachable = true;
  const server = new WebSocketServer({
    host: "127.0.0.1",
    port: 0,
    verifyClient: (_, done) => done(reachable, 503),
  });
  server.on("connection", (socket, { url, headers }) => {
    const session = accept({
      peer: { url, headers },
      write: (line) => socket.send(line),
      close: () => socket.terminate(),
    });
    socket.on("message", (data: Buffer) => session.onLine(data.toString()));
    socket.on("error", () => {}).on("close", () => session.onClose());
  });
  await once(server, "listening");
  return {
    endpoint: { url: `ws://127.0.0.1:${(server.address() as AddressInfo).port}/mcpl` },
    setReachable: (value) => void (reachable = value),
    close: () => server.close(),
  };
}
