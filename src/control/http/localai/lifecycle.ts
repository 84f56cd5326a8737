import { type Context, Hono } from "hono";
import { z } from "zod";
import { PaddockError } from "../../../common/errors.js";
import { VERSION } from "../../../common/version.js";
import { validate } from "../../../common/validation.js";
import { workersUsedBy } from "../../catalog/models.js";
import type { WorkerStatus } from "../../runtimes/runtime.js";
import { allow } from "../identify.js";
import { loadedModels, modelNameSchema, servingModel } from "../names.js";
import { jsonBody } from "../requests.js";
import type { Services } from "../services.js";

const BACKEND = "llama-cpp";
/** Those of LocalAI's `StatusResponse`. */
const STATES = { loading: 0, busy: 1, ready: 2 };

export const backendSchema = z.object({ model: modelNameSchema });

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

export function backendRoutes(services: Services): Hono {
  return new Hono()
    .post("/backend/load", allow("admin"), async (context) => {
      const { signal } = context.req.raw;
      const model = await servingModel(services, await nameIn(context), signal);
      await services.workers.load(workersUsedBy(model), signal);
      return context.json({ loaded: [model.name], message: "model loaded" });
    })
    .on(["GET", "POST"], "/backend/monitor", allow("admin"), async (context) => {
      const workers = await workersOf(services, await nameIn(context));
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
      const loaded_models = (await loadedModels(services)).map(({ model }) => ({ id: model.name, backend: BACKEND }));
      return context.json({ backends: [BACKEND], loaded_models });
    });
  if (disablesMetrics) return routes;
  return routes.get("/metrics", allow("user"), async (context) => {
    const { registry } = services.metrics;
    return context.body(await registry.metrics(), 200, { "content-type": registry.contentType });
  });
}
