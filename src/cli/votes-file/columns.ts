import Papa from "papaparse";

const DELIMITERS = [",", ";", "\t", "|"];
/** Titles and notes that people put above a table. */
const MAX_ROWS_ABOVE_HEADER = 100;

/** Where a file keeps each part of a vote. */
export interface Columns {
  delimiter: string;
  /** Counts from 1, as a spreadsheet does. */
  headerRow: number;
  headings: string[];
  a: number;
  b: number;
  /** One column, or three of 0 and 1: for the first model, the second and a tie. */
  winner: number | number[];
  /** -1 when the file has none. */
  counted: number;
}

/** "Model A", "model_a" and "MODEL-A" are one word. */
export const wordOf = (text: string): string =>
  text
    .normalize("NFKC")
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]/gu, "");

function columnsIn(headings: string[]): Pick<Columns, "a" | "b" | "winner" | "counted"> | undefined {
  const find = (...words: string[]): number[] | undefined => {
    if (!words.every((word) => headings.includes(word))) return undefined;
    const twice = words.find((word) => headings.indexOf(word) !== headings.lastIndexOf(word));
    if (twice) throw new Error(`it has two columns named ${twice}. Delete or rename one`);
    return words.map((word) => headings.indexOf(word));
  };
  const winner = find("winner")?.[0] ?? find("winnermodela", "winnermodelb", "winnertie");
  if (winner === undefined) return undefined;
  const [sides, models] = [find("left", "right"), find("modela", "modelb")];
  if (sides && models) {
    throw new Error("it has both left and right, and model_a and model_b. Delete or rename one pair");
  }
  const [a, b] = sides ?? models ?? [];
  return a === undefined || b === undefined ? undefined : { a, b, winner, counted: headings.indexOf("counted") };
}

/** Finds the header, and with it the separator, in the start of a file. */
export function findColumns(start: string): Columns {
  for (const delimiter of DELIMITERS) {
    const { data } = Papa.parse<string[]>(start, { delimiter, newline: "\n", preview: MAX_ROWS_ABOVE_HEADER });
    for (const [index, row] of data.entries()) {
      const headings = row.map(wordOf);
      const columns = columnsIn(headings);
      if (columns) return { ...columns, delimiter, headerRow: index + 1, headings };
    }
  }
  const first = start.trimStart().split("\n", 1)[0]?.slice(0, 100);
  throw new Error(
    `${first ? `it begins ${JSON.stringify(first)}, and has no header` : "it is empty. It needs a header"} with the ` +
      `columns left, right and winner, or model_a, model_b and winner`,
  );
}
