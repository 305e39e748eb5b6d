const PRIVATE = "skip_reply";

/** Words for one destination. Without `target`, they go where the speech as a whole does. */
export interface Part {
  target?: string;
  private: boolean;
  text: string;
}

/** More of the text of the part with this index. */
export interface Piece extends Part {
  index: number;
}

// Both end in a character that proves the target whole, so no chunk boundary can change the reading.
const QUOTED_TARGET = /^>>"([^"\r\n]+)"/;
const BARE_TARGET = /^>>(\S+)(?=\s)/;
const INDENTED_PRIVATE = /^\s+>>skip_reply(?=\W)/i;
const OPENING_FENCE = /^ {0,3}(`{3,}(?=[^`]*$)|~{3,})/;
const CLOSING_FENCE = /^ {0,3}(`{3,}|~{3,})\s*$/;
const LINES = /[^\r\n]*[\r\n]|[^\r\n]+/g;

type Reading = "undecided" | "text" | { target: string; quoted: boolean; length: number };

/** Published words can't be taken back, so the private mark alone also counts behind blank space. */
function readIndented(start: string, whole: boolean): Reading {
  const mark = INDENTED_PRIVATE.exec(start);
  if (mark) return { target: PRIVATE, quoted: false, length: mark[0].length };
  return !whole && `>>${PRIVATE}`.startsWith(start.trimStart().toLowerCase()) ? "undecided" : "text";
}

/** What a line is, from its beginning. A whole line has its line break. */
function readLine(start: string, whole: boolean): Reading {
  if (/^\s/.test(start)) return readIndented(start, whole);
  if (!start.startsWith(">>")) return start === ">" ? "undecided" : "text";
  if (/^>>\s/.test(start)) return "text";
  const quoted = QUOTED_TARGET.exec(start);
  if (quoted) return { target: quoted[1] ?? "", quoted: true, length: quoted[0].length };
  const bare = start[2] === '"' && !whole ? null : BARE_TARGET.exec(start);
  if (!bare) return "undecided";
  const target = bare[1] ?? "";
  // `>>> ` is a quotation too.
  return /^>+$/.test(target) ? "text" : { target, quoted: false, length: bare[0].length };
}

/**
 * Splits speech at its `>>target` lines as it arrives. It gives out only what is certain to belong to a
 * part, so the pieces are the same text however the speech was cut. Blank space around a part is dropped.
 */
export class Router {
  #part: Omit<Piece, "text"> = { index: 0, private: false };
  #pieces: Piece[] = [];
  /** The beginning of a line that may yet name a target. Undefined once the line is known. */
  #held?: string = "";
  /** This line's text so far, which may open or close a code fence. */
  #line = "";
  #fence?: string;
  /** Space that belongs to the part only if more words follow. */
  #blank = "";
  #begun = false;
  #afterTarget = false;

  push(delta: string): Piece[] {
    for (const [fragment] of delta.matchAll(LINES)) this.#take(fragment);
    return this.#pieces.splice(0);
  }

  end(): Piece[] {
    return this.push("\n");
  }

  #take(fragment: string): void {
    const endsLine = fragment.endsWith("\n") || fragment.endsWith("\r");
    let text = fragment;
    if (this.#held !== undefined) {
      text = this.#held += fragment;
      const reading = readLine(text, endsLine);
      if (reading === "undecided") return;
      this.#held = undefined;
      if (reading !== "text") {
        this.#beginPart(reading.target, !reading.quoted && reading.target.toLowerCase() === PRIVATE);
        text = text.slice(reading.length);
      }
    }
    this.#line += text;
    this.#give(text);
    if (endsLine) this.#endLine();
  }

  #beginPart(target: string, isPrivate: boolean): void {
    this.#part = { index: this.#part.index + 1, target, private: isPrivate };
    this.#blank = "";
    this.#begun = false;
    this.#afterTarget = true;
  }

  #give(text: string): void {
    const words = text.trimEnd();
    if (words === "") return void (this.#blank += text);
    const given = this.#afterTarget && !this.#begun ? words.trimStart() : this.#blank + words;
    const last = this.#pieces.at(-1);
    if (last?.index === this.#part.index) last.text += given;
    else this.#pieces.push({ text: given, ...this.#part });
    this.#blank = text.slice(words.length);
    this.#begun = true;
  }

  #endLine(): void {
    const line = this.#afterTarget ? this.#line.trimStart() : this.#line;
    if (this.#fence === undefined) this.#fence = OPENING_FENCE.exec(line)?.[1];
    else if (CLOSING_FENCE.exec(line)?.[1]?.startsWith(this.#fence)) this.#fence = undefined;
    if (!this.#begun) this.#blank = "";
    this.#line = "";
    this.#afterTarget = false;
    this.#held = this.#fence === undefined ? "" : undefined;
  }

  /** Whether the speech so far ends in a private part, with or without words. */
  get inPrivate(): boolean {
    return this.#part.private;
  }
}

/** The parts of a whole speech that have words, and a last private one even if it has none. */
export function splitSpeech(text: string): Part[] {
  const router = new Router();
  const parts: Part[] = router.push(`${text}\n`);
  return parts.length === 0 && router.inPrivate ? [{ target: PRIVATE, private: true, text: "" }] : parts;
}
