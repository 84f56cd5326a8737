import type { Score, Tally } from "../../control/arena/ratings/tally.js";
import { type Columns, wordOf } from "./columns.js";

/** The fit takes time with the cube of this. The largest public boards list a few hundred. */
const MAX_MODELS = 1000;
const MAX_NAME_CHARS = 500;
const MAX_CACHED_SPELLINGS = 10_000;

const spelledAs = (result: keyof Score, ...words: string[]): [string, keyof Score][] =>
  words.map((word) => [word, result]);
const RESULTS = new Map([
  ...spelledAs("wins", "left", "modela", "a"),
  ...spelledAs("losses", "right", "modelb", "b"),
  ...spelledAs("ties", "tie", "draw", "tiebothbad", "bothbad", "bothgood"),
]);
const FLAGGED_RESULTS = ["wins", "losses", "ties"] as const;
const isFalse = (cell: string): boolean => /^\s*(0([.,]0*)?|false|no)\s*$/i.test(cell);
const isTrue = (cell: string): boolean => /^\s*(1([.,]0*)?|true|yes)\s*$/i.test(cell);

/** Without stray spaces, or the apostrophe that keeps a name from being a formula in an export. */
const tidied = (cell: string): string =>
  cell
    .normalize()
    .replace(/\s+/g, " ")
    .trim()
    .replace(/^'(?='*[=+@-])/, "");

/** Remembers a function of a cell, since millions of rows repeat a few spellings. */
function cached<T>(compute: (cell: string) => T): (cell: string) => T {
  const values = new Map<string, T>();
  return (cell) => {
    const value = values.get(cell) ?? compute(cell);
    if (values.size < MAX_CACHED_SPELLINGS) values.set(cell, value);
    return value;
  };
}

/** Turns rows into counts. Its errors are the end of a sentence that begins with the row. */
export class VoteCounter {
  private readonly names: string[] = [];
  private readonly indexes = new Map<string, number>();
  private readonly voters = new Map<string, Map<number, Tally>>();
  private readonly respelled = new Set<string>();
  private readonly skipped = { uncounted: 0, againstItself: 0 };
  private readonly modelIn = cached((cell) => this.addModel(tidied(cell)));
  private readonly readWinner = cached((cell) => ({
    result: RESULTS.get(wordOf(cell)),
    name: tidied(cell).toLowerCase(),
  }));

  /** `voterColumn` is -1 to keep all votes together. */
  constructor(
    private readonly columns: Columns,
    private readonly voterColumn: number,
  ) {}

  add(row: readonly string[]): void {
    const { columns } = this;
    const [first = "", second = ""] = [row[columns.a], row[columns.b]];
    if (first.trim() === "" || second.trim() === "") {
      if (row.every((cell) => cell.trim() === "")) return;
      throw new Error("names fewer than two models. Complete it or delete it");
    }
    const result = this.resultOf(row, first, second);
    if (!result) return;
    if (row.length > columns.headings.length && row.slice(columns.headings.length).some((cell) => cell.trim())) {
      throw new Error(`has more cells than the header. Put quotes around names that hold a "${columns.delimiter}"`);
    }
    if (columns.counted >= 0 && isFalse(row[columns.counted] ?? "")) return void this.skipped.uncounted++;
    const [a, b] = [this.modelIn(first), this.modelIn(second)];
    if (a === b) return void this.skipped.againstItself++;

    const voter = this.voterColumn < 0 ? "" : (row[this.voterColumn] ?? "").trim();
    const tallies = this.voters.get(voter) ?? new Map<number, Tally>();
    const pair = a * MAX_MODELS + b;
    let tally = tallies.get(pair);
    if (!tally) {
      tally = { a: this.names[a] as string, b: this.names[b] as string, wins: 0, ties: 0, losses: 0 };
      this.voters.set(voter, tallies.set(pair, tally));
    }
    tally[result]++;
  }

  byVoter(): Tally[][] {
    return [...this.voters.values()].map((tallies) => [...tallies.values()]);
  }

  /** What was not taken as it stood. */
  notes(): string[] {
    const { uncounted, againstItself } = this.skipped;
    return [
      ...this.respelled,
      ...(uncounted > 0 ? [`Votes left out because they are marked as not counted: ${uncounted}.`] : []),
      ...(againstItself > 0 ? [`Votes left out because they set a model against itself: ${againstItself}.`] : []),
    ];
  }

  /** Undefined for a repeat of the header, as in files that were joined. */
  private resultOf(row: readonly string[], first: string, second: string): keyof Score | undefined {
    const { winner, headings, a, b } = this.columns;
    const isHeader = (): boolean => wordOf(first) === headings[a] && wordOf(second) === headings[b];
    if (Array.isArray(winner)) {
      const [result, other] = FLAGGED_RESULTS.filter((_, index) => isTrue(row[winner[index] as number] ?? ""));
      if ((result && !other) || isHeader()) return result;
      throw new Error("must have a 1 in exactly one of its three winner columns");
    }
    const cell = row[winner] ?? "";
    const { result, name } = this.readWinner(cell);
    const named =
      name === this.readWinner(first).name ? "wins" : name === this.readWinner(second).name ? "losses" : result;
    if (result && named !== result) {
      throw new Error(
        `has the winner ${JSON.stringify(cell)}, which is one result as a word and another as a name. Write left or right, or rename the model`,
      );
    }
    if (named || isHeader()) return named;
    throw new Error(
      `has the winner ${JSON.stringify(cell.slice(0, 100))}. Write left, right, model_a, model_b, tie, or the winner's name`,
    );
  }

  private addModel(name: string): number {
    const known = this.indexes.get(name.toLowerCase());
    if (known !== undefined) {
      const first = this.names[known] as string;
      if (name !== first && this.respelled.size < MAX_MODELS) {
        this.respelled.add(`Took "${name}" to be "${first}": they differ only in letter case.`);
      }
      return known;
    }
    if (name.length > MAX_NAME_CHARS) {
      throw new Error(`has a name of over ${MAX_NAME_CHARS} characters. Check its quotes`);
    }
    if (this.names.length === MAX_MODELS) {
      throw new Error(`brings the models to over ${MAX_MODELS}. Rate fewer at once`);
    }
    this.indexes.set(name.toLowerCase(), this.names.length);
    return this.names.push(name) - 1;
  }
}
