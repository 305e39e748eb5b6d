const plain = (label: string) => label.normalize("NFC").trim().toLowerCase().replace(/^#\s*/, "");

function withoutParenthesis(name: string): string {
  const opening = name.endsWith(")") ? name.lastIndexOf("(") : -1;
  return opening > 0 ? name.slice(0, opening).trimEnd() : name;
}

/** Every name that a label answers to shares this. */
export const nameStem = (label: string): string => withoutParenthesis(plain(label));

/** Of those that share the name's stem: whole labels first, then labels less their parenthesis. */
export function bestLabelMatches<T extends { label: string }>(name: string, sharingStem: T[]): T[] {
  const wanted = plain(name);
  const whole = sharingStem.filter(({ label }) => plain(label) === wanted);
  return whole.length > 0 ? whole : sharingStem.filter(({ label }) => nameStem(label) === wanted);
}
