import { findHeader, type Header } from "../csv-header.js";

/** Where a file keeps each part of a vote. */
export interface Columns extends Header {
  a: number;
  b: number;
  /** One column, or three of 0 and 1: for the first model, the second and a tie. */
  winner: number | number[];
  /** -1 when the file has none. */
  counted: number;
}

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

export const findColumns = (start: string): Columns =>
  findHeader(start, columnsIn, "left, right and winner, or model_a, model_b and winner");
