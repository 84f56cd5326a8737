import type { Context, MiddlewareHandler } from "hono";
import { bodyLimit } from "hono/body-limit";
import { z } from "zod";
import { PaddockError, rootCause } from "../../common/errors.js";
import { defined } from "../../common/validation.js";
import type { WorkerClient } from "../backends/worker/client.js";
import type { Model, Models } from "../catalog/models.js";
import type { Ask } from "../serving/plan.js";
import type { Submissions } from "../submissions/submissions.js";

/** A million tokens of English. */
export const MAX_BODY_BYTES = 4 << 20;
/** Role-play chats reach a few thousand. */
export const MAX_MESSAGES = 20_000;

export interface Services {
  models: Models;
  submissions: Submissions;
  workers: WorkerClient;
}

/** Request fields that every dialect takes. */
export const extensionFields = {
  // Not z.int(): clients send 64-bit seeds, and any whole number names a stream.
  seed: z.number().refine(Number.isInteger, "must be an integer").nullish(),
  ignore_eos: z.boolean().nullish(),
  return_candidates: z.boolean().nullish(),
};

export function extensionsOf(
  body: z.infer<z.ZodObject<typeof extensionFields>>,
): Pick<Ask, "seed" | "ignoreEos" | "withCandidates"> {
  // llama.cpp's clients send -1 for "random".
  return defined({
    seed: body.seed === -1 ? null : body.seed,
    ignoreEos: body.ignore_eos,
    withCandidates: body.return_candidates,
  });
}

export function limitBody(maxSize: number): MiddlewareHandler {
  const onError = (): never => {
    throw new PaddockError(
      "request_too_large",
      `The request body is larger than the limit of ${maxSize} bytes. Send less.`,
    );
  };
  return bodyLimit({ maxSize, onError });
}

export async function jsonBody({ req }: Context): Promise<Record<string, unknown>> {
  const text = await req.text();
  let body: unknown;
  try {
    body = JSON.parse(text);
  } catch (error) {
    // V8 quotes the text around the fault, which may be a token.
    const fault = rootCause(error).replace(/, (\.\.\.)?".*/s, "");
    throw new PaddockError("invalid_request", `The request body is not valid JSON (${fault}). Send a JSON object.`);
  }
  if (typeof body === "object" && body !== null && !Array.isArray(body)) return body as Record<string, unknown>;
  throw new PaddockError("invalid_request", "The request body must be a JSON object.");
}

/** The model that answers to `name`, or the newest one when no name is given. If there is none, the error says why. */
export async function servingModel({ models, submissions }: Services, name: string | null | undefined): Promise<Model> {
  if (!name) {
    const [newest] = await models.servingNames();
    if (!newest) throw await models.notFound("", "The request names no model.");
    name = newest.name;
  }
  const model = await models.findServing(name);
  if (model) return model;
  const submission = await submissions.find(name);
  if (!submission) throw await models.notFound(name);
  const { id, status, stage, failure } = submission;
  if (status === "pending" || status === "deployed") {
    throw new PaddockError(
      "model_not_ready",
      `${id} is not ready: it is in the ${stage ?? "check"} stage. Follow it with "paddock logs -f ${id}".`,
    );
  }
  const remedies = {
    inactive: `Bring it back with "paddock redeploy ${id}".`,
    failed: failure?.message,
    torndown: "Submit it again to use it.",
  };
  throw await models.notFound(name, `${id} is ${status}. ${remedies[status]}`);
}
