import type { Context, Env } from "hono";
import { z } from "zod";
import { PaddockError, toFailure } from "../../../errors/errors.js";
import { VERSION } from "../../../host/version.js";
import { validate } from "../../../input/validation.js";
import type { StatusEvent } from "../../../protocol/backends.js";
import { type Asker, askerOf } from "../../accounts/identify.js";
import { parsedLater, routesTagged } from "../../accounts/route.js";
import { modelNameSchema } from "../../http/requests.js";
import { isOnGrpc, type Model, workersUsedBy } from "../../models/model.js";
import type { WorkerSpec, WorkerStatus } from "../../runtime/runtime.js";
import type { Services } from "../services.js";

const route = routesTagged("LocalAI");

const BACKENDS = {
  llama: "llama-cpp",
  whisper: "whisper",
  piper: "piper",
  "sd-server": "stablediffusion-ggml",
  url: "cloud-proxy",
};
/** Those of LocalAI's `StatusResponse`. */
const STATES = { loading: 0, busy: 1, ready: 2 };

const backendSchema = z.object({ model: modelNameSchema });
const backendRequest = {
  query: z.object({ model: z.string().optional() }),
  body: parsedLater(backendSchema.partial()),
};

function backendOf(model: Model): string {
  const worker = workersUsedBy(model)[0] as WorkerSpec;
  if (!("backend" in worker)) return BACKENDS.llama;
  return worker.backend.kind === "grpc" ? worker.backend.name : BACKENDS[worker.backend.kind];
}

/** The name may be in the query or in the body. */
const nameIn = ({ req }: Context<Env, string, { out: { query: object; json: object } }>): string =>
  validate(backendSchema, { ...req.valid("query"), ...req.valid("json") }, "request").model;

/** Those of which a worker is loaded now. */
export async function loadedModels({ names, runtime }: Services): Promise<{ model: Model; workers: WorkerStatus[] }[]> {
  const loaded = runtime.loaded().filter(({ state }) => state !== "stopping");
  return (await names.active())
    .map((model) => ({
      model,
      workers: loaded.filter(({ key }) => workersUsedBy(model).some((worker) => worker.key === key)),
    }))
    .filter(({ model, workers }) => workers.length > 0 && !model.members[0].revision.readout);
}

/** It starts no download. */
async function loadedWorkers(services: Services, name: string, asker: Asker): Promise<WorkerStatus[]> {
  const { name: own } = await services.names.describe(name, asker);
  const loaded = (await loadedModels(services)).find(({ model }) => model.name === own);
  if (loaded) return loaded.workers;
  throw new PaddockError(
    "not_found",
    `${own} is not loaded. Its next request loads it, and so does POST /backend/load.`,
  );
}

/** Undefined if its back end has no such method. */
async function ownStatus({ workers }: Services, model: Model, signal: AbortSignal): Promise<StatusEvent | undefined> {
  try {
    return (await workers.ask(model.members[0].workers.generator, "status", {}, signal)).status;
  } catch (error) {
    if (toFailure(error).code === "not_implemented") return undefined;
    throw error;
  }
}

export function backendRoutes(services: Services) {
  return [
    route("POST /v1/backend/load", {
      summary: "Load a model",
      role: "admin",
      ...backendRequest,
      response: z.object({ loaded: z.array(z.string()), message: z.string() }),
    }).handle(async (context) => {
      const { signal } = context.req.raw;
      const model = await services.names.model(nameIn(context), askerOf(context));
      await services.workers.load(workersUsedBy(model), signal);
      return { loaded: [model.name], message: "model loaded" };
    }),
    route(["GET /v1/backend/monitor", "POST /v1/backend/monitor"], {
      summary: "Show a loaded model's state and memory",
      role: "admin",
      ...backendRequest,
      response: z.object({
        state: z.number(),
        memory: z.object({ total: z.number(), breakdown: z.record(z.string(), z.number()) }),
      }),
    }).handle(async (context) => {
      const [name, { signal }] = [nameIn(context), context.req.raw];
      const workers = await loadedWorkers(services, name, askerOf(context));
      const model = await services.names.model(name, askerOf(context));
      const own =
        isOnGrpc(model.members[0]) && workers[0]?.state === "ready" && (await ownStatus(services, model, signal));
      if (own) return { state: own.state, memory: own.memory };
      const state = workers.some((each) => each.state === "loading")
        ? "loading"
        : workers.some(({ requests }) => requests > 0)
          ? "busy"
          : "ready";
      const breakdown = Object.fromEntries(workers.map(({ label, memoryBytes }) => [label, memoryBytes]));
      return {
        state: STATES[state],
        memory: { total: workers.reduce((sum, each) => sum + each.memoryBytes, 0), breakdown },
      };
    }),
    route("POST /v1/backend/shutdown", {
      summary: "Unload a model",
      role: "admin",
      ...backendRequest,
      response: z.object({ message: z.string() }),
    }).handle(async (context) => {
      for (const { key } of await loadedWorkers(services, nameIn(context), askerOf(context))) {
        await services.runtime.stop(key, "was shut down by an admin");
      }
      return { message: "model stopped" };
    }),
  ];
}

export function statusRoutes(services: Services) {
  return [
    route("GET /version", {
      summary: "paddock's version",
      role: "user",
      response: z.object({ version: z.string() }),
    }).handle(() => ({ version: VERSION })),
    route("GET /system", {
      summary: "List the back ends and the loaded models",
      role: "admin",
      response: z.object({
        backends: z.array(z.string()),
        loaded_models: z.array(z.object({ id: z.string(), backend: z.string() })),
      }),
    }).handle(async () => {
      const loaded_models = (await loadedModels(services)).map(({ model }) => ({
        id: model.name,
        backend: backendOf(model),
      }));
      return {
        backends: [...new Set([...Object.values(BACKENDS), ...(services.folder.place.grpcTargets?.keys() ?? [])])],
        loaded_models,
      };
    }),
  ];
}

export function metricsRoutes(services: Services) {
  return [
    route("GET /metrics", { summary: "Metrics for Prometheus", role: "user", gives: "text/plain" }).handle(
      async (context) => {
        const { registry } = services.metrics;
        return context.body(await registry.metrics(), 200, { "content-type": registry.contentType });
      },
    ),
  ];
}
