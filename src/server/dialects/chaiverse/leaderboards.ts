import { Hono } from "hono";
import { z } from "zod";
import { timeSchema, timestamp } from "../../../input/time.js";
import { validate } from "../../../input/validation.js";
import { type Engagement, NO_ENGAGEMENT } from "../../arena/feedback/engagement.js";
import { MEAN_RATING, type Rating } from "../../arena/ratings/ratings.js";
import { defaultParams } from "../../models/default-params.js";
import { shortName } from "../../models/models.js";
import { type FindingsByKind, findingsOf } from "../../evaluation/results.js";
import { type Listed, listSubmissions } from "../../arena/entrants.js";
import { isBlend, kindOf } from "../../sources/submissions/record.js";
import { allow } from "../../accounts/identify.js";
import type { Services } from "../services.js";
import { proprietyFields, scoreFields } from "./scores.js";

export const datesSchema = z.object({ start_date: timeSchema.optional(), end_date: timeSchema.optional() });
export const dryRunSchema = z.strictObject({ dryrun: z.stringbool("must be True or False").default(true) });

interface Standing {
  submission: Listed;
  rating?: Rating;
  engagement: Engagement;
  findings?: FindingsByKind;
}

/** Chaiverse has no ties, so they are in neither count. */
function sharedFields({ submission, rating, findings }: Standing): object {
  const { id, developer, status, settings, recipe, createdAt, retirement } = submission;
  return {
    submission_id: id,
    developer_uid: developer,
    status,
    timestamp: timestamp(createdAt),
    model_name: settings.model_name ?? id,
    model_repo: isBlend(settings) ? null : shortName(settings.model_repo),
    reward_repo: settings.reward_repo ? shortName(settings.reward_repo) : null,
    model_num_parameters: recipe?.generator.parameters ?? null,
    num_battles: (rating?.wins ?? 0) + (rating?.losses ?? 0),
    num_wins: rating?.wins ?? 0,
    num_ties: rating?.ties ?? 0,
    ...scoreFields(findings),
    retirement_reason: retirement?.reason ?? null,
  };
}

function oldRow(standing: Standing): object {
  const { submission, rating, engagement } = standing;
  return {
    ...sharedFields(standing),
    thumbs_up: engagement.thumbs_up + engagement.double_thumbs_up,
    thumbs_down: engagement.thumbs_down,
    is_custom_reward: Boolean(submission.settings.reward_repo),
    elo_rating: rating?.rating ?? MEAN_RATING,
  };
}

function kindFields({ settings, recipe }: Listed): object {
  if (isBlend(settings)) return { submissions: settings.submissions };
  const defaults = defaultParams(Boolean(settings.reward_repo));
  const param = (key: "best_of" | "max_input_tokens" | "max_output_tokens"): number =>
    recipe?.params[key] ?? settings.generation_params?.[key] ?? defaults[key];
  return {
    model_group: shortName(settings.model_repo).slice(0, 24),
    model_architecture: recipe?.generator.architecture ?? null,
    best_of: param("best_of"),
    max_input_tokens: param("max_input_tokens"),
    max_output_tokens: param("max_output_tokens"),
  };
}

function newRow(standing: Standing): object {
  const { submission, rating, engagement } = standing;
  const { double_thumbs_up, thumbs_up, thumbs_down } = engagement;
  return {
    ...sharedFields(standing),
    ...kindFields(submission),
    submission_type: kindOf(submission.settings),
    celo_rating: rating?.rating ?? null,
    double_thumbs_up,
    thumbs_up,
    thumbs_down,
    ...proprietyFields(standing.findings),
  };
}

export function chaiverseLeaderboardRoutes(services: Services): Hono {
  const { db, arena } = services;
  /** Highest first. */
  async function standings(): Promise<Standing[]> {
    const ratings = new Map((await arena.standings.table()).map((row) => [row.model, row]));
    const [engagement, findings] = [await arena.engagement.byModel(), await findingsOf(db)];
    const height = ({ rating }: Standing): number => rating?.rating ?? Number.MIN_SAFE_INTEGER;
    return (await listSubmissions(db))
      .map((submission) => ({
        submission,
        rating: ratings.get(submission.id),
        engagement: engagement.get(submission.id) ?? NO_ENGAGEMENT,
        findings: findings.get(submission.id),
      }))
      .sort((a, b) => height(b) - height(a));
  }
  async function snapshot(): Promise<object> {
    const rows = new Map((await standings()).map((standing) => [standing.submission.id, newRow(standing)]));
    return {
      timestamp: timestamp(Date.now()),
      leaderboard_rows: [...rows.values()],
      leaderboard_dict: Object.fromEntries(rows),
    };
  }

  return new Hono()
    .get("/leaderboard", allow("user"), async (context) => {
      const { start_date = -Infinity, end_date = Infinity } = validate(datesSchema, context.req.query(), "query");
      const within = (await standings()).filter(
        ({ submission: { createdAt } }) => start_date <= createdAt && createdAt <= end_date,
      );
      return context.json(Object.fromEntries(within.map((standing) => [standing.submission.id, oldRow(standing)])));
    })
    .get("/latest_leaderboard", allow("user"), async (context) => context.json(await snapshot()))
    .get("/leaderboards", allow("user"), async (context) => context.json([await snapshot()]))
    .post("/auto_deactivate", allow("admin"), async (context) => {
      const { dryrun } = validate(dryRunSchema, context.req.query(), "query");
      const rulings = await (dryrun ? arena.rulings() : services.retirer.retire());
      if (!dryrun) await services.sweep();
      return context.json({ dryrun, retired: rulings.flatMap(({ model, rule }) => (rule ? [model] : [])), rulings });
    });
}
