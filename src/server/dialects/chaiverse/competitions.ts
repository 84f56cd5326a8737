import { Hono } from "hono";
import { z } from "zod";
import { PaddockError } from "../../../errors/errors.js";
import { LIMITS } from "../../../input/limits.js";
import { timestamp } from "../../../input/time.js";
import { validate } from "../../../input/validation.js";
import { requireOwner } from "../../accounts/caller.js";
import {
  addCompetition,
  changeCompetition,
  type Competition,
  isIn,
  listCompetitions,
  parseCompetition,
  requireCompetition,
} from "../../arena/competitions.js";
import { allow, callerOf, secretIn } from "../../accounts/identify.js";
import { idsOf } from "../names.js";
import { jsonBody } from "../../http/requests.js";
import type { Services } from "../services.js";

const ROUND_ROBIN = "submission_closed_feedback_round_robin";
export const querySchema = z.object({ status: z.enum(["submitting", "evaluating"]).optional() });

function sharedFields(competition: Competition): object {
  const range = (dates: Competition["submission_date_range"]): object | null =>
    dates && { start_date: timestamp(dates.start_date), end_date: timestamp(dates.end_date) };
  return {
    leaderboard_should_use_feedback: competition.leaderboard_should_use_feedback,
    submission_date_range: range(competition.submission_date_range),
    evaluation_date_range: range(competition.evaluation_date_range),
  };
}

function oldShape(competition: Competition): object {
  const { competition_id: id, leaderboard_format: format, enrolled_submission_ids: submissions } = competition;
  return {
    ...sharedFields(competition),
    id,
    type: format === ROUND_ROBIN ? format : "default",
    ...(submissions.length > 0 && { submissions }),
  };
}

function newShape(competition: Competition): Record<string, unknown> {
  const { competition_id, display_name, created_at } = competition;
  return {
    ...competition,
    ...sharedFields(competition),
    display_name: display_name ?? competition_id,
    created_at: timestamp(created_at),
  };
}

export function competitionRoutes(services: Services): Hono {
  const { db } = services;
  async function checked(body: unknown): Promise<Competition> {
    const competition = parseCompetition(body);
    return { ...competition, enrolled_submission_ids: await idsOf(services, competition.enrolled_submission_ids) };
  }

  return new Hono()
    .get("/", allow("anonymous"), async (context) => {
      const { status } = validate(querySchema, context.req.query(), "query");
      const all = await listCompetitions(db);
      if (status !== undefined || secretIn(context.req) !== undefined) {
        return context.json({ competitions: all.filter((each) => !status || isIn(status, each)).map(newShape) });
      }
      // The old client takes the last as its default, so there must be one.
      return context.json((all.length > 0 ? all : [parseCompetition({ competition_id: "default" })]).map(oldShape));
    })
    .post("/", allow("admin"), async (context) => {
      const competition = await checked(await jsonBody(context, LIMITS.settingsBytes));
      await addCompetition(db, competition);
      return context.json(newShape(competition));
    })
    .get("/:id", allow("user"), async (context) =>
      context.json(newShape(await requireCompetition(db, context.req.param("id")))),
    )
    .put("/:id", allow("admin"), async (context) => {
      const id = context.req.param("id");
      // What is left out stays, so that a change of dates does not drop the entries.
      const after = await checked({
        ...newShape(await requireCompetition(db, id)),
        ...(await jsonBody(context, LIMITS.settingsBytes)),
      });
      return context.json(newShape(await changeCompetition(db, id, () => after)));
    })
    .on(["POST", "DELETE"], "/:id/enrolled_submission_ids/:submission", allow("developer"), async (context) => {
      const caller = callerOf(context);
      const { id, developer } = await services.submissions.require(context.req.param("submission"));
      requireOwner(caller, developer, id);
      const after = await changeCompetition(db, context.req.param("id"), (before) => {
        if (caller.role !== "admin" && before.submission_date_range && !isIn("submitting", before)) {
          throw new PaddockError(
            "conflict",
            `${before.competition_id} is not taking submissions now. Only an admin can change its entries.`,
          );
        }
        const ids = new Set(before.enrolled_submission_ids);
        if (context.req.method === "POST") ids.add(id);
        else ids.delete(id);
        return { ...before, enrolled_submission_ids: [...ids] };
      });
      return context.json(after.enrolled_submission_ids);
    });
}
