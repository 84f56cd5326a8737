import type { Context } from "hono";
import { z } from "zod";
import { PaddockError } from "../../../errors/errors.js";
import { LIMITS } from "../../../input/limits.js";
import { mayManage, requireOwner } from "../../accounts/caller.js";
import { askerOf, callerOf } from "../../accounts/identify.js";
import { parsedLater, routesTagged } from "../../accounts/route.js";
import { findingsOf, KINDS } from "../../evaluation/results.js";
import { blendSchema, parseBlend, rewardBlendSchema } from "../../sources/submissions/blend-settings.js";
import { type AnySettings, listSubmissions } from "../../sources/submissions/record.js";
import { parseSubmission, submissionSchema } from "../../sources/submissions/settings.js";
import type { Services } from "../services.js";
import { modelInfo, modelInfoSchema, publicInfo } from "./model-info.js";

const route = routesTagged("Submissions");

const ACTIONS = {
  deactivate: "Stop serving a submission",
  redeploy: "Serve a submission again",
  teardown: "Delete a submission's files",
};
const REFUSALS = {
  submit_routed_blend: "paddock does not serve routed blends.",
  submit_function: "paddock does not serve uploaded functions, because it never runs uploaded code.",
};

const acceptedSchema = modelInfoSchema.pick({ submission_id: true });
const statusSchema = modelInfoSchema.pick({ submission_id: true, status: true });
const foundSchema = modelInfoSchema.pick({
  submission_id: true,
  developer_uid: true,
  status: true,
  submission_type: true,
  model_name: true,
  model_repo: true,
  reward_repo: true,
  timestamp: true,
});
type Found = z.infer<typeof foundSchema>;

/** Each key of the query is a field, and its value some text that the field must hold. */
async function search({ db }: Services, query: Record<string, string>): Promise<Record<string, Found>> {
  const [wanted, fields] = [Object.entries(query), Object.keys(foundSchema.shape)];
  const unknown = wanted.find(([key]) => !fields.includes(key))?.[0];
  if (unknown !== undefined) {
    throw new PaddockError("invalid_request", `Cannot search by ${unknown.slice(0, 60)}. Use ${fields.join(", ")}.`);
  }
  const found = (await listSubmissions(db))
    .map((submission) => foundSchema.parse(publicInfo(modelInfo({ ...submission, log: [] }))))
    .filter((row) =>
      wanted.every(([key, text]) => row[key as keyof Found]?.toLowerCase().includes(text.toLowerCase())),
    );
  return Object.fromEntries(found.map((row) => [row.submission_id, row]));
}

/** Hono answers HEAD with the GET handler, and a link checker must not delete a model. */
function refuseHead({ req }: Context, action: string): void {
  if (req.raw.method === "HEAD") throw new PaddockError("not_found", `Use GET or POST to ${action} a submission.`);
}

/** Success is always exactly 200: Chaiverse's client raises on 201, 202 and 204. */
export function submissionRoutes(services: Services) {
  const { submissions } = services;
  const submitting = { role: "developer", maxBytes: LIMITS.settingsBytes, response: acceptedSchema } as const;
  const submit = async (
    context: Context,
    { settings, hubToken, urlKey }: { settings: AnySettings; hubToken: string | null; urlKey?: string },
  ) => ({ submission_id: await submissions.submit(settings, hubToken, askerOf(context), urlKey) });
  return [
    route("GET /models/", {
      summary: "List the caller's submissions and their statuses",
      role: "developer",
      response: z.record(z.string(), statusSchema.shape.status),
    }).handle(async (context) =>
      Object.fromEntries((await submissions.list(callerOf(context))).map(({ id, status }) => [id, status])),
    ),
    route("GET /models/search", {
      summary: "Find submissions, where each key of the query is a field",
      role: "user",
      response: z.record(z.string(), foundSchema),
    }).handle((context) => search(services, context.req.query())),
    route("POST /models/submit", {
      ...submitting,
      summary: "Submit a model",
      body: parsedLater(submissionSchema),
    }).handle((context) => submit(context, parseSubmission(context.req.valid("json")))),
    route("POST /models/submit_blend", {
      ...submitting,
      summary: "Submit a blend",
      body: parsedLater(blendSchema),
    }).handle((context) => submit(context, parseBlend(context.req.valid("json"), false))),
    route("POST /models/submit_reward_blend", {
      ...submitting,
      summary: "Submit a blend under one reward model",
      body: parsedLater(rewardBlendSchema),
    }).handle((context) => submit(context, parseBlend(context.req.valid("json"), true))),
    ...(["submit_routed_blend", "submit_function"] as const).map((kind) =>
      route(`POST /models/${kind}`, { summary: "Answers 422: this kind is not served", role: "developer" }).handle(
        () => {
          throw new PaddockError(
            "unsupported_model",
            `${REFUSALS[kind]} Use a blend (/models/submit_blend) or a reward blend (/models/submit_reward_blend).`,
          );
        },
      ),
    ),
    ...(["deactivate", "redeploy", "teardown"] as const).map((action) =>
      route([`GET /models/:id/${action}`, `POST /models/:id/${action}`], {
        summary: ACTIONS[action],
        role: "developer",
        response: statusSchema,
      }).handle(async (context) => {
        refuseHead(context, action);
        const { id, status } = await submissions[action](context.req.param("id"), callerOf(context));
        return { submission_id: id, status };
      }),
    ),
    route(["GET /models/:id/evaluate", "POST /models/:id/evaluate"], {
      summary: "Run a submission's evaluations again",
      role: "developer",
      query: z.object({ kind: z.array(z.enum(KINDS)).optional() }),
      response: statusSchema,
    }).handle(async (context) => {
      refuseHead(context, "evaluate");
      const { id, status, developer } = await submissions.require(context.req.param("id"), callerOf(context));
      requireOwner(callerOf(context), developer, id);
      await services.evaluations.request(id, context.req.valid("query").kind);
      return { submission_id: id, status };
    }),
    route("GET /models/:id{.+}", {
      summary: "Show a submission",
      role: "user",
      query: z.object({ logs: z.string().toLowerCase().optional() }),
      response: modelInfoSchema,
    }).handle(async (context) => {
      const withLog = context.req.valid("query").logs !== "false";
      const details = await submissions.details(context.req.param("id"), callerOf(context), { withLog });
      const info = modelInfo(details, (await findingsOf(services.db, details.id)).get(details.id));
      return mayManage(callerOf(context), info.developer_uid) ? info : publicInfo(info);
    }),
  ];
}
