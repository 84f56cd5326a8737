import { z } from "zod";
import { evidenceAbove } from "../../statistics/e-process.js";
import type { Strengths } from "./ratings/ratings.js";
import { less, NO_SCORE, POINTS_PER_LOGIT, recordSchema, reversed, type Score, votesIn } from "./ratings/tally.js";
import type { ArenaSettings } from "./settings.js";
import { baselineOf, type Trial, VOTES_OF_A_WHOLE_VOTER } from "./trials.js";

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
  const { wins, ties, losses, voters, harshest } = trials.get(model) ?? { ...NO_SCORE, voters: 0, harshest: [] };
  const trial = { wins, ties, losses, voters };
  const evidenceIn = (score: Score): number =>
    evidenceAbove({ direct: reversed(score) }, settings.tolerated_deficit / POINTS_PER_LOGIT);
  const ofAll = evidenceIn(trial);
  const evidence = Math.min(ofAll, ...harshest.map((part) => evidenceIn(less(trial, part))));
  const threshold = 1 / settings.alpha;
  const record =
    `${trial.wins} won, ${trial.ties} tied and ${trial.losses} lost against the baseline and the top ${settings.top_k} ` +
    `(voters: ${trial.voters}), which gives an e-value of ${figure(evidence)}` +
    `${evidence < ofAll ? " without its harshest voter," : ""} where ${figure(threshold)} retires`;
  const ruling = { model, ...trial, evidence, threshold };
  if (evidence >= threshold) {
    const by = settings.tolerated_deficit > 0 ? ` by over ${settings.tolerated_deficit} points` : "";
    return { ...ruling, rule: "evidence", reason: `evidence that it is worse${by}: ${record}` };
  }
  if (ofAll >= threshold) return { ...ruling, rule: null, reason: `the evidence turning on one voter: ${record}` };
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
  const { deployed, trials, settings } = state;
  let remaining = deployed.length;
  const shelter = ({ model }: Ruling): string | undefined => {
    if (model === baselineOf(deployed, settings)) return "it is the baseline";
    const { voters = 0, wholeVoters = 0 } = trials.get(model) ?? {};
    if (wholeVoters < settings.min_voters) {
      const each = voters < settings.min_voters ? "" : ` with ${VOTES_OF_A_WHOLE_VOTER} votes each`;
      return `retirement takes ${settings.min_voters} voters${each}`;
    }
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
