import fc from "fast-check";

/** The text, cut anywhere, even inside a character. */
export const cutsOf = (text: string) =>
  fc.uniqueArray(fc.nat(text.length), { maxLength: 12 }).map((cuts) => {
    const edges = [0, ...cuts.sort((a, b) => a - b), text.length];
    return edges.slice(1).map((edge, index) => text.slice(edges[index], edge));
  });

const LINES = ["word", ">> quoted", "> one", "a >>skip_reply", "```\n>>skip_reply\n>>ops\n```", "`x` 😀"];

/** A speech whose right reading is known. Every private line holds a "§". */
export const script = (targets: string[]) =>
  fc
    .array(
      fc.record({
        target: fc.constantFrom("skip_reply", ...targets),
        quoted: fc.boolean(),
        space: fc.constantFrom(" ", "\n", "\r\n", " \n\n"),
        lines: fc.array(fc.constantFrom(...LINES), { minLength: 1, maxLength: 3 }),
      }),
      { minLength: 1, maxLength: 5 },
    )
    .chain((drawn) => {
      const sections = drawn.map(({ target, quoted, space, lines }) => {
        const isPrivate = target === "skip_reply";
        const text = lines.join(isPrivate ? "\n§\n" : "\n") + (isPrivate ? "\n§" : "");
        return { target, text, source: `>>${quoted && !isPrivate ? `"${target}"` : target}${space}${text}` };
      });
      const text = sections.map(({ source }) => source).join("\n");
      return cutsOf(text).map((chunks) => ({ sections, text, chunks }));
    });
