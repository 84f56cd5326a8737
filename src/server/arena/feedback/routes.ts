import { z } from "zod";
import { requireOwner } from "../../accounts/caller.js";
import { FEEDBACK_KINDS, giveFeedback } from "./feedback.js";
import { eraseUser, eraseVoter } from "../retention.js";
import { callerOf } from "../../accounts/identify.js";
import { routesTagged } from "../../accounts/route.js";
import type { Database } from "../../db/schema.js";

const route = routesTagged("Endpoints");

const feedbackSchema = z.object({
  completion_id: z.string().max(200),
  kind: z.enum(FEEDBACK_KINDS),
  text: z.string().max(4000).nullish(),
});

export const feedbackRoutes = ({ db, scrub }: { db: Database; scrub: () => Promise<void> }) => [
  route("POST /v1/feedback", {
    summary: "Record a thumb or a retry",
    role: "user",
    body: feedbackSchema,
    what: "feedback",
    response: feedbackSchema.omit({ text: true }).extend({ model: z.string() }),
  }).handle(async (context) => {
    const feedback = context.req.valid("json");
    const model = await giveFeedback(db, feedback, callerOf(context));
    return { completion_id: feedback.completion_id, kind: feedback.kind, model };
  }),
  route("DELETE /v1/users/:user{.+}", {
    summary: "Erase an app user's conversations",
    role: "user",
    response: z.object({ erased_conversations: z.int() }),
  }).handle(async (context) => {
    const conversations = await eraseUser(db, context.req.param("user"), callerOf(context));
    await scrub();
    return { erased_conversations: conversations };
  }),
  route("DELETE /v1/voters/:voter", {
    summary: "Erase a voter's conversations",
    role: "guest",
    response: z.object({ erased_battles: z.int() }),
  }).handle(async (context) => {
    const voter = context.req.param("voter").toLowerCase();
    requireOwner(callerOf(context), voter, "That history");
    const battles = await eraseVoter(db, voter);
    await scrub();
    return { erased_battles: battles };
  }),
];
