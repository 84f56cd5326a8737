import { type Context, Hono } from "hono";
import { z } from "zod";
import { PaddockError } from "../../../errors/errors.js";
import { LIMITS } from "../../../input/limits.js";
import { validate } from "../../../input/validation.js";
import { mayManage, requireOwner } from "../../accounts/caller.js";
import { KINDS } from "../../evaluation/results.js";
import { parseBlend } from "../../sources/submissions/blend-settings.js";
import { listSubmissions } from "../../arena/entrants.js";
import type { AnySettings } from "../../sources/submissions/record.js";
import { parseSubmission } from "../../sources/submissions/settings.js";
import type { Submission } from "../../sources/submissions/record.js";
import { allow, callerOf } from "../../accounts/identify.js";
import { jsonBody } from "../../http/requests.js";
import type { Services } from "../services.js";
import { modelInfo, publicInfo } from "./model-info.js";

const PARSERS: Record<string, (body: Record<string, unknown>) => { settings: AnySettings; hubToken: string | null }> = {
  submit: parseSubmission,
  submit_blend: (body) => parseBlend(body, false),
  submit_reward_blend: (body) => parseBlend(body, true),
};
const REFUSALS = {
  submit_routed_blend: "paddock does not serve routed blends.",
  submit_function: "paddock does not serve uploaded functions, because it never runs uploaded code.",
};

/** Each key of the query is a field, and its value some text that the field must hold. */
async function search({ db }: Services, context: Context): Promise<Response> {
  const wanted = Object.entries(context.req.query());
  const found: [string, object][] = [];
  for (const submission of await listSubmissions(db)) {
    const { submission_id, developer_uid, status, submission_type, model_name, model_repo, reward_repo, timestamp } =
      publicInfo(modelInfo({ ...submission, log: [] }));
    const row: Record<string, string | null> = {
      submission_id,
      developer_uid,
      status,
      submission_type,
      model_name,
      model_repo,
      reward_repo,
      timestamp,
    };
    const unknown = wanted.find(([key]) => !Object.hasOwn(row, key))?.[0];
    if (unknown !== undefined) {
      throw new PaddockError(
        "invalid_request",
        `Cannot search by ${unknown.slice(0, 60)}. Use ${Object.keys(row).join(", ")}.`,
      );
    }
    if (wanted.every(([key, text]) => row[key]?.toLowerCase().includes(text.toLowerCase()))) {
      found.push([submission.id, row]);
    }
  }
  return context.json(Object.fromEntries(found));
}

export const kindsSchema = z.object({ kind: z.array(z.enum(KINDS)).optional() });

/** Success is always exactly 200: Chaiverse's client raises on 201, 202 and 204. */
export function submissionRoutes(services: Services): Hono {
  const { submissions } = services;
  const routes = new Hono()
    .get("/models/", allow("developer"), async (context) => {
      return context.json(
        Object.fromEntries((await submissions.list(callerOf(context))).map(({ id, status }) => [id, status])),
      );
    })
    .get("/models/search", allow("user"), (context) => search(services, context));
  for (const [route, parse] of Object.entries(PARSERS)) {
    routes.post(`/models/${route}`, allow("developer"), async (context) => {
      const { settings, hubToken, urlKey }: { settings: AnySettings; hubToken: string | null; urlKey?: string } = parse(
        await jsonBody(context, LIMITS.settingsBytes),
      );
      return context.json({ submission_id: await submissions.submit(settings, hubToken, callerOf(context), urlKey) });
    });
  }
  for (const [route, refusal] of Object.entries(REFUSALS)) {
    routes.post(`/models/${route}`, allow("developer"), () => {
      throw new PaddockError(
        "unsupported_model",
        `${refusal} Use a blend (/models/submit_blend) or a reward blend (/models/submit_reward_blend).`,
      );
    });
  }
  const actions: Record<string, (name: string, context: Context) => Promise<Submission>> = {
    deactivate: (name, context) => submissions.deactivate(name, callerOf(context)),
    redeploy: (name, context) => submissions.redeploy(name, callerOf(context)),
    teardown: (name, context) => submissions.teardown(name, callerOf(context)),
    async evaluate(name, context) {
      const submission = await submissions.require(name);
      requireOwner(callerOf(context), submission.developer, submission.id);
      const { kind } = validate(kindsSchema, context.req.queries(), "query");
      await services.evaluations.request(submission.id, kind);
      return submission;
    },
  };
  for (const [action, act] of Object.entries(actions)) {
    routes.on(["GET", "POST"], `/models/:id/${action}`, allow("developer"), async (context) => {
      // Hono answers HEAD with the GET handler, and a link checker must not delete a model.
      if (context.req.raw.method === "HEAD") {
        throw new PaddockError("not_found", `Use GET or POST to ${action} a submission.`);
      }
      const { id, status } = await act(context.req.param("id"), context);
      return context.json({ submission_id: id, status });
    });
  }
  return routes.get("/models/:id{.+}", allow("user"), async (context) => {
    const info = modelInfo(
      await submissions.details(context.req.param("id"), {
        withLog: context.req.query("logs")?.toLowerCase() !== "false",
      }),
    );
    return context.json(mayManage(callerOf(context), info.developer_uid) ? info : publicInfo(info));
  });
}
