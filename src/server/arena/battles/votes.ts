import { sql } from "kysely";
import { conflict, notFound, PaddockError } from "../../../errors/errors.js";
import type { Caller } from "../../accounts/caller.js";
import type { Winner } from "../../db/arena-schema.js";
import { batched } from "../../db/batches.js";
import type { Database, Tables } from "../../db/schema.js";
import { amongVotes } from "../../db/transactions.js";
import { ownersFor } from "../characters/uploads.js";
import type { Entrant, Pool } from "../pool.js";
import { lengthStep } from "../ratings/length-control.js";
import { added, NO_SCORE, reversed, type Score, type Tally, votesIn } from "../ratings/tally.js";
import { readSettings } from "../settings.js";
import { addToTrials } from "../trials.js";
import { addToVoters, plusScore } from "../voters.js";
import { type BattleRow, type BattleView, repliesOf, shownTo, viewOf } from "./record.js";

/** Keeps a statement within SQLite's limit on parameters. */
const MAX_BATCH = 200;

interface Ballot {
  id: string;
  winner: Winner;
  voter: Caller;
}

type Vote = Omit<Tables["votes"], "id" | "created_at">;
type BattlesById = ReadonlyMap<string, BattleRow>;

type Pairing = Pick<Vote, "voter" | "model_a" | "model_b">;
const pairingOf = ({ voter, model_a, model_b }: Pairing): string =>
  JSON.stringify([voter, ...[model_a, model_b].sort()]);

/** Marks those that are past their voter's limit for the pair. */
async function applyCap(db: Database, votes: readonly Vote[]): Promise<void> {
  const limit = (await readSettings(db)).votes_per_voter_and_pair;
  const earlier = await db
    .selectFrom("voter_tallies")
    .select(["voter", "a as model_a", "b as model_b", "wins", "ties", "losses"])
    .where((eb) =>
      eb.or(votes.map(({ voter, model_a: a, model_b: b }) => eb.and(a < b ? { voter, a, b } : { voter, a: b, b: a }))),
    )
    .execute();
  const cast = new Map<string, number>();
  const add = (pairing: Pairing, count: number): number => {
    const total = (cast.get(pairingOf(pairing)) ?? 0) + count;
    cast.set(pairingOf(pairing), total);
    return total;
  };
  for (const row of earlier) add(row, votesIn(row));
  for (const vote of votes) if (!vote.ignored && add(vote, 1) > limit) vote.ignored = "voter_cap";
}

async function count(db: Database, votes: readonly Vote[], battles: BattlesById, last_vote: number): Promise<void> {
  const tallies = new Map<string, Score & { a: string; b: string; length_step: number; last_vote: number }>();
  const trials: Parameters<typeof addToTrials>[1] = [];
  const cast: (Tally & { voter: string })[] = [];
  for (const { model_a: a, model_b: b, winner, voter, ...vote } of votes) {
    const [wins, losses] = [Number(winner === "a"), Number(winner === "b")];
    const step = lengthStep(vote.chars_a, vote.chars_b);
    const score: Score = { wins, ties: 1 - wins - losses, losses };
    const cell = a < b ? { a, b, length_step: step } : { a: b, b: a, length_step: -step || 0 };
    const key = JSON.stringify(cell);
    tallies.set(key, { ...cell, ...added(tallies.get(key) ?? NO_SCORE, a < b ? score : reversed(score)), last_vote });
    cast.push({ voter, a, b, ...score });
    const { tries_a, tries_b } = battles.get(vote.battle_id) as BattleRow;
    if (tries_a) trials.push({ model: a, voter, score });
    if (tries_b) trials.push({ model: b, voter, score: reversed(score) });
  }
  await db
    .insertInto("tallies")
    .values([...tallies.values()])
    .onConflict((conflict) =>
      conflict.columns(["a", "b", "length_step"]).doUpdateSet({ ...plusScore("tallies"), last_vote }),
    )
    .execute();
  await addToVoters(db, cast);
  await addToTrials(db, trials);
}

/** Returns the vote that stands on each battle, which may be an earlier one. */
async function store(db: Database, votes: readonly Vote[], battles: BattlesById): Promise<Vote[]> {
  const ids = votes.map(({ battle_id }) => battle_id);
  const opened = await db
    .updateTable("battles")
    .set({ state: "voted" })
    .where("id", "in", ids)
    // An expression keeps SQLite from the index of states, by which it would read every open battle.
    .where(sql`state || ''`, "=", "shown")
    .returning("id")
    .execute();
  const unvoted = new Set(opened.map(({ id }) => id));
  const fresh = votes.filter(({ battle_id }) => unvoted.delete(battle_id));
  if (fresh.length > 0) {
    await applyCap(db, fresh);
    const rows = fresh.map((vote) => ({ ...vote, created_at: Date.now() }));
    const stored = await db.insertInto("votes").values(rows).returning("id").execute();
    const counted = fresh.filter(({ ignored }) => !ignored);
    if (counted.length > 0) await count(db, counted, battles, Math.max(...stored.map(({ id }) => id)));
  }
  return fresh.length === votes.length
    ? fresh
    : db.selectFrom("votes").selectAll().where("battle_id", "in", ids).execute();
}

function voteFor({ winner, voter }: Ballot, battle: BattleRow, entrants: readonly Entrant[]): Vote {
  const [{ id, model_a, model_b }, { a, b }] = [battle, repliesOf(battle)];
  const owners = [model_a, model_b].map((model) => entrants.find((each) => each.id === model)?.owner ?? "");
  const isPartial = owners.includes(voter.name) && !owners.every((owner) => ownersFor(voter).includes(owner));
  const ignored = isPartial ? "own_model" : null;
  const lengths = { chars_a: a.text.length, chars_b: b.text.length };
  return { battle_id: id, voter: voter.name, model_a, model_b, winner, ignored, tag: battle.tag, ...lengths };
}

async function castAll(db: Database, pool: Pool, ballots: Ballot[]): Promise<(BattleView | PaddockError)[]> {
  const ids = ballots.map(({ id }) => id);
  const rows = await db.selectFrom("battles").selectAll().where("id", "in", ids).execute();
  const battles = new Map(rows.map((row) => [row.id, row]));
  const entrants = await pool({ ids: [...new Set(rows.flatMap((row) => [row.model_a, row.model_b]))] });
  const found = ballots.map((ballot) => ({ ballot, battle: shownTo(ballot.voter, battles.get(ballot.id)) }));
  const votes = found.flatMap(({ ballot, battle }) =>
    battle instanceof PaddockError ? [] : [voteFor(ballot, battle, entrants)],
  );
  const standing = votes.length > 0 ? await amongVotes(db, (transaction) => store(transaction, votes, battles)) : [];
  return found.map(({ ballot, battle }) => {
    if (battle instanceof PaddockError) return battle;
    const vote = standing.find(({ battle_id }) => battle_id === ballot.id);
    if (!vote) return notFound("That battle has just been erased. Start another.");
    if (vote.winner === ballot.winner) return viewOf(battle, vote, entrants);
    return conflict(`You voted "${vote.winner}" on this battle, and a vote is final once the names are shown.`);
  });
}

export type CastVote = (battle: string, winner: Winner, voter: Caller) => Promise<BattleView>;

/** Votes that come together are stored, with their tallies and trials, in one transaction. Repeating one changes nothing. */
export function ballotBox(db: Database, pool: Pool): CastVote {
  const cast = batched(MAX_BATCH, (ballots: Ballot[]) => castAll(db, pool, ballots));
  return async (id, winner, voter) => {
    const outcome = await cast({ id, winner, voter });
    if (outcome instanceof PaddockError) throw outcome;
    return outcome;
  };
}
