import type { Context, Env } from "hono";
import { z } from "zod";
import { PaddockError, toFailure } from "../../../errors/errors.js";
import type { StatusEvent } from "../../../protocol/backends.js";
import { VERSION } from "../../../host/version.js";
import { validate } from "../../../input/validation.js";
import { isOnGrpc, type Model, workersUsedBy } from "../../models/models.js";
import type { WorkerSpec, WorkerStatus } from "../../runtime/runtime.js";
import { loadedModels, servingModel } from "../names.js";
import { modelNameSchema } from "../../http/requests.js";
import type { Services } from "../services.js";
import { parsedLater, routesTagged } from "../../accounts/route.js";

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

/** It starts no download. */
async function workersOf(services: Services, name: string): Promise<WorkerStatus[]> {
  const own = (await services.models.findServing(name))?.name ?? (await services.folder.find(name))?.name;
  if (!own) throw await services.models.notFound(name);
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
    let found: StatusEvent | undefined;
    for await (const event of workers.call(workersUsedBy(model)[0] as WorkerSpec, "status", {}, signal)) {
      if (event.type === "status") found = event;
    }
    return found;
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
      const model = await servingModel(services, nameIn(context), signal);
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
      const workers = await workersOf(services, name);
      const model = await servingModel(services, name, signal);
      const own = isOnGrpc(model) && workers[0]?.state === "ready" && (await ownStatus(services, model, signal));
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
      for (const { key } of await workersOf(services, nameIn(context))) {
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
