import type { Score } from "./tally.js";

const STAKES = [0.025, 0.05, 0.1, 0.2, 0.4, 0.8];

/** The mean score of a model that is `points` below its opponents. */
export const barFor = (points: number): number => 1 / (1 + 10 ** (points / 400));

/**
 * The evidence that a model's mean score is below `bar`: the mean wealth of six bets against it (Waudby-Smith and
 * Ramdas, arXiv 2010.09686). If it is not below, this ever reaches 1 / alpha with a probability of at most alpha,
 * however often it is checked.
 */
export function evidenceAgainst({ wins, ties, losses }: Score, bar: number): number {
  const logs = STAKES.map((stake) => {
    const gain = (score: number): number => Math.log1p((stake / (1 - bar)) * (bar - score));
    return wins * gain(1) + ties * gain(0.5) + losses * gain(0);
  });
  return Math.min(Number.MAX_VALUE, logs.reduce((sum, log) => sum + Math.exp(log), 0) / STAKES.length);
}
