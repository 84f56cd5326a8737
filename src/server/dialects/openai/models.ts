import { z } from "zod";
import { askerOf } from "../../accounts/identify.js";
import { listOf, routesTagged } from "../../accounts/route.js";
import type { Services } from "../services.js";

const route = routesTagged("OpenAI");

const TASKS: Record<string, string> = {
  transcriber: "speech-to-text",
  voice: "text-to-speech",
  painter: "text-to-image",
};

const modelSchema = z.object({ id: z.string(), object: z.literal("model"), created: z.number(), owned_by: z.string() });

function modelObject(id: string, createdAt: number): z.infer<typeof modelSchema> {
  return { id, object: "model", created: Math.floor(createdAt / 1000), owned_by: "paddock" };
}

export function modelListRoute(services: Services) {
  return [
    route("GET /v1/models", {
      summary: "List the names that answer",
      role: "user",
      response: listOf(modelSchema.extend({ task: z.string().optional() })).extend({ object: z.literal("list") }),
    }).handle(async () => ({
      object: "list",
      data: (await services.names.list()).map(({ name, createdAt, kind = "" }) => ({
        ...modelObject(name, createdAt),
        task: TASKS[kind],
      })),
    })),
  ];
}

export function modelRoute(services: Services) {
  return [
    route("GET /v1/models/:name{.+}", { summary: "Show one model", role: "user", response: modelSchema }).handle(
      async (context) => {
        const name = context.req.param("name");
        const { createdAt } = await services.names.describe(name, askerOf(context));
        return modelObject(name, createdAt);
      },
    ),
  ];
}
