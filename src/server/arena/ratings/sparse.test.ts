import { randomLcg } from "d3-random";
import { expect, test } from "vitest";
import { openScratchDatabase } from "../../db/open.js";
import { poolOf } from "../entrants.js";
import { addModel, updateModel } from "../../models/models.js";
import { createArena } from "../arena.js";
import { Ratings } from "./ratings.js";
import { rateMany } from "./sparse.js";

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

test("the ratings are those of the exact fit, and the errors are close to its own", async () => {
  const pairs = [...chain(60, 25), { a: "x", b: "y", wins: 400, ties: 0, losses: 0 }];
  const [many, exact] = [await rateMany(pairs), new Ratings(pairs).table()];
  const main = ({ model, rating, place, group, wins }) => [model, rating.toFixed(2), place, group, wins];
  expect(many.map(main)).toEqual(exact.map(main));
  const ratios = many.slice(0, 60).map((row, index) => row.standardError / exact[index].standardError);
  expect([Math.min(...ratios) > 0.9, Math.max(...ratios) < 1.05]).toEqual([true, true]);
});

test("a crowded board rates everyone, and judges those that are deployed", async () => {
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
  const exact = new Ratings(pairs).table();
  expect(models.map(({ model, rating, wins }) => [model, rating.toFixed(2), wins])).toEqual(
    exact.map(({ model, rating, wins }) => [model, rating.toFixed(2), wins]),
  );
  expect(votes).toBe(pairs.reduce((sum, { wins, ties, losses }) => sum + wins + ties + losses, 0));
  expect(
    models
      .filter((row) => row.probability_best !== null)
      .map(({ model }) => model)
      .sort(),
  ).toEqual(["m000", "m001", "m298", "m299"]);
  expect((await arena.standings.current()).ratings.records.size).toBe(102);
});
