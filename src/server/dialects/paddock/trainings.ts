import { createReadStream } from "node:fs";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { Readable } from "node:stream";
import { Hono } from "hono";
import { PaddockError } from "../../../errors/errors.js";
import { validate } from "../../../input/validation.js";
import { trainingOrderSchema } from "../../training/trainings.js";
import { allow, callerOf } from "../../accounts/identify.js";
import { jsonBody } from "../../http/requests.js";
import type { Services } from "../services.js";

/** They read everyone's chats, so they are an admin's. */
export function trainingRoutes({ trainings }: Services): Hono {
  async function filesOf(id: string): Promise<{ folder: string; names: string[] }> {
    const { folder, state } = await trainings.require(id);
    if (folder) return { folder, names: await readdir(folder) };
    throw new PaddockError("conflict", `${id} is ${state}, so it has no files. "paddock train list" says more.`);
  }
  return new Hono()
    .get("/", allow("admin"), async (context) => context.json({ data: await trainings.list() }))
    .post("/", allow("admin"), async (context) => {
      const order = validate(trainingOrderSchema, await jsonBody(context), "training");
      return context.json(await trainings.start(order, callerOf(context)));
    })
    .get("/:id", allow("admin"), async (context) => context.json(await trainings.require(context.req.param("id"))))
    .delete("/:id", allow("admin"), async (context) => {
      await trainings.remove(context.req.param("id"));
      return context.json({ id: context.req.param("id"), deleted: true });
    })
    .get("/:id/files", allow("admin"), async (context) =>
      context.json({ data: (await filesOf(context.req.param("id"))).names }),
    )
    .get("/:id/files/:name", allow("admin"), async (context) => {
      const [{ folder, names }, name] = [await filesOf(context.req.param("id")), context.req.param("name")];
      if (!names.includes(name)) {
        throw new PaddockError("not_found", `It has no such file. Its files are ${names.join(", ")}.`);
      }
      const body = Readable.toWeb(createReadStream(join(folder, name)));
      return context.body(body, 200, {
        "content-type": "application/octet-stream",
        "content-disposition": "attachment",
      });
    });
}
