import { sigmoid } from "../../../statistics/linear.js";
import type { Strengths } from "../ratings/ratings.js";

export type ModelPair = readonly [a: string, b: string];
export type Random = () => number;

export const anyOf = <T>(items: readonly T[], random: Random): T => items[Math.floor(random() * items.length)] as T;

export function pairsOf(models: readonly string[]): ModelPair[] {
  return models.flatMap((a, index) => models.slice(index + 1).map((b): ModelPair => [a, b]));
}

/** Favours pairs whose vote teaches most: close ones, whose gap is uncertain. Some draws are uniform, so none starves. */
export function drawPair(
  pairs: readonly ModelPair[],
  ratings: Strengths,
  uniformShare: number,
  random: Random,
): ModelPair {
  if (random() < uniformShare) return anyOf(pairs, random);
  const weights = pairs.map(([a, b]) => {
    const p = sigmoid(ratings.strength(a) - ratings.strength(b));
    return p * (1 - p) * ratings.gapVariance(a, b);
  });
  let left = random() * weights.reduce((sum, weight) => sum + weight);
  return pairs.at(weights.findIndex((weight) => (left -= weight) < 0)) as ModelPair;
}
