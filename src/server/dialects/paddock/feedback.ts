import { Hono } from "hono";
import { z } from "zod";
import { validate } from "../../../input/validation.js";
import { requireOwner } from "../../accounts/caller.js";
import { FEEDBACK_KINDS, giveFeedback } from "../../arena/feedback/feedback.js";
import { eraseUser, eraseVoter } from "../../arena/retention.js";
import { allow, callerOf } from "../../accounts/identify.js";
import { jsonBody } from "../../http/requests.js";
import type { Services } from "../services.js";

export const feedbackSchema = z.object({
  completion_id: z.string().max(200),
  kind: z.enum(FEEDBACK_KINDS),
  text: z.string().max(4000).nullish(),
});

export function feedbackRoutes(services: Services): Hono {
  const { db } = services;
  return new Hono()
    .post("/feedback", allow("user"), async (context) => {
      const feedback = validate(feedbackSchema, await jsonBody(context), "feedback");
      const model = await giveFeedback(db, feedback, callerOf(context));
      return context.json({ completion_id: feedback.completion_id, kind: feedback.kind, model });
    })
    .delete("/users/:user{.+}", allow("user"), async (context) => {
      const conversations = await eraseUser(db, context.req.param("user"), callerOf(context));
      await services.scrub();
      return context.json({ erased_conversations: conversations });
    })
    .delete("/voters/:voter", allow("guest"), async (context) => {
      const voter = context.req.param("voter").toLowerCase();
      requireOwner(callerOf(context), voter, "That history");
      const battles = await eraseVoter(db, voter);
      await services.scrub();
      return context.json({ erased_battles: battles });
    });
}
