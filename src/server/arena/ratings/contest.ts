import { randomLcg, randomNormal } from "d3-random";
import { CholeskyDecomposition, Matrix } from "ml-matrix";
import { Z_95 } from "../../../statistics/estimates.js";
import { type Belief, POINTS_PER_LOGIT } from "./ratings.js";

/** A draw takes time with the square of the contenders. 10,000 give a probability to within a percentage point. */
const drawsFor = (contenders: number): number => (contenders > 50 ? 1000 : 10_000);
/** Between two, this is where the 95% interval of their gap leaves out zero. */
const DECISIVE_PROBABILITY = 0.975;
/** 54 wins to 46. Telling a smaller gap from none takes hundreds of votes a pair, and changes little. */
export const SMALLEST_USEFUL_POINTS = 30;
const FEWEST_MORE_VOTES = 10;

export interface Contender {
  name: string;
  /** Above the mean of the contenders. */
  points: number;
  standardError: number;
  probabilityBest: number;
  /** How far behind the leader, and the half-width of that gap's 95% interval. */
  gap: number;
  margin: number;
}

export interface Contest {
  /** The leader first. */
  contenders: Contender[];
  /** "level" means that no contender can be usefully better than the leader. */
  state: "decided" | "level" | "open";
  /** While it is open: the votes that would close it, if the gaps are what they seem. */
  moreVotes: number | null;
}

/** Seeded, so that the same votes show the same figures. */
function probabilitiesOfBest({ means, covariance }: Belief): number[] {
  const jitter = Matrix.eye(means.length, means.length, 1e-12);
  const symmetric = covariance.transpose().add(covariance).div(2).add(jitter);
  const factor = new CholeskyDecomposition(symmetric).lowerTriangularMatrix.to2DArray();
  const normal = randomNormal.source(randomLcg(0.5))();
  const firsts = means.map(() => 0);
  const noise = new Float64Array(means.length);
  const draws = drawsFor(means.length);
  for (let draw = 0; draw < draws; draw++) {
    let [best, highest] = [0, -Infinity];
    for (const [index, row] of factor.entries()) {
      noise[index] = normal();
      let strength = means[index] as number;
      for (let column = 0; column <= index; column++) strength += (row[column] as number) * (noise[column] as number);
      if (strength > highest) [best, highest] = [index, strength];
    }
    firsts[best] = (firsts[best] as number) + 1;
  }
  return firsts.map((count) => count / draws);
}

/** Which of two or more is the best. `votes` is how many the belief rests on. */
export function judgeContest(names: readonly string[], belief: Belief, votes: number): Contest {
  const { means, covariance } = belief;
  const probabilities = probabilitiesOfBest(belief);
  const top = means.indexOf(Math.max(...means));
  const centre = means.reduce((sum, mean) => sum + mean) / means.length;
  const [rowMeans, overall] = [covariance.mean("row"), covariance.mean()];
  const deviation = (variance: number): number => POINTS_PER_LOGIT * Math.sqrt(Math.max(0, variance));
  const contenders = names
    .map((name, index): Contender => {
      const [mean, variance] = [means[index] as number, covariance.get(index, index)];
      return {
        name,
        points: POINTS_PER_LOGIT * (mean - centre),
        standardError: deviation(variance - 2 * (rowMeans[index] as number) + overall),
        probabilityBest: probabilities[index] as number,
        gap: POINTS_PER_LOGIT * ((means[top] as number) - mean),
        margin: Z_95 * deviation(variance + covariance.get(top, top) - 2 * covariance.get(index, top)),
      };
    })
    .sort((a, b) => a.gap - b.gap);

  if ((probabilities[top] as number) >= DECISIVE_PROBABILITY) return { contenders, state: "decided", moreVotes: null };
  // A margin shrinks with the square root of the votes. A fifth is added, so as to land past the line and not on it.
  const growth = Math.max(
    ...contenders.map(({ gap, margin }) => (margin / Math.max(gap, SMALLEST_USEFUL_POINTS)) ** 2),
  );
  if (growth <= 1) return { contenders, state: "level", moreVotes: null };
  const moreVotes = Math.max(FEWEST_MORE_VOTES, Number(Math.ceil(votes * (1.2 * growth - 1)).toPrecision(2)));
  return { contenders, state: "open", moreVotes };
}
