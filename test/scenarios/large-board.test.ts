import { join } from "node:path";
import Sqlite from "better-sqlite3";
import { CholeskyDecomposition } from "ml-matrix";
import { expect, test, vi } from "vitest";
import { crowdedId, fillDataFolder } from "../../bench/crowded-data.js";
import { fixture, scratch, until } from "../support/fixtures.js";
import { startPaddock } from "../support/server.js";

test("no fit runs on the main thread, and a large board catches up with its votes", async () => {
  const data = scratch();
  await fillDataFolder(data, { submissions: 300, logLines: 1 });
  // The made-up tallies count as vote 1.
  new Sqlite(join(data, "paddock.db")).exec("insert into sqlite_sequence values ('votes', 1)").close();
  // Every dense fit solves with one.
  const solves = vi.spyOn(CholeskyDecomposition.prototype, "solve");
  const server = await startPaddock({ data });
  for (const temperature of [0.5, 1]) {
    await server.deploy({
      model_repo: fixture("tiny-llama"),
      generation_params: { temperature, max_output_tokens: 2 },
    });
  }
  await server.ok("/v1/arena/settings", { vote_budget: 1000 }, "PATCH");
  const board = await server.ok("/v1/arena/leaderboard");
  const [voter] = await server.guests({ count: 1 });
  const { id } = await voter.ok("/v1/battles", { character: "ada", message: "Hello." });
  await voter.ok(`/v1/battles/${id}/vote`, { winner: "a" });
  await until(async () => (await server.ok("/v1/arena/leaderboard")).votes === board.votes + 1);

  const { leaderboard_rows: rows } = await server.ok("/latest_leaderboard");
  const { rating } = board.models.find(({ model }) => model === crowdedId(1));
  expect([rows.length, Object.keys(await server.ok("/leaderboard")).length]).toEqual([302, 302]);
  expect(rows.find((row) => row.submission_id === crowdedId(1)).celo_rating).toBeCloseTo(rating, 3);
  // A board with no votes has no parameters.
  expect(solves.mock.calls.filter(([given]) => given.rows > 0).length).toBe(0);
});
