import { InvalidArgumentError } from "commander";
import { invalid } from "../../errors/errors.js";
import type { Rating } from "../../server/arena/ratings/ratings.js";
import { command, parseNumber } from "../options.js";
import { printJson, printNote, printTable } from "../terminal.js";

/** Between these the fit is well within a double's precision. */
const [WEAKEST_PRIOR, STRONGEST_PRIOR] = [1e-6, 1e6];

interface RateOptions {
  prior?: number;
  cluster?: string;
  json?: boolean;
}

function parsePrior(text: string): number {
  const prior = parseNumber(text);
  if (prior === 0 || (prior >= WEAKEST_PRIOR && prior <= STRONGEST_PRIOR)) return prior;
  throw new InvalidArgumentError(`Give 0, or a number from ${WEAKEST_PRIOR} to ${STRONGEST_PRIOR}.`);
}

function printRatings(table: Rating[], hasGroups: boolean): void {
  printTable(
    [...(hasGroups ? ["GROUP"] : []), "RANK", "MODEL", "RATING", "ERROR", "WON", "TIED", "LOST", ""],
    table.map(({ group, place, model, rating, standardError, wins, ties, losses, provisional }) => [
      ...(hasGroups ? [group] : []),
      ...[place, model, rating.toFixed(2), standardError.toFixed(2), wins, ties, losses],
      provisional ? "provisional" : "",
    ]),
  );
}

async function rate(path: string, { prior, cluster, json }: RateOptions): Promise<void> {
  // Imported here, so that the other commands start without them.
  const [{ readVotesFile }, { Ratings }] = await Promise.all([
    import("../votes-file/read.js"),
    import("../../server/arena/ratings/ratings.js"),
  ]);
  const { byVoter, notes } = await readVotesFile(path, cluster);
  if (cluster !== undefined && byVoter.length < 2) {
    throw invalid(`The column ${cluster} names only one voter. Leave out --cluster.`);
  }
  const table = new Ratings(byVoter.flat(), prior).table(cluster === undefined ? undefined : byVoter);
  const hasGroups = table.some(({ group }) => group > 1);
  if (hasGroups) notes.push("No votes connect some of these models. Ratings and ranks compare only within a group.");
  for (const note of notes) printNote(note);
  if (!json) return printRatings(table, hasGroups);
  printJson(
    table.map(({ model, rating, standardError, place, group }) => ({
      model,
      rating,
      standardError,
      rank: place,
      ...(hasGroups && { group }),
    })),
  );
}

export const rateCommand = command(
  "rate",
  "rate the models in a file of votes; needs no server",
  "paddock rate votes.csv",
)
  .argument(
    "<file>",
    "CSV, JSON, JSON Lines or Parquet, with the columns left, right and winner, or model_a, model_b and winner",
  )
  .option("--prior <precision>", "how hard ratings are pulled to 1000; 0 is not at all (default: 0.25)", parsePrior)
  .option("--cluster <column>", "the column that names the voter, for errors clustered by voter")
  .option("--json", "print only JSON on stdout")
  .action(rate);
