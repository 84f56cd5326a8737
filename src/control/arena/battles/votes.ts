import { PaddockError } from "../../../common/errors.js";
import type { Caller } from "../../accounts/caller.js";
import type { IgnoredBecause, Winner } from "../../db/arena-schema.js";
import type { Database } from "../../db/schema.js";
import type { Pool } from "../pool.js";
import { lengthStep } from "../ratings/length-control.js";
import { reversed, type Score } from "../ratings/tally.js";
import { readSettings } from "../settings.js";
import { addToTrial, plusScore } from "../trials.js";
import { type BattleRow, type BattleView, repliesOf, requireBattle, viewOf, voteOn } from "./record.js";

async function isOverCap(db: Database, { voter, model_a, model_b }: BattleRow): Promise<boolean> {
  const { cast } = await db
    .selectFrom("votes")
    .select((eb) => eb.fn.countAll<number>().as("cast"))
    .where("voter", "=", voter)
    .where("model_a", "in", [model_a, model_b])
    .where("model_b", "in", [model_a, model_b])
    .where("ignored", "is", null)
    .executeTakeFirstOrThrow();
  return cast >= (await readSettings(db)).votes_per_voter_and_pair;
}

async function count(
  db: Database,
  battle: BattleRow,
  vote: { id: number; winner: Winner; step: number },
): Promise<void> {
  const { id: last_vote, winner, step } = vote;
  const { model_a: a, model_b: b } = battle;
  const [wins, losses] = [Number(winner === "a"), Number(winner === "b")];
  const score: Score = { wins, ties: 1 - wins - losses, losses };
  const tally =
    a < b ? { a, b, length_step: step, ...score } : { a: b, b: a, length_step: -step || 0, ...reversed(score) };
  await db
    .insertInto("tallies")
    .values({ ...tally, last_vote })
    .onConflict((conflict) =>
      conflict.columns(["a", "b", "length_step"]).doUpdateSet({ ...plusScore("tallies", tally), last_vote }),
    )
    .execute();
  if (battle.tries_a) await addToTrial(db, a, battle.voter as string, score);
  if (battle.tries_b) await addToTrial(db, b, battle.voter as string, reversed(score));
}

/** The vote, its tally and its trials are one transaction. Repeating a vote changes nothing. */
export async function castVote(
  { db, pool }: { db: Database; pool: Pool },
  id: string,
  winner: Winner,
  voter: Caller,
): Promise<BattleView> {
  const battle = await requireBattle(db, id, voter);
  const { model_a, model_b } = battle;
  const entrants = await pool({ ids: [model_a, model_b] });
  const owned = entrants.filter(({ owner }) => owner === voter.name);
  const { a, b } = repliesOf(battle);
  const vote = await db.transaction().execute(async (transaction) => {
    const first = await transaction
      .updateTable("battles")
      .set({ state: "voted" })
      .where("id", "=", id)
      .where("state", "=", "shown")
      .returning("id")
      .executeTakeFirst();
    if (!first) return voteOn(transaction, id);
    const ignored: IgnoredBecause | null =
      owned.length === 1 ? "own_model" : (await isOverCap(transaction, battle)) ? "voter_cap" : null;
    const lengths = { chars_a: a.text.length, chars_b: b.text.length };
    const stored = await transaction
      .insertInto("votes")
      .values({
        battle_id: id,
        voter: voter.name,
        model_a,
        model_b,
        winner,
        ignored,
        ...lengths,
        created_at: Date.now(),
      })
      .returning("id")
      .executeTakeFirstOrThrow();
    if (!ignored) {
      await count(transaction, battle, { ...stored, winner, step: lengthStep(lengths.chars_a, lengths.chars_b) });
    }
    return { winner, ignored };
  });
  if (!vote) throw new PaddockError("not_found", "That battle has just been erased. Start another.");
  if (vote.winner !== winner) {
    throw new PaddockError(
      "conflict",
      `You voted "${vote.winner}" on this battle, and a vote is final once the names are shown.`,
    );
  }
  return viewOf(battle, vote, entrants);
}
