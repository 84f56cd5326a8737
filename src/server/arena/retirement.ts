import { z } from "zod";
import { barFor, evidenceAgainst } from "./ratings/e-process.js";
import type { Strengths } from "./ratings/ratings.js";
import { NO_SCORE, recordSchema, votesIn } from "./ratings/tally.js";
import type { ArenaSettings } from "./settings.js";
import { baselineOf, type Trial } from "./trials.js";

export const rulingSchema = recordSchema.extend({
  voters: z.number(),
  model: z.string(),
  /** The rule that retires it; null when it stays. */
  rule: z.enum(["evidence", "vote_budget"]).nullable(),
  evidence: z.number(),
  threshold: z.number(),
  reason: z.string(),
});
export type Ruling = z.infer<typeof rulingSchema>;

export interface PoolState {
  /** Oldest first. */
  deployed: readonly string[];
  trials: ReadonlyMap<string, Trial>;
  ratings: Strengths;
  settings: ArenaSettings;
}

const figure = (value: number): string => String(Number(value.toPrecision(3)));

function charge(model: string, { deployed, trials, ratings, settings }: PoolState): Ruling {
  const trial = trials.get(model) ?? { ...NO_SCORE, voters: 0 };
  const evidence = evidenceAgainst(trial, barFor(settings.tolerated_deficit));
  const threshold = 1 / settings.alpha;
  const record =
    `${trial.wins} won, ${trial.ties} tied and ${trial.losses} lost against the baseline and the top ${settings.top_k} ` +
    `(voters: ${trial.voters}), which gives an e-value of ${figure(evidence)} where ${figure(threshold)} retires`;
  const ruling = { model, ...trial, evidence, threshold };
  if (evidence >= threshold) {
    const by = settings.tolerated_deficit > 0 ? ` by over ${settings.tolerated_deficit} points` : "";
    return { ...ruling, rule: "evidence", reason: `evidence that it is worse${by}: ${record}` };
  }
  const votes = votesIn(ratings.scoreOf(model));
  const trails = deployed.some((other) => ratings.strength(other) > ratings.strength(model));
  if (settings.vote_budget !== null && votesIn(trial) >= settings.vote_budget && trails) {
    const reason = `its budget of ${settings.vote_budget} counted votes being spent, of ${votes} in all, with no proof that it is worse: ${record}`;
    return { ...ruling, rule: "vote_budget", reason };
  }
  return { ...ruling, rule: null, reason: `too little evidence: ${record}` };
}

/** A ruling for every deployed model, the strongest case first. */
export function ruleOnPool(state: PoolState): Ruling[] {
  const { deployed, settings } = state;
  let remaining = deployed.length;
  const shelter = ({ model, voters }: Ruling): string | undefined => {
    if (model === baselineOf(deployed, settings)) return "it is the baseline";
    if (voters < settings.min_voters) return `retirement takes ${settings.min_voters} voters`;
    return remaining <= settings.min_pool ? `the pool keeps ${settings.min_pool} models` : undefined;
  };
  return deployed
    .map((model) => charge(model, state))
    .sort((a, b) => b.evidence - a.evidence)
    .map((ruling) => {
      const because = ruling.rule && shelter(ruling);
      if (because) return { ...ruling, rule: null, reason: `${because}, despite ${ruling.reason}` };
      if (ruling.rule) remaining--;
      return ruling;
    });
}
