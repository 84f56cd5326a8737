import { z } from "zod";
import { PaddockError } from "../../common/errors.js";
import { boundedArray } from "../../common/validation.js";
import type { Model } from "../catalog/models.js";
import type { Services } from "./services.js";

export const modelNameSchema = z.string().trim().min(1).max(1000);
/** Pairs grow with the square, and no one can vote on this many. */
export const modelListSchema = boundedArray(modelNameSchema, 2, 256);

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

/** The submissions' own ids, each once. */
export async function idsOf({ submissions }: Services, names: readonly string[]): Promise<string[]> {
  const ids = new Set<string>();
  for (const name of names) ids.add((await submissions.require(name)).id);
  return [...ids];
}

/** For a list that battles are to be drawn from. */
export async function rivalsIn(
  services: Services,
  names: readonly string[] | null | undefined,
): Promise<string[] | undefined> {
  const ids = names ? await idsOf(services, names) : undefined;
  if (ids?.length === 1) {
    throw new PaddockError(
      "invalid_request",
      `Every name in models means ${ids[0]}. Name two submissions by their ids.`,
    );
  }
  return ids;
}
