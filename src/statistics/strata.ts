// Compares groups only within strata, such as spans of time, so that what differs between strata cancels.
import { cautiousVariance, type Gap } from "./e-process.js";

/** Of one value from each of `count` independent members. */
export interface GroupSums {
  count: number;
  sum: number;
  squares: number;
}

export type Stratum = ReadonlyMap<string, GroupSums>;

/** A group's mean, as if it came from `count` members whose values have this variance. */
export interface Standardized {
  mean: number;
  count: number;
  variance: number;
}

const total = <Item>(items: readonly Item[], valueOf: (item: Item) => number): number =>
  items.reduce((sum, item) => sum + valueOf(item), 0);

function varianceOf(samples: readonly GroupSums[]): number {
  const [count, sum] = [total(samples, (each) => each.count), total(samples, (each) => each.sum)];
  return count < 2 ? 0 : Math.max(0, total(samples, (each) => each.squares) - sum ** 2 / count) / (count - 1);
}

/** Values from 0 to 1 vary by at most a quarter. */
const gapOf = ({ mean, count, variance }: Standardized): Gap => ({
  estimate: mean,
  pooled: { excess: count * mean, information: count, variance: cautiousVariance(count * variance, count / 4) },
});

/** Every group gives a stratum the same weight, which for two groups is Mantel and Haenszel's. */
export class Stratified {
  /** The members of the strata that hold every group. */
  readonly count: number;
  private readonly strata: { weight: number; of: (group: string) => GroupSums }[];

  constructor(groups: readonly string[], strata: readonly Stratum[]) {
    const whole = strata.filter((stratum) => groups.every((group) => stratum.get(group)?.count));
    const weighed = whole.map((stratum) => {
      const of = (group: string): GroupSums => stratum.get(group) as GroupSums;
      return { weight: 1 / total(groups, (group) => 1 / of(group).count), of };
    });
    const sum = total(weighed, ({ weight }) => weight);
    this.strata = weighed.map(({ weight, of }) => ({ weight: weight / sum, of }));
    this.count = total(weighed, ({ of }) => total(groups, (group) => of(group).count));
  }

  /** This and the next two need a `count` above zero. */
  standardized(group: string): Standardized {
    const spread = total(this.strata, ({ weight, of }) => weight ** 2 / of(group).count);
    const error = total(this.strata, ({ weight, of }) => (weight ** 2 * varianceOf([of(group)])) / of(group).count);
    const mean = total(this.strata, ({ weight, of }) => (weight * of(group).sum) / of(group).count);
    return { mean, count: 1 / spread, variance: error / spread };
  }

  /** How far a group's mean is above zero, for values from 0 to 1. */
  level(group: string): Gap {
    return gapOf(this.standardized(group));
  }

  /** For values from 0 to 1. A small group may show too little variance of its own, so it has at least the pair's. */
  gap(first: string, second: string): Gap {
    const [a, b] = [this.standardized(first), this.standardized(second)];
    const ifAlike = total(this.strata, ({ weight, of }) => {
      const [x, y] = [of(first), of(second)];
      return weight ** 2 * varianceOf([x, y]) * (1 / x.count + 1 / y.count);
    });
    const count = 1 / (1 / a.count + 1 / b.count);
    const error = Math.max(ifAlike, a.variance / a.count + b.variance / b.count);
    return gapOf({ mean: a.mean - b.mean, count, variance: error * count });
  }
}
