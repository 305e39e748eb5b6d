const [QUOTE, BACKSLASH, OPEN_BRACE, CLOSE_BRACE, OPEN_BRACKET, CLOSE_BRACKET] = Buffer.from('"\\{}[]');
const KEPT_BYTES = 4096;

/**
 * Reads a frame that is unsafe to parse, in constant memory. What remains is its top level with
 * every nested value emptied, which is enough to tell whose request or answer it was.
 */
export class Outline {
  bytes = 0;
  deepest = 0;
  private depth = 0;
  private inString = false;
  private escaped = false;
  private readonly kept: number[] = [];

  add(chunk: Buffer): this {
    let { depth, inString, escaped } = this;
    for (let i = 0; i < chunk.length; i++) {
      const byte = chunk[i]!;
      const before = depth;
      if (escaped) escaped = false;
      else if (byte === QUOTE) inString = !inString;
      else if (inString) escaped = byte === BACKSLASH;
      else if (byte === OPEN_BRACE || byte === OPEN_BRACKET) this.deepest = Math.max(this.deepest, ++depth);
      else if (byte === CLOSE_BRACE || byte === CLOSE_BRACKET) depth--;
      if ((before <= 1 || depth <= 1) && this.kept.length < KEPT_BYTES) this.kept.push(byte);
    }
    this.depth = depth;
    this.inString = inString;
    this.escaped = escaped;
    this.bytes += chunk.length;
    return this;
  }

  get text(): string {
    return Buffer.from(this.kept).toString();
  }
}
