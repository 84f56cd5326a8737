import { Hono } from "hono";
import { allow } from "../../accounts/identify.js";
import { allNames, servingModel } from "../names.js";
import type { Services } from "../services.js";

const TASKS: Record<string, string> = {
  transcriber: "speech-to-text",
  voice: "text-to-speech",
  painter: "text-to-image",
};

function modelObject(id: string, createdAt: number): object {
  return { id, object: "model", created: Math.floor(createdAt / 1000), owned_by: "paddock" };
}

export function modelListRoute(services: Services): Hono {
  return new Hono().get("/models", allow("user"), async (context) =>
    context.json({
      object: "list",
      data: (await allNames(services)).map(({ name, createdAt, kind = "" }) => ({
        ...modelObject(name, createdAt),
        task: TASKS[kind],
      })),
    }),
  );
}

export function modelRoute(services: Services): Hono {
  return new Hono().get("/models/:name{.+}", allow("user"), async (context) => {
    const name = context.req.param("name");
    const { createdAt } =
      (await services.endpoints.find(name)) ??
      (await services.folder.find(name)) ??
      (await servingModel(services, name, context.req.raw.signal));
    return context.json(modelObject(name, createdAt));
  });
}
