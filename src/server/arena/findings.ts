import { z } from "zod";
import { listSome } from "../../errors/errors.js";
import type { Entrant } from "./pool.js";
import { type Contender, type Contest, judgeContest, SMALLEST_USEFUL_POINTS } from "./ratings/contest.js";
import { type Effects, type Factor, fitFactors, type Levels } from "./ratings/factors.js";
import type { Evidence } from "./ratings/ratings.js";
import { votesIn } from "./ratings/tally.js";

/** What it takes to see a gap of 100 points, when a third of the votes are ties. */
const VOTES_FOR_A_NEWCOMER = 40;

export const verdictSchema = z.object({
  /** "level" means that nothing can be usefully better than the leader. */
  state: z.enum(["decided", "level", "open"]),
  leader: z.string().nullable(),
  more_votes: z.number().nullable(),
  text: z.string(),
});
export type BoardVerdict = z.infer<typeof verdictSchema>;

export const factorFindingSchema = z.object({
  verdict: verdictSchema,
  /** Best first. `effect` is in rating points above the mean. */
  levels: z.array(
    z.object({ name: z.string(), effect: z.number(), standard_error: z.number(), probability_best: z.number() }),
  ),
});
export type FactorFinding = z.infer<typeof factorFindingSchema>;

/** What verdicts need to know of a model. */
export type Judged = Pick<Entrant, "id" | "factors"> & { isInPlay: boolean };

/** What the votes say about a set of models. */
export interface VoteFindings {
  verdict: BoardVerdict;
  probabilityBest: ReadonlyMap<string, number>;
  effects: Record<Factor, FactorFinding | null>;
}

const percent = (probability: number): string =>
  probability > 0.99 ? "over 99%" : `${Math.round(100 * probability)}%`;
const names = (contenders: readonly Contender[]): string => listSome(contenders.map(({ name }) => name));

/** What is decided, and what the rest needs. `what` is a plural, such as "models". */
function verdictInWords({ contenders, state, moreVotes }: Contest, what: string): string {
  const [leader, second] = contenders as [Contender, Contender];
  const field = `Of the ${contenders.length} ${what}`;
  const lead = `${Math.round(second.gap)} ± ${Math.round(second.margin)} points ahead of ${second.name}`;
  const chance = `${percent(leader.probabilityBest)} likely to be the best`;
  if (state === "decided") return `${field}, people prefer ${leader.name}: it is ${chance}, and ${lead}.`;

  const beaten = contenders.slice(1).filter(({ gap, margin }) => gap > margin);
  const behind = beaten.length > 0 ? ` Clearly behind it: ${names(beaten)}.` : "";
  if (state === "level") {
    return `${field}, ${leader.name} is a safe choice: it is ${lead}, and none is ${SMALLEST_USEFUL_POINTS} points better.${behind}`;
  }
  const outcome =
    second.gap < SMALLEST_USEFUL_POINTS
      ? `settle it, or show that the gap is under ${SMALLEST_USEFUL_POINTS} points`
      : "settle it, if the gap holds";
  return (
    `${field}, the best is not decided. ${leader.name} leads: it is ${chance}, and ${lead}.${behind} ` +
    `About ${moreVotes?.toLocaleString("en")} more votes would ${outcome}.`
  );
}

function verdictOf(contest: Contest, what: string): BoardVerdict {
  return {
    state: contest.state,
    leader: contest.contenders[0]?.name ?? null,
    more_votes: contest.moreVotes,
    text: verdictInWords(contest, what),
  };
}

function factorFinding(effects: Effects | undefined, what: string, deployed: readonly string[]): FactorFinding | null {
  if (!effects) return null;
  const contest = judgeContest(effects.levels, effects.belief, effects.votes);
  const verdict = verdictOf(contest, what);
  const gone = contest.contenders.flatMap(({ name, gap, margin }) =>
    gap <= margin && !deployed.includes(name) ? [name] : [],
  );
  const caveat =
    verdict.state === "open" && gone.length > 0 ? ` That takes redeploying a model with ${listSome(gone)}.` : "";
  return {
    verdict: { ...verdict, text: verdict.text + caveat },
    levels: contest.contenders.map(({ name, points, standardError, probabilityBest }) => ({
      name,
      effect: points,
      standard_error: standardError,
      probability_best: probabilityBest,
    })),
  };
}

function levelsOf(entrants: readonly Judged[]): Map<string, Levels> {
  const all = entrants.flatMap(({ id, factors }) => (factors ? [{ id, ...factors }] : []));
  const artifacts = new Map<string, Set<string>>();
  for (const { weights, artifact } of all) {
    artifacts.set(weights, (artifacts.get(weights) ?? new Set<string>()).add(artifact));
  }
  return new Map(
    all.map(({ id, weights, artifact, settings }) => {
      // Two commits of one repository are two sets of weights.
      const isAmbiguous = (artifacts.get(weights)?.size ?? 0) > 1;
      return [id, { weights: isAmbiguous ? `${weights} ${artifact.slice(0, 6)}` : weights, settings }];
    }),
  );
}

function judgeModels(ratings: Evidence, models: readonly string[], what: string): Omit<VoteFindings, "effects"> {
  const rated = models.filter((model) => ratings.has(model));
  const unrated = models.filter((model) => !ratings.has(model));
  const more = VOTES_FOR_A_NEWCOMER * Math.min(unrated.length, models.length - 1);
  const waiting = `No votes yet for ${listSome(unrated)}. About ${more} would show a gap of 100 points.`;
  if (rated.length < 2) {
    const text =
      models.length < 2 ? `The arena needs two models. Add them with "paddock compare MODEL MODEL".` : waiting;
    return {
      verdict: { state: "open", leader: null, more_votes: models.length < 2 ? null : more, text },
      probabilityBest: new Map(),
    };
  }
  const contenders = new Set(rated);
  const votes = ratings.pairs.reduce(
    (sum, tally) => sum + (votesIn(tally) * (Number(contenders.has(tally.a)) + Number(contenders.has(tally.b)))) / 2,
    0,
  );
  const contest = judgeContest(rated, ratings.beliefAbout(rated), votes);
  const verdict = verdictOf(contest, unrated.length > 0 ? `${what} with votes` : what);
  const probabilityBest = new Map(contest.contenders.map((each) => [each.name, each.probabilityBest]));
  if (unrated.length === 0) return { verdict, probabilityBest };
  const text = `${verdict.text} ${waiting}`;
  return {
    verdict: { ...verdict, state: "open", more_votes: (verdict.more_votes ?? 0) + more, text },
    probabilityBest,
  };
}

/** The verdict is among `contenders`. The effects draw on the votes of all `entrants`, retired ones too. */
export function findingsFor(
  ratings: Evidence,
  entrants: readonly Judged[],
  contenders: readonly string[],
): VoteFindings {
  const leftOut = entrants.some(({ id }) => ratings.has(id) && !contenders.includes(id));
  const levels = levelsOf(entrants);
  const effects = fitFactors(ratings.pairs, levels);
  const inPlay = entrants.filter(({ isInPlay }) => isInPlay);
  const finding = (factor: Factor, what: string): FactorFinding | null => {
    const deployed = inPlay.flatMap(({ id }) => levels.get(id)?.[factor] || []);
    return factorFinding(effects[factor], what, deployed);
  };
  return {
    ...judgeModels(ratings, contenders, leftOut ? "deployed models" : "models"),
    effects: { weights: finding("weights", "sets of weights"), settings: finding("settings", "settings") },
  };
}
