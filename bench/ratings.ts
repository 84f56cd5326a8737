import { execFile } from "node:child_process";
import { stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { promisify } from "node:util";
import { sigmoid } from "../src/statistics/linear.js";
import { POINTS_PER_LOGIT } from "../src/server/arena/ratings/tally.js";
import { seeded, World } from "./arena-world.js";
import { timed } from "./timing.js";
import { BIN, withFolder } from "./server.js";

const ROWS_IN_PIECE = 10_000;
const pointsOf = (model: number): number => 2 * model;

interface Size {
  votes: number;
  models: number;
}

function* randomVotes({ votes, models }: Size): Generator<{ a: number; b: number; won: boolean; step: number }> {
  const random = seeded(1);
  for (let cast = 0; cast < votes; cast++) {
    const a = Math.floor(random() * models);
    const b = (a + 1 + Math.floor(random() * (models - 1))) % models;
    yield {
      a,
      b,
      won: random() < sigmoid((pointsOf(a) - pointsOf(b)) / POINTS_PER_LOGIT),
      step: Math.round(10 * (random() - random())) || 0,
    };
  }
}

function* csvOf(size: Size): Generator<string> {
  let rows = ["id,model_a,model_b,winner,judge"];
  let id = 0;
  for (const { a, b, won } of randomVotes(size)) {
    rows.push(
      `${id},some-owner/some-model-${a},some-owner/some-model-${b},${won ? "model_a" : "model_b"},user_${id++ % 5000}`,
    );
    if (rows.length < ROWS_IN_PIECE) continue;
    yield `${rows.join("\n")}\n`;
    rows = [];
  }
  yield rows.join("\n");
}

function timeRateCommand(size: Size): Promise<object> {
  return withFolder(async (folder) => {
    const path = join(folder, "votes.csv");
    await writeFile(path, csvOf(size));
    const { seconds, result } = await timed(() => promisify(execFile)(process.execPath, [BIN, "rate", path, "--json"]));
    return {
      seconds,
      megabytes: (await stat(path)).size / 1e6,
      modelsRated: (JSON.parse(result.stdout) as unknown[]).length,
    };
  });
}

/** Only the tallies are written, since they are all that the leaderboard reads. */
function timeLeaderboard(size: Size): Promise<object> {
  return World.run(
    seeded(1),
    Array.from({ length: size.models }, (_, model) => pointsOf(model)),
    {},
    async (world) => {
      const { db, arena, truth } = world;
      const ids = [...truth.keys()].sort();
      const tallies = new Map<
        string,
        { a: string; b: string; length_step: number; last_vote: number; wins: number; losses: number }
      >();
      for (const { a, b, won, step } of randomVotes(size)) {
        const key = `${Math.min(a, b)} ${Math.max(a, b)} ${step}`;
        const tally = tallies.get(key) ?? {
          a: ids[Math.min(a, b)] as string,
          b: ids[Math.max(a, b)] as string,
          length_step: step,
          last_vote: tallies.size + 1,
          wins: 0,
          losses: 0,
        };
        tally[won === a < b ? "wins" : "losses"]++;
        tallies.set(key, tally);
      }
      for (const rows = [...tallies.values()]; rows.length > 0;) {
        await db.insertInto("tallies").values(rows.splice(-5000)).execute();
      }
      // Stands for the votes behind the tallies, so that the next one has a later id.
      await db
        .insertInto("votes")
        .values({
          id: tallies.size,
          battle_id: "",
          voter: "",
          model_a: "",
          model_b: "",
          winner: "tie",
          chars_a: 0,
          chars_b: 0,
          created_at: 0,
        })
        .execute();
      const first = await timed(() => arena.leaderboard.board());
      const again = await timed(() => arena.leaderboard.board());
      await world.vote();
      // A large board trails its votes.
      const refit = await timed(async () => {
        for (; ; await delay(10)) {
          const board = await arena.leaderboard.board();
          if (board.votes > first.result.votes) return board;
        }
      });
      return {
        votes: refit.result.votes,
        tallies: tallies.size,
        firstSeconds: first.seconds,
        unchangedSeconds: again.seconds,
        untilAVoteShowsSeconds: refit.seconds,
      };
    },
  );
}

export async function benchmarkRatings(size: Size): Promise<Record<string, object>> {
  return {
    setup: { votes: size.votes, models: size.models },
    rateCommand: await timeRateCommand(size),
    leaderboard: await timeLeaderboard(size),
  };
}
