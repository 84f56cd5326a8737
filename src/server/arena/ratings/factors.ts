import { connectedGroups } from "./groups.js";
import { against, type Cell, fitLogistic, sandwich, withPriorDoubt } from "./logistic.js";
import { type Belief, DEFAULT_PRIOR, PROVISIONAL_VOTES } from "./ratings.js";
import { headToHead, NO_SCORE, type Tally, votesIn } from "./tally.js";

const FACTORS = ["weights", "settings"] as const;
export type Factor = (typeof FACTORS)[number];

/** Models with the same name for a factor share it. */
export type Levels = Record<Factor, string>;

export interface Effects {
  levels: string[];
  belief: Belief;
  /** The votes that the fit used. */
  votes: number;
}

/** Models with votes that shared weights or settings link. Between two families, no vote can tell the factors apart. */
function largestFamily(tallies: readonly Tally[], models: ReadonlyMap<string, Levels>): Set<string> {
  const voted = new Set(tallies.flatMap(({ a, b }) => [a, b]));
  const links = [...models].flatMap(([model, levels]) =>
    voted.has(model) ? FACTORS.map((factor) => ({ a: model, b: `${factor} ${levels[factor]}`, ...NO_SCORE })) : [],
  );
  const families = connectedGroups(headToHead(links)).map((group) => group.filter((node) => models.has(node)));
  return new Set(families.sort((a, b) => b.length - a.length)[0]);
}

/**
 * Takes each model's strength to be its weights' plus its settings'. Every vote then bears on far fewer unknowns. A
 * factor is left out unless it varies and some level of it is shared, since it would only repeat the ratings.
 */
export function fitFactors(
  tallies: readonly Tally[],
  models: ReadonlyMap<string, Levels>,
): Partial<Record<Factor, Effects>> {
  const family = largestFamily(tallies, models);
  const used = tallies.filter(({ a, b }) => family.has(a) && family.has(b));
  const voted = [...new Set(used.flatMap(({ a, b }) => [a, b]))].sort();
  const levelOf = (model: string, factor: Factor): string => (models.get(model) as Levels)[factor];
  const levelsOf = (factor: Factor): string[] => [...new Set(voted.map((model) => levelOf(model, factor)))];
  const levels = { weights: levelsOf("weights"), settings: levelsOf("settings") };
  const reported = FACTORS.filter((factor) => levels[factor].length > 1 && levels[factor].length < voted.length);
  if (reported.length === 0) return {};

  const indexOf = (factor: Factor, level: string): number =>
    (factor === "settings" ? levels.weights.length : 0) + levels[factor].indexOf(level);
  const termsOf = (a: string, b: string): Cell["terms"] =>
    FACTORS.flatMap((factor) => against(indexOf(factor, levelOf(a, factor)), indexOf(factor, levelOf(b, factor))));
  const cells = used.map(({ a, b, wins, ties, losses }): Cell => ({ wins, ties, losses, terms: termsOf(a, b) }));
  const design = { cells, parameters: levels.weights.length + levels.settings.length, prior: DEFAULT_PRIOR };
  const fit = fitLogistic(design);
  const robust = withPriorDoubt(sandwich(design, fit), fit, design.prior);
  const votesOn = Array<number>(design.parameters).fill(0);
  for (const cell of cells) {
    for (const { parameter: index } of cell.terms) votesOn[index] = (votesOn[index] ?? 0) + votesIn(cell);
  }

  const effectsOf = (factor: Factor): Effects => {
    const indexes = levels[factor].map((level) => indexOf(factor, level));
    const isProvisional = indexes.some((index) => (votesOn[index] as number) < PROVISIONAL_VOTES);
    return {
      levels: levels[factor],
      belief: {
        means: indexes.map((index) => fit.estimates[index] as number),
        covariance: (isProvisional ? fit.inverseCurvature : robust).selection(indexes, indexes),
      },
      votes: cells.reduce((sum, cell) => sum + votesIn(cell), 0),
    };
  };
  return Object.fromEntries(reported.map((factor) => [factor, effectsOf(factor)]));
}
