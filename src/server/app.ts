import { Hono } from "hono";
import { cors } from "hono/cors";
import { InvalidInput } from "../errors/errors.js";
import { anthropicRoutes } from "./dialects/anthropic/messages.js";
import { chaiverseChatRoutes } from "./dialects/chaiverse/chat.js";
import { competitionRoutes } from "./dialects/chaiverse/competitions.js";
import { chaiverseFeedbackRoutes } from "./dialects/chaiverse/feedback.js";
import { chaiverseLeaderboardRoutes } from "./dialects/chaiverse/leaderboards.js";
import { submissionRoutes } from "./dialects/chaiverse/submissions.js";
import { consoleRoutes } from "./http/console.js";
import { errorResponse, reported } from "./http/errors.js";
import { limitGuestRate } from "./accounts/guest-rate.js";
import { allowsOrigin, identify, type IdentifyOptions } from "./accounts/identify.js";
import { mount } from "./accounts/route.js";
import { llamaCppRoutes } from "./dialects/llamacpp/routes.js";
import { configRoutes } from "./dialects/localai/configs.js";
import { galleryRoutes } from "./dialects/localai/galleries.js";
import { backendRoutes, statusRoutes } from "./dialects/localai/lifecycle.js";
import { textRoutes } from "./dialects/localai/text.js";
import { unservedRoutes } from "./dialects/localai/unserved.js";
import { generatedImageRoute, imageRoutes } from "./dialects/media/images.js";
import { speechRoutes } from "./dialects/media/speech.js";
import { transcriptionRoutes } from "./dialects/media/transcriptions.js";
import { ollamaModelRoutes } from "./dialects/ollama/models.js";
import { ollamaReplyRoutes } from "./dialects/ollama/replies.js";
import { chatRoutes } from "./dialects/openai/chat.js";
import { completionRoutes } from "./dialects/openai/completions.js";
import { embeddingRoutes } from "./dialects/openai/embeddings.js";
import { modelListRoute, modelRoute } from "./dialects/openai/models.js";
import { moderationRoutes } from "./dialects/openai/moderations.js";
import { responseRoutes } from "./dialects/openai/responses/routes.js";
import { accountRoutes, inviteLinkRoute } from "./dialects/paddock/accounts.js";
import { arenaRoutes } from "./dialects/paddock/arena.js";
import { battleRoutes } from "./dialects/paddock/battles.js";
import { draftRoutes } from "./dialects/paddock/drafts.js";
import { endpointRoutes } from "./dialects/paddock/endpoints.js";
import { evaluationRoutes } from "./dialects/paddock/evaluations.js";
import { feedbackRoutes } from "./dialects/paddock/feedback.js";
import { monitorRoutes } from "./dialects/paddock/monitor.js";
import { trainingRoutes } from "./dialects/paddock/trainings.js";
import { uploadRoutes } from "./dialects/paddock/uploads.js";
import type { Services } from "./dialects/services.js";

export interface AppOptions extends IdentifyOptions {
  whyNotReady: () => Promise<string | undefined>;
  disablesConsole?: boolean;
  disablesMetrics?: boolean;
  disablesGalleries?: boolean;
}

/** They answer with and without /v1. */
function sharedRoutes(services: Services): Hono {
  const groups = [
    modelListRoute,
    chatRoutes,
    completionRoutes,
    embeddingRoutes,
    responseRoutes,
    moderationRoutes,
    anthropicRoutes,
    textRoutes,
    backendRoutes,
    transcriptionRoutes,
    speechRoutes,
    imageRoutes,
  ];
  return groups.reduce((routes, group) => routes.route("/", group(services)), new Hono());
}

export function createApp(services: Services, options: AppOptions): Hono {
  const shared = sharedRoutes(services);
  const unless = (isDisabled: boolean | undefined, routes: Hono): Hono => (isDisabled ? new Hono() : routes);
  const forPages = cors({
    origin: (origin) => (allowsOrigin(options, origin) ? origin : null),
    exposeHeaders: ["retry-after"],
  });
  let document: Promise<object> | undefined;
  const app: Hono = new Hono()
    .use((context, next) => {
      context.set("log", services.log);
      return services.metrics.timeCalls(context, next);
    })
    .use((context, next) => (options.corsOrigins?.length ? forPages(context, next) : next()))
    .on("GET", ["/healthz", "/health"], (context) => context.json({ status: "ok" }))
    .get("/readyz", async (context) => {
      const reason = await options.whyNotReady();
      return reason ? context.json({ status: "starting", reason }, 503) : context.json({ status: "ok" });
    })
    .get("/openapi.json", async (context) => {
      const [{ describe }, { undeclared }] = [
        await import("./dialects/openapi.js"),
        await import("./dialects/openapi/document.js"),
      ];
      return context.json(await (document ??= describe(app.routes, undeclared)));
    })
    .route("/", unless(options.disablesConsole, consoleRoutes()))
    .route("/", inviteLinkRoute(services))
    .route("/", generatedImageRoute(services))
    .use(identify(services, options), limitGuestRate())

    .route("/v1", shared)
    .route("/", shared)
    .route("/v1", modelRoute(services))
    .route("/api", ollamaReplyRoutes(services))
    .route("/api", ollamaModelRoutes(services))
    .route("/", llamaCppRoutes(services))
    .route("/", statusRoutes(services, options))
    .route("/models", unless(options.disablesGalleries, galleryRoutes(services)))
    .route("/", unless(options.disablesGalleries, configRoutes(services)))
    .route("/", unservedRoutes())
    .route("/v1", evaluationRoutes(services))
    .route("/v1/trainings", trainingRoutes(services))
    .route("/v1", accountRoutes(services))
    .route("/", mount(feedbackRoutes(services)))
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
      return errorResponse(
        context,
        reported(context, error),
        error instanceof InvalidInput ? error.problems : undefined,
      );
    });
  return app;
}
