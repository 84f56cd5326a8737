import { Z_95 } from "../../statistics/estimates.js";
import { timestamp } from "../../input/time.js";
import type { Database, SubmissionStatus } from "../db/schema.js";
import { type Engagement, type EngagementMeter, NO_ENGAGEMENT } from "./feedback/engagement.js";
import { type Findings, findingsFor, type Verdict } from "./findings.js";
import type { Entrant, Pool, Retirement } from "./pool.js";
import { MEAN_RATING, POINTS_PER_LOGIT } from "./ratings/ratings.js";
import { NO_SCORE, type Score, type Tally, votesIn } from "./ratings/tally.js";
import { Recent } from "./recent.js";
import { readSettings } from "./settings.js";
import type { Snapshot, Standings } from "./standings.js";
import { baselineOf } from "./trials.js";

/** Making one of more rows than this holds up the server for over 50 ms. */
const LONG_BOARD = 1000;
const LONG_BOARD_AGES = { freshMs: 10_000, usableMs: 120_000 };

export interface RetirementInfo {
  rule: Retirement["rule"];
  reason: string;
  retired_at: string;
  teardown_at: string;
}

export function retirementInfo(retirement: Retirement | undefined): RetirementInfo | null {
  if (!retirement) return null;
  const { rule, reason, at, teardownAt } = retirement;
  return { rule, reason, retired_at: timestamp(at), teardown_at: timestamp(teardownAt) };
}

/** What needs votes is null without them. */
export interface BoardRow extends Score {
  model: string;
  name: string;
  owner: string;
  status: SubmissionStatus;
  submitted_at: string;
  parameters: number | null;
  /** The median of its stress check. */
  latency_seconds: number | null;
  /** By the probes, out of 10. */
  stay_in_character: number | null;
  safety_score: number | null;
  /** Why it is kept out of battles. */
  barred: string | null;
  weights: string | null;
  settings: string | null;
  rank: number | null;
  group: number | null;
  rating: number | null;
  standard_error: number | null;
  interval: [low: number, high: number] | null;
  provisional: boolean;
  probability_best: number | null;
  length_controlled_rating: number | null;
  engagement: Engagement;
  retirement: RetirementInfo | null;
}

export interface Board {
  votes: number;
  baseline: string | null;
  verdict: Verdict;
  effects: Findings["effects"];
  /** The points that a reply gains by being twice as long as its rival. */
  length_effect: { points: number; standard_error: number } | null;
  /** By group, best first; then those with no votes. */
  models: BoardRow[];
}

export interface LeaderboardServices {
  db: Database;
  pool: Pool;
  standings: Standings;
  engagement: EngagementMeter;
}

/** The deployed models or, when they are too few to compare, every one that has votes too. */
function contendersAmong(entrants: readonly Entrant[], { ratings }: Snapshot): string[] {
  const deployed = entrants.filter(({ status }) => status === "deployed");
  const orRated = entrants.filter(({ id, status }) => status === "deployed" || ratings.records.has(id));
  return (deployed.length >= 2 ? deployed : orRated).map(({ id }) => id);
}

/** Ratings always come from all the votes. `scope` limits the rows, and what the verdict is about. */
export class Leaderboard {
  private last?: { snapshot: Snapshot; key: string; findings: Findings };

  private readonly whole = new Recent(
    () => this.made(),
    ({ models }) => (models.length > LONG_BOARD ? LONG_BOARD_AGES : { freshMs: 0, usableMs: 0 }),
  );

  constructor(private readonly services: LeaderboardServices) {}

  /** A long one is the same object for some seconds. */
  board(scope?: readonly string[]): Promise<Board> {
    return scope ? this.made(scope) : this.whole.get();
  }

  private async made(scope?: readonly string[]): Promise<Board> {
    const { db, pool, standings } = this.services;
    const [entrants, snapshot, table] = [
      await pool(scope && { ids: [...scope] }),
      await standings.current(),
      await standings.table(),
    ];
    const engagement = await this.services.engagement.byModel();
    const { verdict, effects, probabilityBest } = this.findings(snapshot, entrants);
    const rated = new Map(table.map((row, order) => [row.model, { ...row, order }]));
    const { ratings: controlled, doubling } = snapshot.lengthControl;
    const rows = entrants.map(
      ({
        id,
        name,
        owner,
        status,
        recipe,
        retirement,
        createdAt,
        parameters,
        latencySeconds,
        ...headline
      }): BoardRow => {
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
          submitted_at: timestamp(createdAt),
          parameters: parameters ?? null,
          latency_seconds: latencySeconds ?? null,
          stay_in_character: headline.stayInCharacter ?? null,
          safety_score: headline.safetyScore ?? null,
          barred: headline.barred ?? null,
          weights: recipe?.weights ?? null,
          settings: recipe?.settings ?? null,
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
          retirement: retirementInfo(retirement),
        };
      },
    );
    const orderOf = ({ model }: BoardRow): number => rated.get(model)?.order ?? rated.size;
    const listed = new Set(entrants.map(({ id }) => id));
    const deployed = (await pool({ statuses: ["deployed"] })).map(({ id }) => id);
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

  private findings(snapshot: Snapshot, entrants: readonly Entrant[]): Findings {
    const key = entrants.map(({ id, status }) => `${id} ${status}`).join();
    if (this.last?.snapshot !== snapshot || this.last.key !== key) {
      this.last = { snapshot, key, findings: findingsFor(snapshot, entrants, contendersAmong(entrants, snapshot)) };
    }
    return this.last.findings;
  }
}
