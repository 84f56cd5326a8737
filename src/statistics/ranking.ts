import { randomInt, randomLcg } from "d3-random";
import { percentile } from "./estimates.js";

const RESAMPLES = 500;

export interface Scored {
  score: number;
  label: boolean;
}

/** 1, a half for a tie, or 0. */
export const winOf = (first: number, second: number): number => (first > second ? 1 : first === second ? 0.5 : 0);

function aucOfSorted<Item extends Scored>(sorted: readonly Item[], weightOf: (item: Item) => number): number {
  let [area, positives, negatives] = [0, 0, 0];
  for (let at = 0; at < sorted.length;) {
    let [tiedPositives, tiedNegatives] = [0, 0];
    for (const start = at; at === start || sorted[at]?.score === sorted[start]?.score; at++) {
      const item = sorted[at] as Item;
      if (item.label) tiedPositives += weightOf(item);
      else tiedNegatives += weightOf(item);
    }
    area += tiedPositives * (negatives + tiedNegatives / 2);
    positives += tiedPositives;
    negatives += tiedNegatives;
  }
  return area / (positives * negatives);
}

const byScore = (a: Scored, b: Scored): number => a.score - b.score;

/** The chance that a positive outscores a negative. NaN unless there are both. */
export const auc = (items: readonly Scored[]): number => aucOfSorted(items.toSorted(byScore), () => 1);

/** 95%, by a seeded bootstrap of whole clusters. */
export function aucInterval(clusters: readonly (readonly Scored[])[]): [low: number, high: number] {
  const sorted = clusters.flatMap((items, cluster) => items.map((item) => ({ ...item, cluster }))).sort(byScore);
  const draw = randomInt.source(randomLcg(1))(clusters.length);
  const areas = Array.from({ length: RESAMPLES }, () => {
    const counts = new Uint32Array(clusters.length);
    for (let drawn = 0; drawn < clusters.length; drawn++) (counts[draw()] as number)++;
    return aucOfSorted(sorted, ({ cluster }) => counts[cluster] as number);
  }).filter(Number.isFinite);
  return [percentile(areas, 2.5), percentile(areas, 97.5)];
}

/** The values for each key, in the order that the keys first come. */
export function clustered<Item, Value>(
  items: readonly Item[],
  keyOf: (item: Item) => unknown,
  valueOf: (item: Item) => Value,
): Value[][] {
  const clusters = new Map<unknown, Value[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!clusters.has(key)) clusters.set(key, []);
    clusters.get(key)?.push(valueOf(item));
  }
  return [...clusters.values()];
}
