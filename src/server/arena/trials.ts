import { type Expression, sql } from "kysely";
import type { Database } from "../db/schema.js";
import type { Strengths } from "./ratings/ratings.js";
import { added, NO_SCORE, type Score } from "./ratings/tally.js";
import type { ArenaSettings } from "./settings.js";

/** A model's record against the opponents that it must keep up with. */
export interface Trial extends Score {
  voters: number;
}

/** For an upsert that adds its score to a row of `table`. */
export function plusScore(table: string): Record<keyof Score, Expression<number>> {
  const plus = (column: keyof Score): Expression<number> =>
    sql<number>`${sql.ref(`${table}.${column}`)} + ${sql.ref(`excluded.${column}`)}`;
  return { wins: plus("wins"), ties: plus("ties"), losses: plus("losses") };
}

/** The one that was chosen or, failing that, the oldest. `deployed` is oldest first. */
export function baselineOf(deployed: readonly string[], { baseline }: ArenaSettings): string | undefined {
  return deployed.find((model) => model === baseline) ?? deployed[0];
}

/** The opponents against which a battle counts in a trial: the baseline and the top k. */
export function yardsticks(deployed: string[], ratings: Strengths, settings: ArenaSettings): Set<string | undefined> {
  const top = deployed.toSorted((a, b) => ratings.strength(b) - ratings.strength(a)).slice(0, settings.top_k);
  return new Set([baselineOf(deployed, settings), ...top]);
}

/** Run it in the votes' transaction. */
export async function addToTrials(
  db: Database,
  votes: { model: string; voter: string; score: Score }[],
): Promise<void> {
  if (votes.length === 0) return;
  const add = (rows: (Trial & { model: string })[]): Promise<unknown> =>
    db
      .insertInto("trials")
      .values(rows)
      .onConflict((conflict) =>
        conflict.column("model").doUpdateSet((eb) => ({
          ...plusScore("trials"),
          voters: eb("trials.voters", "+", eb.ref("excluded.voters")),
        })),
      )
      .execute();
  const scores = new Map<string, Score>();
  for (const { model, score } of votes) scores.set(model, added(scores.get(model) ?? NO_SCORE, score));
  await add([...scores].map(([model, score]) => ({ model, ...score, voters: 0 })));
  const newcomers = await db
    .insertInto("trial_voters")
    .values(votes.map(({ model, voter }) => ({ model, voter })))
    .onConflict((conflict) => conflict.doNothing())
    .returning("model")
    .execute();
  const counts = new Map<string, number>();
  for (const { model } of newcomers) counts.set(model, (counts.get(model) ?? 0) + 1);
  if (counts.size > 0) await add([...counts].map(([model, voters]) => ({ model, ...NO_SCORE, voters })));
}

/** Of every model, unless some are named. */
export async function readTrials(db: Database, models?: readonly string[]): Promise<Map<string, Trial>> {
  const trials = db.selectFrom("trials").selectAll();
  const rows = await (models ? trials.where("model", "in", models) : trials).execute();
  return new Map(rows.map(({ model, ...trial }) => [model, trial]));
}
