import { createInterface } from "node:readline";

export class RpcError extends Error {
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** JSON-RPC on stdin and stdout, one message a line. Returns the function that sends a request. */
export function speakJsonRpc(methods) {
  const waiting = new Map();
  let lastId = 0;

  const send = (frame) => process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", ...frame })}\n`);

  function handle({ id, method, params }) {
    try {
      if (!Object.hasOwn(methods, method)) throw new RpcError(-32601, `Unknown method ${method}`);
      const result = methods[method](params ?? {});
      if (id !== undefined) send({ id, result });
    } catch (error) {
      const code = error instanceof RpcError ? error.code : -32603;
      if (id !== undefined) send({ id, error: { code, message: error.message } });
    }
  }

  createInterface({ input: process.stdin })
    .on("line", (line) => {
      const frame = JSON.parse(line);
      if (frame.method) return handle(frame);
      const request = waiting.get(frame.id);
      waiting.delete(frame.id);
      if (frame.error) request?.reject(new RpcError(frame.error.code, frame.error.message));
      else request?.resolve(frame.result);
    })
    .on("close", () => process.exit());

  return (method, params) =>
    new Promise((resolve, reject) => {
      waiting.set(++lastId, { resolve, reject });
      send({ id: lastId, method, params });
    });
}
