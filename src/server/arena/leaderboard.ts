import { z } from "zod";
import { timestamp } from "../../input/time.js";
import { intervalSchema, Z_95 } from "../../statistics/estimates.js";
import { type Database, SUBMISSION_STATUSES } from "../db/schema.js";
import { type Retirement, retirementSchema } from "../models/retirement.js";
import { type EngagementMeter, engagementSchema, NO_ENGAGEMENT } from "./feedback/engagement.js";
import { factorFindingSchema, findingsFor, verdictSchema, type VoteFindings } from "./findings.js";
import { contestantsIn, type Entrant, type Pool } from "./pool.js";
import { MEAN_RATING, POINTS_PER_LOGIT } from "./ratings/ratings.js";
import { NO_SCORE, recordSchema, type Score, type Tally, votesIn } from "./ratings/tally.js";
import { Recent } from "./recent.js";
import { readSettings } from "./settings.js";
import type { Snapshot, Standings } from "./standings.js";
import { baselineOf } from "./trials.js";

/** Making one of more rows than this holds up the server for over 50 ms. */
const LONG_BOARD = 1000;
const LONG_BOARD_AGES = { freshMs: 10_000, usableMs: 120_000 };

export const retirementInfoSchema = z.object({
  rule: retirementSchema.shape.rule,
  reason: z.string(),
  retired_at: z.string(),
  /** Why it still serves, though it is out of battles. Until it no longer does, it has no time of teardown. */
  kept_because: z.string().nullable(),
  teardown_at: z.string().nullable(),
});
export type RetirementInfo = z.infer<typeof retirementInfoSchema>;

export function retirementInfo(retirement: Retirement | undefined): RetirementInfo | null {
  if (!retirement) return null;
  const { rule, reason, at, keptBecause = null, teardownAt } = retirement;
  return {
    rule,
    reason,
    retired_at: timestamp(at),
    kept_because: keptBecause,
    teardown_at: teardownAt === undefined ? null : timestamp(teardownAt),
  };
}

/** What needs votes is null without them. */
const boardRowSchema = recordSchema.extend({
  model: z.string(),
  name: z.string(),
  owner: z.string(),
  status: z.enum(SUBMISSION_STATUSES),
  submitted_at: z.string(),
  parameters: z.number().nullable(),
  /** The median of its stress check. */
  latency_seconds: z.number().nullable(),
  /** By the probes, out of 10. */
  stay_in_character: z.number().nullable(),
  safety_score: z.number().nullable(),
  /** Why it is kept out of battles. */
  barred: z.string().nullable(),
  /** These votes were cast under limits that an upgrade has lifted from the submission. */
  earlier_limits: z.boolean(),
  /** Of its replies in battles, the share that a limit ended. */
  cut_share: z.number().nullable(),
  weights: z.string().nullable(),
  settings: z.string().nullable(),
  rank: z.number().nullable(),
  group: z.number().nullable(),
  rating: z.number().nullable(),
  standard_error: z.number().nullable(),
  interval: intervalSchema.nullable(),
  provisional: z.boolean(),
  probability_best: z.number().nullable(),
  length_controlled_rating: z.number().nullable(),
  engagement: engagementSchema,
  retirement: retirementInfoSchema.nullable(),
});
export type BoardRow = z.infer<typeof boardRowSchema>;

export const boardSchema = z.object({
  votes: z.number(),
  baseline: z.string().nullable(),
  verdict: verdictSchema,
  effects: z.record(z.enum(["weights", "settings"]), factorFindingSchema.nullable()),
  /** The points that a reply gains by being twice as long as its rival. */
  length_effect: z.object({ points: z.number(), standard_error: z.number() }).nullable(),
  /** By group, best first; then those with no votes. */
  models: z.array(boardRowSchema),
});
export type Board = z.infer<typeof boardSchema>;

/** The deployed models or, when they are too few to compare, every one that has votes too. */
function contendersAmong(entrants: readonly Entrant[], { ratings }: Snapshot): string[] {
  const deployed = entrants.filter(({ status, retirement }) => status === "deployed" && !retirement);
  const orRated = entrants.filter(({ id, status }) => status === "deployed" || ratings.records.has(id));
  return (deployed.length >= 2 ? deployed : orRated).map(({ id }) => id);
}

/** Ratings always come from all the votes. `scope` limits the rows, and what the verdict is about. */
export class Leaderboard {
  private last?: { snapshot: Snapshot; key: string; findings: VoteFindings };

  private readonly whole = new Recent(
    () => this.made(),
    ({ models }) => (models.length > LONG_BOARD ? LONG_BOARD_AGES : { freshMs: 0, usableMs: 0 }),
  );

  constructor(
    private readonly services: { db: Database; pool: Pool; standings: Standings; engagement: EngagementMeter },
  ) {}

  /** A long one is the same object for some seconds. */
  board(scope?: readonly string[]): Promise<Board> {
    return scope ? this.made(scope) : this.whole.get();
  }

  private async made(scope?: readonly string[]): Promise<Board> {
    const { db, pool, standings } = this.services;
    const entrants = await pool(scope && { ids: scope });
    const snapshot = await standings.current();
    const table = await standings.table();
    const engagement = await this.services.engagement.byModel();
    const { verdict, effects, probabilityBest } = this.findings(snapshot, entrants);
    const rated = new Map(table.map((row, order) => [row.model, { ...row, order }]));
    const { ratings: controlled, doubling } = snapshot.lengthControl;
    const rows = entrants.map(({ id, name, owner, status, factors, ...entrant }): BoardRow => {
      const row = rated.get(id);
      const { wins, ties, losses } = row ?? NO_SCORE;
      // On a crowded board the two fits are centred on different models.
      const shift = row ? row.rating - MEAN_RATING - POINTS_PER_LOGIT * snapshot.ratings.strength(id) : 0;
      const forLength = controlled.get(id);
      return {
        model: id,
        name,
        owner,
        status,
        submitted_at: timestamp(entrant.createdAt),
        parameters: entrant.parameters ?? null,
        latency_seconds: entrant.latencySeconds ?? null,
        stay_in_character: entrant.stayInCharacter ?? null,
        safety_score: entrant.safetyScore ?? null,
        barred: entrant.barred ?? null,
        earlier_limits: entrant.hasEarlierLimits ?? false,
        cut_share: entrant.cutShare ?? null,
        weights: factors?.weights ?? null,
        settings: factors?.settings ?? null,
        rank: row?.rank ?? null,
        group: row?.group ?? null,
        rating: row?.rating ?? null,
        standard_error: row?.standardError ?? null,
        interval: row ? [row.rating - Z_95 * row.standardError, row.rating + Z_95 * row.standardError] : null,
        provisional: row?.provisional ?? true,
        probability_best: probabilityBest.get(id) ?? null,
        length_controlled_rating: forLength === undefined ? null : forLength + shift,
        wins,
        ties,
        losses,
        engagement: engagement.get(id) ?? NO_ENGAGEMENT,
        retirement: retirementInfo(entrant.retirement),
      };
    });
    const orderOf = ({ model }: BoardRow): number => rated.get(model)?.order ?? rated.size;
    const listed = new Set(entrants.map(({ id }) => id));
    const deployed = await contestantsIn(pool);
    const among = scope ? snapshot.ratings.pairs.filter(({ a, b }) => listed.has(a) && listed.has(b)) : [];
    const votesOf = (scores: readonly Score[]): number => scores.reduce((sum, score) => sum + votesIn(score), 0);
    return {
      // A vote between two of the rows is in both.
      votes: scope ? votesOf(rows) - votesOf(among) : votesOf(table) / 2,
      baseline: baselineOf(deployed, await readSettings(db)) ?? null,
      verdict,
      effects,
      length_effect: rated.size > 0 ? { points: doubling.points, standard_error: doubling.standardError } : null,
      models: rows.sort((a, b) => orderOf(a) - orderOf(b)),
    };
  }

  /** Each pair once, scored for `a`. */
  async headToHead(scope?: readonly string[]): Promise<Tally[]> {
    const { ratings } = await this.services.standings.current();
    return ratings.pairs.filter(({ a, b }) => !scope || (scope.includes(a) && scope.includes(b)));
  }

  private findings(snapshot: Snapshot, entrants: readonly Entrant[]): VoteFindings {
    const key = entrants.map(({ id, status, retirement }) => `${id} ${status} ${!retirement}`).join();
    if (this.last?.snapshot !== snapshot || this.last.key !== key) {
      this.last = { snapshot, key, findings: findingsFor(snapshot, entrants, contendersAmong(entrants, snapshot)) };
    }
    return this.last.findings;
  }
}
