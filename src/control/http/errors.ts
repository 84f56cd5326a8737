import type { Context } from "hono";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import type { ErrorCode, Failure, Problem } from "../../common/errors.js";

const STATUSES: Record<ErrorCode, number> = {
  invalid_request: 400,
  context_length_exceeded: 400,
  invalid_api_key: 401,
  forbidden: 403,
  not_found: 404,
  model_not_found: 404,
  conflict: 409,
  request_too_large: 413,
  source_not_found: 422,
  source_access_denied: 422,
  unsupported_model: 422,
  overloaded: 429,
  quota_exceeded: 429,
  // nginx's code for a client that left.
  cancelled: 499,
  corrupt_model: 500,
  check_failed: 500,
  internal: 500,
  hub_unavailable: 502,
  model_not_ready: 503,
  battle_void: 503,
  out_of_memory: 503,
  worker_failed: 503,
  disk_full: 507,
};

/** OpenAI's shape, which every route shares: Chaiverse's client reads no particular one. */
export function errorBody({ code, message }: Failure, problems?: Problem[]): object {
  return {
    error: {
      message,
      type: STATUSES[code] < 500 ? "invalid_request_error" : "server_error",
      param: null,
      code,
      problems,
    },
  };
}

export function errorResponse(context: Context, failure: Failure, problems?: Problem[]): Response {
  if (failure.code === "overloaded" || failure.code === "model_not_ready") context.header("retry-after", "2");
  if (failure.code === "invalid_api_key") context.header("www-authenticate", "Bearer");
  return context.json(errorBody(failure, problems), STATUSES[failure.code] as ContentfulStatusCode);
}
