export type Cell = string | number | undefined;

function shown(cell: Cell): string {
  if (typeof cell !== "number") return cell ?? "";
  return cell.toLocaleString(
    "en",
    cell < 100 ? { maximumSignificantDigits: 2 } : { maximumFractionDigits: 0 },
  );
}

/** Prints a Markdown table, as the docs hold it. */
export function printTable(title: string, head: string[], rows: Cell[][]): void {
  const line = (cells: Cell[]) => `| ${cells.map(shown).join(" | ")} |`;
  console.log([`\n## ${title}\n`, line(head), line(head.map(() => "---")), ...rows.map(line)].join("\n"));
}

export const quantile = (values: number[], share: number) =>
  values.toSorted((a, b) => a - b)[Math.floor(values.length * share)];

export const median = (values: number[]) => quantile(values, 0.5);

export type Bound = "at least" | "at most";

/** A row of a table of targets. */
export function target(work: string, measured: number, bound: Bound, limit: number): Cell[] {
  const met = bound === "at least" ? measured >= limit : measured <= limit;
  return [work, measured.toFixed(2), `${bound} ${limit}`, met ? "met" : "MISSED"];
}

export const TARGET_HEAD = ["Work", "Measured", "Target", ""];
