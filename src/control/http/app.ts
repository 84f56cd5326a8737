import { Hono } from "hono";
import type { Logger } from "pino";
import { toFailure } from "../../common/errors.js";
import { sameMachineOnly } from "./access.js";
import { chaiverseChatRoutes } from "./chaiverse/chat.js";
import { submissionRoutes } from "./chaiverse/submissions.js";
import { errorResponse } from "./errors.js";
import { chatRoutes } from "./openai/chat.js";
import { completionRoutes } from "./openai/completions.js";
import { modelRoutes } from "./openai/models.js";
import { limitBody, MAX_BODY_BYTES, type Services } from "./requests.js";

export interface AppOptions {
  log: Logger;
  /** Listening beyond loopback, where callers use any host name. */
  isPublic: boolean;
  whyNotReady: () => Promise<string | undefined>;
}

export function createApp(services: Services, { log, isPublic, whyNotReady }: AppOptions): Hono {
  return new Hono()
    .get("/healthz", (context) => context.json({ status: "ok" }))
    .get("/readyz", async (context) => {
      const reason = await whyNotReady();
      return reason ? context.json({ status: "starting", reason }, 503) : context.json({ status: "ok" });
    })
    .use(sameMachineOnly(!isPublic), limitBody(MAX_BODY_BYTES))
    .route("/v1", modelRoutes(services))
    .route("/v1", chatRoutes(services))
    .route("/v1", completionRoutes(services))
    .route("/models", chaiverseChatRoutes(services))
    .route("/", submissionRoutes(services))
    .notFound((context) => {
      const message = `There is no route ${context.req.method} ${context.req.path.slice(0, 200)}. OpenAI clients need a base URL that ends in /v1.`;
      return errorResponse(context, { code: "not_found", message });
    })
    .onError((error, context) => {
      const failure = toFailure(error);
      if (failure.code === "internal" && !context.req.raw.signal.aborted) {
        log.error({ err: error, path: context.req.path }, "A request failed");
      }
      return errorResponse(context, failure);
    });
}
