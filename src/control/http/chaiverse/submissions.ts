import { Hono } from "hono";
import { PaddockError } from "../../../common/errors.js";
import { parseSubmission } from "../../submissions/settings.js";
import { jsonBody, limitBody, type Services } from "../requests.js";
import { modelInfo } from "./model-info.js";

/** Room for the longest templates and stop words. It is stored, and read at every poll. */
const MAX_SUBMISSION_BYTES = 256 << 10;

/** Success is always exactly 200: Chaiverse's client raises on 201, 202 and 204. */
export function submissionRoutes({ submissions }: Services): Hono {
  const routes = new Hono()
    .post("/models/submit", limitBody(MAX_SUBMISSION_BYTES), async (context) => {
      const { settings, hubToken } = parseSubmission(await jsonBody(context));
      return context.json({ submission_id: await submissions.submit(settings, hubToken) });
    })
    .get("/models/", async (context) => {
      return context.json(Object.fromEntries((await submissions.list()).map(({ id, status }) => [id, status])));
    });
  for (const action of ["deactivate", "redeploy", "teardown"] as const) {
    routes.on(["GET", "POST"], `/models/:id/${action}`, async (context) => {
      // Hono answers HEAD with the GET handler, and a link checker must not delete a model.
      if (context.req.raw.method === "HEAD") {
        throw new PaddockError("not_found", `Use GET or POST to ${action} a submission.`);
      }
      const { id, status } = await submissions[action](context.req.param("id"));
      return context.json({ submission_id: id, status });
    });
  }
  return routes.get("/models/:id{.+}", async (context) =>
    context.json(modelInfo(await submissions.details(context.req.param("id")))),
  );
}
