import { mean, percentile, Z_95 } from "../src/statistics/estimates.js";
import { MEAN_RATING } from "../src/server/arena/ratings/ratings.js";
import { votesIn } from "../src/server/arena/ratings/tally.js";
import { DEFAULT_SETTINGS } from "../src/server/arena/settings.js";
import { readTrials } from "../src/server/arena/trials.js";
import { seeded, World } from "./arena-world.js";

type Random = () => number;

/** Eight models, 50 points apart. */
const LADDER = [0, 50, 100, 150, 200, 250, 300, 350];
/** The half-width at which a newcomer's rating counts as known. */
const KNOWN_POINTS = 40;
export const NO_RETIREMENT = { auto_retire: false };

export async function repeat<T>(runs: number, run: () => Promise<T>): Promise<T[]> {
  const results: T[] = [];
  while (results.length < runs) results.push(await run());
  return results;
}

/** A challenger against the baseline, so that every vote is a counted battle. Infinity if it outlasts `maxVotes`. */
export function battlesToRetire(random: Random, runs: number, deficit: number, maxVotes: number): Promise<number[]> {
  return repeat(runs, () =>
    World.run(random, [0, -deficit], { min_pool: 1, votes_per_voter_and_pair: 1e9 }, async (world) => {
      for (let votes = 1; votes <= maxVotes; votes++) if (await world.vote()) return votes;
      return Infinity;
    }),
  );
}

/** Under the default settings, in a pool of six: the counted battles that retire the worse model, and who else went. */
function retirementsInPool(
  random: Random,
  runs: number,
  maxVotes: number,
): Promise<{ battles: number; equalsRetired: number }[]> {
  return repeat(runs, () =>
    World.run(random, [0, 0, 0, 0, 0], {}, async (world) => {
      const worse = await world.deploy(-100);
      for (let votes = 0; votes < maxVotes; votes++) await world.vote();
      const retired = (await world.arena.pool({ statuses: ["inactive"] })).map(({ id }) => id);
      const trial = (await readTrials(world.db)).get(worse);
      return {
        battles: trial && retired.includes(worse) ? votesIn(trial) : Infinity,
        equalsRetired: retired.filter((id) => id !== worse).length,
      };
    }),
  );
}

/** The share of the leaderboard's intervals that hold the true rating. */
export async function coverage(random: Random, runs: number, votes: number): Promise<number> {
  const hits = await repeat(runs, () =>
    World.run(random, LADDER, NO_RETIREMENT, async (world) => {
      for (let cast = 0; cast < votes; cast++) await world.vote();
      return (await world.arena.leaderboard.board()).models.map(({ model, interval }) => {
        const truth = MEAN_RATING + (world.truth.get(model) as number) - mean(LADDER);
        return Number(interval !== null && interval[0] <= truth && truth <= interval[1]);
      });
    }),
  );
  return mean(hits.flat());
}

/** The votes until every rating is known from a cold start, then until those of one newcomer are. */
function votesToKnow(
  random: Random,
  runs: number,
  uniformShare: number,
): Promise<{ coldStart: number; newcomer: number }[]> {
  async function untilKnown(world: World): Promise<number> {
    for (let votes = 1; ; votes++) {
      await world.vote();
      const { table } = await world.arena.standings.current();
      const isKnown = table.every(
        ({ provisional, standardError }) => !provisional && Z_95 * standardError <= KNOWN_POINTS,
      );
      if (isKnown && table.length === world.truth.size) return votes;
    }
  }
  return repeat(runs, () =>
    World.run(random, LADDER, { ...NO_RETIREMENT, uniform_share: uniformShare }, async (world) => {
      const coldStart = await untilKnown(world);
      await world.deploy(mean(LADDER));
      return { coldStart, newcomer: await untilKnown(world) };
    }),
  );
}

export const median = (values: number[]): number =>
  percentile(
    values.map((value) => Math.min(value, Number.MAX_SAFE_INTEGER)),
    50,
  );

export async function benchmarkRetirement({
  runs,
  votes,
  seed,
}: {
  runs: number;
  votes: number;
  seed: number;
}): Promise<Record<string, object>> {
  const random = seeded(seed);
  const equal = await battlesToRetire(random, runs, 0, votes);
  const worse = await battlesToRetire(random, runs, 100, votes);
  const pools = await retirementsInPool(random, Math.ceil(runs / 4), votes);
  return {
    setup: { runs, votes, seed },
    equalModel: { retiredShare: mean(equal.map((battles) => Number(Number.isFinite(battles)))) },
    worseBy100: {
      retiredShare: mean(worse.map((battles) => Number(Number.isFinite(battles)))),
      medianBattles: median(worse),
    },
    poolOfSix: {
      // The baseline cannot be retired, which leaves four.
      equalsRetiredShare: mean(pools.map(({ equalsRetired }) => equalsRetired / 4)),
      worseMedianBattles: median(pools.map(({ battles }) => battles)),
    },
  };
}

export async function benchmarkCoverage({
  runs,
  seed,
}: {
  runs: number;
  seed: number;
}): Promise<Record<string, object>> {
  const random = seeded(seed);
  return {
    setup: { runs, intervals: runs * LADDER.length, seed },
    coverage: { after120Votes: await coverage(random, runs, 120), after500Votes: await coverage(random, runs, 500) },
  };
}

export async function benchmarkPairing({
  runs,
  seed,
}: {
  runs: number;
  seed: number;
}): Promise<Record<string, object>> {
  const random = seeded(seed);
  const adaptive = await votesToKnow(random, runs, DEFAULT_SETTINGS.uniform_share);
  const uniform = await votesToKnow(random, runs, 1);
  const compare = (phase: "coldStart" | "newcomer"): object => {
    const [ours, theirs] = [adaptive, uniform].map((results) => median(results.map((result) => result[phase]))) as [
      number,
      number,
    ];
    return { adaptiveVotes: ours, uniformVotes: theirs, savedShare: 1 - ours / theirs };
  };
  return { setup: { runs, seed }, coldStart: compare("coldStart"), newcomer: compare("newcomer") };
}
