import { LIMITS } from "../../contract/limits.js";
import { Outline } from "../../util/json-outline.js";
import type { TransportEvents } from "./transport.js";

export const NEWLINE = 0x0a;

/** Cuts bytes into frames in linear time, and never holds more than one frame's limit. */
export class LineSplitter {
  private parts: Buffer[] = [];
  private bytes = 0;
  private outline: Outline | undefined;

  constructor(
    private readonly events: Pick<TransportEvents, "frame" | "oversized">,
    private readonly limitBytes: number = LIMITS.frameBytes,
  ) {}

  push(chunk: Buffer): void {
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end !== -1; end = chunk.indexOf(NEWLINE, start)) {
      const part = chunk.subarray(start, end);
      start = end + 1;
      if (this.bytes === 0 && part.length <= this.limitBytes) this.events.frame(part);
      else {
        this.keep(part);
        this.endLine();
      }
    }
    if (start < chunk.length) this.keep(chunk.subarray(start));
  }

  /** Also for the end of the input, whose last line may lack its newline. */
  endLine(): void {
    const { parts, bytes, outline } = this;
    this.parts = [];
    this.bytes = 0;
    this.outline = undefined;
    if (outline) this.events.oversized(outline.text, bytes);
    else if (bytes > 0) this.events.frame(Buffer.concat(parts, bytes));
  }

  private keep(part: Buffer): void {
    this.parts.push(part);
    this.bytes += part.length;
    if (this.bytes <= this.limitBytes) return;
    this.outline ??= new Outline();
    for (const held of this.parts.splice(0)) this.outline.add(held);
  }
}

/** JSON may hold these as they are, but Node's `readline` and Python's `splitlines` end a line at them. */
const OTHER_LINE_ENDS = ["\u0085", "\u2028", "\u2029"];
const escaped = (character: string) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** A search for each is many times quicker than one pattern for all. */
export const asLines = (frames: string[]) =>
  `${OTHER_LINE_ENDS.reduce((text, end) => text.replaceAll(end, escaped), frames.join("\n"))}\n`;
