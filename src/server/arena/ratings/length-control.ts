import { intervalOf } from "../../../statistics/e-process.js";
import { RATING_SCALE } from "./gaps.js";
import { against, type Cell, fitLogistic } from "./logistic.js";
import { DEFAULT_PRIOR, MEAN_RATING } from "./ratings.js";
import { POINTS_PER_LOGIT, type Tally } from "./tally.js";

/** Stored tallies are keyed by step, so this cannot change without a migration. */
const STEPS = 10;

export interface LengthTally extends Tally {
  lengthStep: number;
}

export interface LengthControl {
  /** What each rating would be if all replies were equally long. */
  ratings: Map<string, number>;
  /** The points that a reply gains by being twice as long as its rival. */
  doubling: { points: number; standardError: number; interval: [low: number, high: number] };
}

/** The difference of two lengths over their sum, rounded, so that votes can be kept as counts. */
export function lengthStep(aChars: number, bChars: number): number {
  const share = (aChars - bChars) / (aChars + bChars || 1);
  return Math.sign(share) * Math.round(STEPS * Math.abs(share)) || 0;
}

/** Bradley-Terry with one more parameter, for how much longer a reply was than its rival. */
export function controlForLength(tallies: readonly LengthTally[]): LengthControl {
  const indexes = new Map<string, number>();
  const indexOf = (model: string): number => indexes.get(model) ?? indexes.set(model, indexes.size + 1).size;
  const cells = tallies.map(({ a, b, wins, ties, losses, lengthStep: step }): Cell => ({
    wins,
    ties,
    losses,
    terms: [{ parameter: 0, value: step / STEPS }, ...against(indexOf(a), indexOf(b))],
  }));
  const design = { cells, parameters: indexes.size + 1, prior: DEFAULT_PRIOR };
  const fit = fitLogistic(design);
  const points = (index: number): number => POINTS_PER_LOGIT * (fit.estimates[index] as number);
  // Lengths of 2 and 1 differ by a third of their sum.
  const [estimate, variance] = [(fit.estimates[0] as number) / 3, fit.inverseCurvature.get(0, 0) / 9];
  const pooled = { excess: estimate / variance, information: 1 / variance, variance: 1 / variance };
  const [low, high] = intervalOf({ estimate, pooled }, RATING_SCALE.reach);
  return {
    ratings: new Map([...indexes].map(([model, index]) => [model, MEAN_RATING + points(index)])),
    doubling: {
      points: POINTS_PER_LOGIT * estimate,
      standardError: POINTS_PER_LOGIT * Math.sqrt(variance),
      interval: [POINTS_PER_LOGIT * low, POINTS_PER_LOGIT * high],
    },
  };
}
