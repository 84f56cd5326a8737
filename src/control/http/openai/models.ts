import { Hono } from "hono";
import { type Services, servingModel } from "../requests.js";

function modelObject(id: string, createdAt: number): object {
  return { id, object: "model", created: Math.floor(createdAt / 1000), owned_by: "paddock" };
}

export function modelRoutes(services: Services): Hono {
  return new Hono()
    .get("/models", async (context) => {
      const names = await services.models.servingNames();
      return context.json({ object: "list", data: names.map(({ name, createdAt }) => modelObject(name, createdAt)) });
    })
    .get("/models/:name{.+}", async (context) => {
      const name = context.req.param("name");
      return context.json(modelObject(name, (await servingModel(services, name)).createdAt));
    });
}
