import { winRate } from "../../lib/format.js";
import type { BoardRow } from "../../lib/types.js";

export const STATUS_FILTERS = [
  ["deployed", "Deployed"],
  ["pending", "Pending"],
  ["retired", "Retired"],
  ["inactive", "Inactive"],
  ["failed", "Failed"],
  ["torndown", "Torn down"],
] as const;

export const statusOf = (row: BoardRow): string =>
  row.earlier_limits ? "earlier limits" : row.retirement ? "retired" : row.status;

interface Column {
  label: string;
  /** Rows with null go last, in either direction. */
  value: (row: BoardRow) => number | string | null;
  lowFirst?: boolean;
}

export const COLUMNS = {
  model: { label: "Model", value: (row) => row.name.toLowerCase(), lowFirst: true },
  rating: { label: "Rating", value: (row) => row.rating },
  best: { label: "Best", value: (row) => row.probability_best },
  wins: { label: "Win rate", value: winRate },
  speed: { label: "Latency", value: (row) => row.latency_seconds, lowFirst: true },
  size: { label: "Size", value: (row) => row.parameters },
  status: { label: "Status", value: statusOf, lowFirst: true },
} satisfies Record<string, Column>;
export type ColumnName = keyof typeof COLUMNS;

/** `sort` is a column's name, with "-" before it for the other direction. */
export function orderOf(sort: string): { name: ColumnName; ascending: boolean } {
  const given = sort.replace(/^-/, "");
  const name = Object.hasOwn(COLUMNS, given) ? (given as ColumnName) : "rating";
  return { name, ascending: Boolean((COLUMNS[name] as Column).lowFirst) !== sort.startsWith("-") };
}

export function arranged(
  rows: readonly BoardRow[],
  { text, status, sort }: Record<"text" | "status" | "sort", string>,
): BoardRow[] {
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  const mentions = (row: BoardRow, word: string): boolean =>
    [row.model, row.name, row.owner, row.weights, row.settings].some((field) => field?.toLowerCase().includes(word));
  const kept = rows.filter(
    (row) => ["", row.status, statusOf(row)].includes(status) && words.every((word) => mentions(row, word)),
  );
  // The server's own order keeps groups that never met apart.
  if (sort === "") return kept;
  const { name, ascending } = orderOf(sort);
  return kept
    .map((row) => ({ row, value: COLUMNS[name].value(row) }))
    .sort(({ value: a }, { value: b }) =>
      a === b ? 0 : a === null ? 1 : b === null ? -1 : a < b === ascending ? -1 : 1,
    )
    .map(({ row }) => row);
}
