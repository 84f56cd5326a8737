import { z } from "zod";
import { listOf, route } from "../../accounts/route.js";
import type { Services } from "../services.js";

const TASKS: Record<string, string> = {
  transcriber: "speech-to-text",
  voice: "text-to-speech",
  painter: "text-to-image",
};

const modelSchema = z.object({ id: z.string(), object: z.literal("model"), created: z.number(), owned_by: z.string() });

function modelObject(id: string, createdAt: number): z.infer<typeof modelSchema> {
  return { id, object: "model", created: Math.floor(createdAt / 1000), owned_by: "paddock" };
}

export const modelListRoute = (services: Services) => [
  route("GET /v1/models", "user", "List the names that answer")
    .returns(listOf(modelSchema.extend({ task: z.string().optional() })).extend({ object: z.literal("list") }))
    .handle(async () => ({
      object: "list",
      data: (await services.names.list()).map(({ name, createdAt, kind = "" }) => ({
        ...modelObject(name, createdAt),
        task: TASKS[kind],
      })),
    })),
];

export const modelRoute = (services: Services) => [
  route("GET /v1/models/:name{.+}", "user", "Show one model")
    .returns(modelSchema)
    .handle(async ({ path: { name }, asker }) =>
      modelObject(name, (await services.names.describe(name, asker)).createdAt),
    ),
];
