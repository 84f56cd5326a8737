import { Hono } from "hono";
import { routePath } from "hono/route";
import { InvalidInput, toFailure } from "../../common/errors.js";
import { chaiverseChatRoutes } from "./chaiverse/chat.js";
import { competitionRoutes } from "./chaiverse/competitions.js";
import { chaiverseFeedbackRoutes } from "./chaiverse/feedback.js";
import { chaiverseLeaderboardRoutes } from "./chaiverse/leaderboards.js";
import { submissionRoutes } from "./chaiverse/submissions.js";
import { consoleRoutes } from "./console.js";
import { errorResponse } from "./errors.js";
import { identify, type IdentifyOptions } from "./identify.js";
import { chatRoutes } from "./openai/chat.js";
import { completionRoutes } from "./openai/completions.js";
import { modelRoutes } from "./openai/models.js";
import { moderationRoutes } from "./openai/moderations.js";
import { accountRoutes, inviteLinkRoute } from "./paddock/accounts.js";
import { arenaRoutes } from "./paddock/arena.js";
import { battleRoutes } from "./paddock/battles.js";
import { draftRoutes } from "./paddock/drafts.js";
import { endpointRoutes } from "./paddock/endpoints.js";
import { evaluationRoutes } from "./paddock/evaluations.js";
import { feedbackRoutes } from "./paddock/feedback.js";
import { monitorRoutes } from "./paddock/monitor.js";
import { trainingRoutes } from "./paddock/trainings.js";
import { uploadRoutes } from "./paddock/uploads.js";
import type { Services } from "./services.js";

export interface AppOptions extends IdentifyOptions {
  whyNotReady: () => Promise<string | undefined>;
}

export function createApp(services: Services, options: AppOptions): Hono {
  return new Hono()
    .get("/healthz", (context) => context.json({ status: "ok" }))
    .get("/readyz", async (context) => {
      const reason = await options.whyNotReady();
      return reason ? context.json({ status: "starting", reason }, 503) : context.json({ status: "ok" });
    })
    .route("/", consoleRoutes())
    .route("/", inviteLinkRoute(services))
    .use(identify(services, options))

    .route("/v1", modelRoutes(services))
    .route("/v1", chatRoutes(services))
    .route("/v1", completionRoutes(services))
    .route("/v1", moderationRoutes(services))
    .route("/v1", evaluationRoutes(services))
    .route("/v1/trainings", trainingRoutes(services))
    .route("/v1", accountRoutes(services))
    .route("/v1", feedbackRoutes(services))
    .route("/v1", draftRoutes(services))
    .route("/v1", monitorRoutes(services))
    .route("/v1", uploadRoutes(services))
    .route("/v1/arena", arenaRoutes(services))
    .route("/v1/battles", battleRoutes(services))
    .route("/v1/endpoints", endpointRoutes(services))
    .route("/competitions", competitionRoutes(services))
    .route("/", chaiverseChatRoutes(services))
    .route("/", chaiverseFeedbackRoutes(services))
    .route("/", chaiverseLeaderboardRoutes(services))
    .route("/", submissionRoutes(services))
    .notFound((context) => {
      const message = `There is no route ${context.req.method} ${context.req.path.slice(0, 200)}. OpenAI clients need a base URL that ends in /v1.`;
      return errorResponse(context, { code: "not_found", message });
    })
    .onError((error, context) => {
      const failure = toFailure(error);
      if (failure.code === "internal" && !context.req.raw.signal.aborted) {
        // The route, since a path may hold an invite's token.
        services.log.error({ err: error, route: routePath(context) }, "A request failed");
      }
      return errorResponse(context, failure, error instanceof InvalidInput ? error.problems : undefined);
    });
}
