import { Hono } from "hono";
import { allow } from "../identify.js";
import { servingModel } from "../names.js";
import type { Services } from "../services.js";

function modelObject(id: string, createdAt: number): object {
  return { id, object: "model", created: Math.floor(createdAt / 1000), owned_by: "paddock" };
}

export function modelRoutes(services: Services): Hono {
  return new Hono()
    .get("/models", allow("user"), async (context) => {
      const names = [...(await services.endpoints.list()), ...(await services.models.servingNames())];
      return context.json({ object: "list", data: names.map(({ name, createdAt }) => modelObject(name, createdAt)) });
    })
    .get("/models/:name{.+}", allow("user"), async (context) => {
      const name = context.req.param("name");
      const { createdAt } = (await services.endpoints.find(name)) ?? (await servingModel(services, name));
      return context.json(modelObject(name, createdAt));
    });
}
