import type { Matrix } from "ml-matrix";
import { Z_95 } from "../../../statistics/estimates.js";
import { connectedGroups, requireFiniteRatings } from "./groups.js";
import { against, type Cell, type Design, type Fit, fitLogistic, sandwich, withPriorDoubt } from "./logistic.js";
import { added, byPair, headToHead, NO_SCORE, type Score, type Tally, votesIn } from "./tally.js";

/** A spread of about 350 points. Without it, an unbeaten model's rating is infinite. */
export const DEFAULT_PRIOR = 0.25;
/** Elo's scale: 400 points are odds of ten to one. */
export const POINTS_PER_LOGIT = 400 / Math.LN10;
export const MEAN_RATING = 1000;
/** With fewer votes the sandwich is too narrow: all ties would make it zero. */
export const PROVISIONAL_VOTES = 30;

export interface Rating extends Score {
  model: string;
  rating: number;
  standardError: number;
  provisional: boolean;
  /** Counts from 1. Models in different groups have no chain of votes between them. */
  group: number;
  /** The place by rating, within the group. */
  place: number;
  /** One more than the number of models whose whole interval is above this one's. */
  rank: number;
}

type Unranked = Omit<Rating, "group" | "place" | "rank">;

/** In logits: a strength, and its variance by the sandwich and by the inverse curvature. */
type Estimated = Record<"strength" | "robust" | "cautious", number>;

export function ratingOf(model: string, score: Score, fitted: Estimated, groupSize: number, prior: number): Unranked {
  const provisional = votesIn(score) < PROVISIONAL_VOTES;
  // Ratings are centred, so doubt about the level of the whole group is left out.
  const cautious = fitted.cautious - 1 / (groupSize * (prior || 1));
  const standardError = POINTS_PER_LOGIT * Math.sqrt(Math.max(fitted.robust, provisional ? cautious : 0));
  return { model, ...score, rating: MEAN_RATING + POINTS_PER_LOGIT * fitted.strength, standardError, provisional };
}

/** How many of some values, largest first, are above `value`. */
function countAbove(sorted: readonly number[], value: number): number {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((sorted[middle] as number) > value + 1e-6) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** One group's rows, best first. */
export function ranked(rows: Unranked[], group: number): Rating[] {
  rows.sort((a, b) => b.rating - a.rating || a.model.localeCompare(b.model));
  const ratings = rows.map(({ rating }) => rating);
  const lows = rows.map((row) => row.rating - Z_95 * row.standardError).sort((a, b) => b - a);
  return rows.map((row) => ({
    ...row,
    group,
    place: 1 + countAbove(ratings, row.rating),
    rank: 1 + countAbove(lows, row.rating + Z_95 * row.standardError),
  }));
}

/** What is known of some strengths together, in logits. */
export interface Belief {
  means: number[];
  covariance: Matrix;
}

/** What pairing and retirement ask of a fit. */
export type Strengths = Pick<Ratings, "strength" | "gapVariance" | "scoreOf">;
/** What verdicts ask of one. */
export type Evidence = Pick<Ratings, "pairs" | "has" | "beliefAbout">;

/** A Bradley-Terry fit of some votes. */
export class Ratings {
  readonly pairs: readonly Tally[];
  /** Each model's score against each opponent. */
  readonly records: ReadonlyMap<string, ReadonlyMap<string, Score>>;
  private readonly indexes: ReadonlyMap<string, number>;
  private readonly groups: string[][];
  private readonly design: Design;
  private readonly fit: Fit;
  private scatter?: Matrix;

  constructor(tallies: readonly Tally[], prior: number = DEFAULT_PRIOR) {
    this.pairs = byPair(tallies);
    this.records = headToHead(this.pairs);
    this.indexes = new Map([...this.records.keys()].map((model, index) => [model, index]));
    this.groups = connectedGroups(this.records);
    if (prior === 0) for (const group of this.groups) requireFiniteRatings(this.records, group);
    this.design = {
      cells: this.pairs.map((pair) => this.cellOf(pair)),
      parameters: this.indexes.size,
      prior,
      centred: this.groups.map((group) => group.map((model) => this.indexOf(model))),
    };
    this.fit = fitLogistic(this.design);
  }

  /** Whether the model has votes. */
  has(model: string): boolean {
    return this.indexes.has(model);
  }

  scoreOf(model: string): Score {
    return [...(this.records.get(model)?.values() ?? [])].reduce(added, NO_SCORE);
  }

  /** In logits. A model with no votes has the prior's mean. */
  strength(model: string): number {
    return this.fit.estimates[this.indexes.get(model) ?? -1] ?? 0;
  }

  /** In logits, and cautious. */
  gapVariance(a: string, b: string): number {
    const covariance = (x: string, y: string): number => {
      if (!this.indexes.has(x) || !this.indexes.has(y)) return x === y ? 1 / this.design.prior : 0;
      return this.fit.inverseCurvature.get(this.indexOf(x), this.indexOf(y));
    };
    return covariance(a, a) + covariance(b, b) - 2 * covariance(a, b);
  }

  /** For models that have votes. It is what `gapVariance` rests on. */
  cautiousCovariance(models: readonly string[]): Matrix {
    const indexes = models.map((model) => this.indexOf(model));
    return this.fit.inverseCurvature.selection(indexes, indexes);
  }

  /** For models that have votes. */
  beliefAbout(models: readonly string[]): Belief {
    const indexes = models.map((model) => this.indexOf(model));
    const covariance = models.some((model) => votesIn(this.scoreOf(model)) < PROVISIONAL_VOTES)
      ? this.cautiousCovariance(models)
      : withPriorDoubt(this.sandwich(), this.fit, this.design.prior).selection(indexes, indexes);
    return { means: models.map((model) => this.strength(model)), covariance };
  }

  /** By group, best first. With `byVoter`, the errors allow for one voter's votes being alike. */
  table(byVoter?: readonly (readonly Tally[])[]): Rating[] {
    const clusters = byVoter?.map((tallies) => tallies.map((tally) => this.cellOf(tally)));
    const covariance = clusters ? sandwich(this.design, this.fit, clusters) : this.sandwich();
    return this.groups.flatMap((models, group) => {
      const rows = models.map((model) => this.rate(model, models.length, covariance));
      return ranked(rows, group + 1);
    });
  }

  private rate(model: string, groupSize: number, covariance: Matrix): Unranked {
    const index = this.indexOf(model);
    const [robust, cautious] = [covariance.get(index, index), this.fit.inverseCurvature.get(index, index)];
    const fitted = { strength: this.strength(model), robust, cautious };
    return ratingOf(model, this.scoreOf(model), fitted, groupSize, this.design.prior);
  }

  private sandwich(): Matrix {
    return (this.scatter ??= sandwich(this.design, this.fit));
  }

  private indexOf(model: string): number {
    return this.indexes.get(model) as number;
  }

  private cellOf({ a, b, wins, ties, losses }: Tally): Cell {
    return { wins, ties, losses, terms: against(this.indexOf(a), this.indexOf(b)) };
  }
}
