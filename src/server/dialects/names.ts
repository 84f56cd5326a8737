import type { Context, HonoRequest } from "hono";
import { PaddockError } from "../../errors/errors.js";
import { kindOf, type Model, workersUsedBy } from "../models/models.js";
import type { WorkerStatus } from "../runtime/runtime.js";
import { secretIn } from "../accounts/identify.js";
import type { Services } from "./services.js";

/** The submission or the model of the folder that answers to `name`. If there is none, the error says why. */
export async function servingModel(services: Services, name: string, signal: AbortSignal): Promise<Model> {
  const model = (await services.models.findServing(name)) ?? (await services.folderModels.find(name, signal));
  if (model || services.defaultModel || (await services.submissions.find(name))) {
    return model ?? servingSubmission(services, name);
  }
  const { code, message } = await services.models.notFound(name);
  throw new PaddockError(
    code,
    `${message} For a client that cannot be told a name, start paddock with --default-model.`,
  );
}

/** For the arena and for endpoints, which need settings that cannot change. */
export async function servingSubmission({ models, folder, submissions }: Services, name: string): Promise<Model> {
  const model = await models.findServing(name);
  if (model) return model;
  const submission = await submissions.find(name);
  if (!submission && (await folder.find(name))) {
    throw new PaddockError(
      "conflict",
      `${name} is in the models folder, and this takes a submission. Submit its weights with "paddock submit".`,
    );
  }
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

export async function allNames({
  endpoints,
  models,
  folderModels,
}: Services): Promise<{ name: string; createdAt: number; kind?: string }[]> {
  const all = [...(await endpoints.list()), ...(await models.servingNames()), ...(await folderModels.names())];
  const names = new Set<string>();
  return all.filter(({ name }) => !names.has(name) && names.add(name));
}

async function isKnown({ endpoints, models, folder, submissions }: Services, name: string): Promise<boolean> {
  return Boolean(
    (await endpoints.find(name)) ??
    (await models.findServing(name)) ??
    (await folder.find(name)) ??
    (await submissions.find(name)),
  );
}

const canWrite = (model: Model): boolean => kindOf(model) === "language";

/** What a client's `model` field stands for: itself, the default model or, when it is absent, whatever there is. */
export async function nameMeant(
  context: Context,
  services: Services,
  given: string | null | undefined,
  isAble = canWrite,
): Promise<string> {
  const { defaultModel, models, folder } = services;
  const [{ signal }, writes] = [context.req.raw, isAble === canWrite];
  if (given && (!defaultModel || (await isKnown(services, given)))) return given;
  // LocalAI's first clients named the model in their key.
  const secret = given ? undefined : secretIn(context.req as HonoRequest);
  if (secret && (await folder.all()).some(({ name }) => name === secret)) return secret;
  const name =
    (writes ? (defaultModel ?? (await models.servingNames())[0]?.name) : undefined) ??
    (await services.folderModels.first(isAble, ({ local, kind }) => !kind && local.embeds !== writes, signal))?.name ??
    defaultModel;
  if (name) return name;
  throw await models.notFound("", "The request names no model.");
}

/** For work that one model does alone. An endpoint's is its heaviest arm's. */
export async function modelAble(
  context: Context,
  services: Services,
  given: string | null | undefined,
  isAble?: (model: Model) => boolean,
): Promise<Model> {
  const name = await nameMeant(context, services, given, isAble);
  const [arm] = (await services.endpoints.find(name))?.arms.toSorted((a, b) => b.weight - a.weight) ?? [];
  return servingModel(services, arm?.model ?? name, context.req.raw.signal);
}

/** Those of which a worker is loaded now. */
export async function loadedModels({
  models,
  runtime,
}: Services): Promise<{ model: Model; workers: WorkerStatus[] }[]> {
  const loaded = runtime.loaded().filter(({ state }) => state !== "stopping");
  return (await models.active())
    .map((model) => ({
      model,
      workers: loaded.filter(({ key }) => workersUsedBy(model).some((worker) => worker.key === key)),
    }))
    .filter(({ workers }) => workers.length > 0);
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
