import { randomLcg } from "d3-random";
import fc from "fast-check";
import { expect, test } from "vitest";
import { openScratchDatabase } from "../../db/open.js";
import { poolOf } from "../entrants.js";
import { addModel, updateModel } from "../../models/models.js";
import { createArena } from "../arena.js";
import { Ratings } from "./ratings.js";
import { SparseRatings } from "./sparse.js";
import { byPair, votesIn } from "./tally.js";

const idOf = (model) => `m${String(model).padStart(3, "0")}`;

/** Each model meets the next few. */
function chain(models, reach) {
  const random = randomLcg(0.5);
  const pairs = Array.from({ length: models * reach }, (_, index) => [
    Math.floor(index / reach),
    Math.floor(index / reach) + 1 + (index % reach),
  ]);
  const count = () => Math.floor(20 * random());
  return pairs
    .filter(([, b]) => b < models)
    .map(([a, b]) => ({ a: idOf(a), b: idOf(b), wins: 1 + count(), ties: count(), losses: count() }));
}

test("the ratings, errors and beliefs are those of the dense fit, on any votes in any order", () => {
  const count = fc.oneof(fc.nat(3), fc.nat(300));
  const model = fc.nat(11).map(idOf);
  const tally = fc.record({ a: model, b: model, wins: count, ties: count, losses: count });
  fc.assert(
    fc.property(fc.array(tally, { maxLength: 40 }), fc.infiniteStream(fc.nat(50)), (tallies, times) => {
      const pairs = byPair(tallies.filter((each) => each.a !== each.b && votesIn(each) > 0));
      fc.pre(pairs.length > 0);
      const sparse = new SparseRatings(pairs.map((pair) => ({ ...pair, lastVote: times.next().value })));
      const [dense, rows] = [new Ratings(pairs), new Map(sparse.table().map((row) => [row.model, row]))];
      for (const { model, rating, standardError, interval, group, wins, provisional } of dense.table()) {
        expect(rows.get(model)).toMatchObject({ rating: expect.closeTo(rating, 2), group, wins, provisional });
        expect(Math.abs(rows.get(model).standardError - standardError)).toBeLessThan(0.01 + 1e-3 * standardError);
        expect(rows.get(model).interval).toEqual(interval.map((end) => expect.closeTo(end, -0.5)));
      }
      const models = [pairs[0].a, pairs.at(-1).b];
      const [ours, theirs] = [sparse, dense].map((fit) =>
        Object.values(fit.beliefAbout(models)).flatMap((part) => part.to1DArray?.() ?? part),
      );
      expect(ours).toEqual(theirs.map((value) => expect.closeTo(value, 3)));
    }),
    { numRuns: 100 },
  );
});

test("a crowded board has the intervals of the dense fit, and judges any models by all the votes", async () => {
  const [db, pairs] = [await openScratchDatabase(), chain(300, 3)];
  for (let model = 0; model < 300; model++) {
    const status = model < 2 || model > 297 ? "deployed" : "torndown";
    const row = {
      id: idOf(model),
      slug: idOf(model),
      version: 1,
      developer_uid: "a",
      status,
      settings: JSON.stringify({ model_repo: "a/b" }),
      findings: "{}",
      created_at: model,
    };
    await db.insertInto("submissions").values(row).execute();
    const { id, created_at } = row;
    await addModel(db, { id, source: "submission", name: id, owner: "admin", in_arena: 1, created_at });
    await updateModel(db, id, { state: status === "deployed" ? "serving" : "stopped" });
  }
  await db
    .insertInto("tallies")
    .values(pairs.map((pair) => ({ ...pair, length_step: 0, last_vote: 1 })))
    .execute();
  const arena = createArena({ db, pool: poolOf(db), random: Math.random });
  const { models, votes } = await arena.leaderboard.board();
  const dense = new Ratings(pairs);
  expect(models.map(({ model, rating, standard_error, wins }) => [model, rating, standard_error, wins])).toEqual(
    dense
      .table()
      .map((row) => [row.model, expect.closeTo(row.rating, 2), expect.closeTo(row.standardError, 2), row.wins]),
  );
  expect(votes).toBe(pairs.reduce((sum, { wins, ties, losses }) => sum + wins + ties + losses, 0));
  expect(
    models
      .filter((row) => row.probability_best !== null)
      .map(({ model }) => model)
      .sort(),
  ).toEqual(["m000", "m001", "m298", "m299"]);
  const { ratings } = await arena.standings.current();
  expect(ratings.gapVariance("m000", "m299")).toBeCloseTo(dense.gapVariance("m000", "m299"), 4);

  // These two are neither deployed nor new.
  const old = ["m050", "m051"];
  expect(await arena.leaderboard.headToHead(old)).toEqual(pairs.filter(({ a, b }) => a === old[0] && b === old[1]));
  const among = pairs.filter(({ a, b }) => old.includes(a) || old.includes(b));
  expect(await arena.leaderboard.board(old)).toMatchObject({
    votes: among.reduce((sum, pair) => sum + votesIn(pair), 0),
    verdict: { leader: old.toSorted((a, b) => dense.strength(b) - dense.strength(a))[0] },
  });
});
