import { type Expression, sql } from "kysely";
import type { Database } from "../db/schema.js";
import type { Ratings } from "./ratings/ratings.js";
import type { Score } from "./ratings/tally.js";
import type { ArenaSettings } from "./settings.js";

/** A model's record against the opponents that it must keep up with. */
export interface Trial extends Score {
  voters: number;
}

/** For an upsert that adds `score` to a row of `table`. */
export function plusScore(table: string, score: Score): Record<keyof Score, Expression<number>> {
  const plus = (column: keyof Score): Expression<number> =>
    sql<number>`${sql.ref(`${table}.${column}`)} + ${score[column]}`;
  return { wins: plus("wins"), ties: plus("ties"), losses: plus("losses") };
}

/** The one that was chosen or, failing that, the oldest. `deployed` is oldest first. */
export function baselineOf(deployed: readonly string[], { baseline }: ArenaSettings): string | undefined {
  return deployed.find((model) => model === baseline) ?? deployed[0];
}

/** The opponents against which a battle counts in a trial: the baseline and the top k. */
export function yardsticks(
  deployed: readonly string[],
  ratings: Ratings,
  settings: ArenaSettings,
): Set<string | undefined> {
  const top = deployed.toSorted((a, b) => ratings.strength(b) - ratings.strength(a)).slice(0, settings.top_k);
  return new Set([baselineOf(deployed, settings), ...top]);
}

/** Run it in the vote's transaction. */
export async function addToTrial(db: Database, model: string, voter: string, score: Score): Promise<void> {
  await db
    .insertInto("trials")
    .values({ model, ...score })
    .onConflict((conflict) => conflict.column("model").doUpdateSet(plusScore("trials", score)))
    .execute();
  const isNew = await db
    .insertInto("trial_voters")
    .values({ model, voter })
    .onConflict((conflict) => conflict.doNothing())
    .returning("voter")
    .executeTakeFirst();
  if (isNew) {
    await db
      .updateTable("trials")
      .set((eb) => ({ voters: eb("voters", "+", 1) }))
      .where("model", "=", model)
      .execute();
  }
}

export async function readTrials(db: Database): Promise<Map<string, Trial>> {
  const rows = await db.selectFrom("trials").selectAll().execute();
  return new Map(rows.map(({ model, ...trial }) => [model, trial]));
}

/** Its votes stay in the ratings. */
export async function restartTrial(db: Database, model: string): Promise<void> {
  await db.deleteFrom("trials").where("model", "=", model).execute();
}
