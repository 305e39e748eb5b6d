import { LIMITS } from "../../contract/limits.js";

export interface BoundedFetch {
  fetch: (url: string | URL, init?: RequestInit) => Promise<Response>;
  /** Ends the requests under way and refuses later ones. */
  abort(): void;
}

/**
 * `fetch` with a limit on a POST's answer. Each request gets a signal of its own: the SDK shares
 * one, on which `fetch` leaves a listener for every call.
 */
export function boundedFetch(oversized: (requestBody: string) => void): BoundedFetch {
  const running = new Set<AbortController>();
  let aborted = false;
  return {
    async fetch(url, init) {
      if (aborted) throw new Error("the transport is closed");
      const controller = new AbortController();
      const done = () => void running.delete(controller);
      running.add(controller);
      try {
        const response = await fetch(url, { ...init, signal: controller.signal });
        if (response.body === null) {
          done();
          return response;
        }
        const asked = init?.body;
        const { readable, writable } =
          typeof asked === "string" ? limited(() => oversized(asked)) : new TransformStream();
        response.body.pipeTo(writable).then(done, done);
        return new Response(readable, response);
      } catch (error) {
        done();
        throw error;
      }
    },
    abort() {
      aborted = true;
      for (const controller of running) controller.abort();
    },
  };
}

function limited(exceeded: () => void): TransformStream<Uint8Array, Uint8Array> {
  let bytes = 0;
  return new TransformStream({
    transform(chunk, stream) {
      bytes += chunk.length;
      if (bytes <= LIMITS.frameBytes) return stream.enqueue(chunk);
      exceeded();
      throw new Error("the answer is too large");
    },
  });
}
