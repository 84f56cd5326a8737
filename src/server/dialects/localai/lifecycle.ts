import { type Context, Hono } from "hono";
import { z } from "zod";
import { PaddockError, toFailure } from "../../../errors/errors.js";
import type { StatusEvent } from "../../../protocol/backends.js";
import { VERSION } from "../../../host/version.js";
import { validate } from "../../../input/validation.js";
import { isOnGrpc, type Model, workersUsedBy } from "../../models/models.js";
import type { WorkerSpec, WorkerStatus } from "../../runtime/runtime.js";
import { allow } from "../../accounts/identify.js";
import { loadedModels, modelNameSchema, servingModel } from "../names.js";
import { jsonBody } from "../../http/requests.js";
import type { Services } from "../services.js";

const BACKENDS = {
  llama: "llama-cpp",
  whisper: "whisper",
  piper: "piper",
  "sd-server": "stablediffusion-ggml",
  url: "cloud-proxy",
};
/** Those of LocalAI's `StatusResponse`. */
const STATES = { loading: 0, busy: 1, ready: 2 };

export const backendSchema = z.object({ model: modelNameSchema });

function backendOf(model: Model): string {
  const worker = workersUsedBy(model)[0] as WorkerSpec;
  if (!("backend" in worker)) return BACKENDS.llama;
  return worker.backend.kind === "grpc" ? worker.backend.name : BACKENDS[worker.backend.kind];
}

const nameIn = async (context: Context): Promise<string> =>
  validate(backendSchema, { model: context.req.query("model"), ...(await jsonBody(context)) }, "request").model;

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

export function backendRoutes(services: Services): Hono {
  return new Hono()
    .post("/backend/load", allow("admin"), async (context) => {
      const { signal } = context.req.raw;
      const model = await servingModel(services, await nameIn(context), signal);
      await services.workers.load(workersUsedBy(model), signal);
      return context.json({ loaded: [model.name], message: "model loaded" });
    })
    .on(["GET", "POST"], "/backend/monitor", allow("admin"), async (context) => {
      const [name, { signal }] = [await nameIn(context), context.req.raw];
      const workers = await workersOf(services, name);
      const model = await servingModel(services, name, signal);
      const own = isOnGrpc(model) && workers[0]?.state === "ready" && (await ownStatus(services, model, signal));
      if (own) return context.json({ state: own.state, memory: own.memory });
      const state = workers.some((each) => each.state === "loading")
        ? "loading"
        : workers.some(({ requests }) => requests > 0)
          ? "busy"
          : "ready";
      const breakdown = Object.fromEntries(workers.map(({ label, memoryBytes }) => [label, memoryBytes]));
      return context.json({
        state: STATES[state],
        memory: { total: workers.reduce((sum, each) => sum + each.memoryBytes, 0), breakdown },
      });
    })
    .post("/backend/shutdown", allow("admin"), async (context) => {
      for (const { key } of await workersOf(services, await nameIn(context))) {
        await services.runtime.stop(key, "was shut down by an admin");
      }
      return context.json({ message: "model stopped" });
    });
}

export function statusRoutes(services: Services, { disablesMetrics }: { disablesMetrics?: boolean }): Hono {
  const routes = new Hono()
    .get("/version", allow("user"), (context) => context.json({ version: VERSION }))
    .get("/system", allow("admin"), async (context) => {
      const loaded_models = (await loadedModels(services)).map(({ model }) => ({
        id: model.name,
        backend: backendOf(model),
      }));
      return context.json({
        backends: [...new Set([...Object.values(BACKENDS), ...(services.folder.place.grpcTargets?.keys() ?? [])])],
        loaded_models,
      });
    });
  if (disablesMetrics) return routes;
  return routes.get("/metrics", allow("user"), async (context) => {
    const { registry } = services.metrics;
    return context.body(await registry.metrics(), 200, { "content-type": registry.contentType });
  });
}
