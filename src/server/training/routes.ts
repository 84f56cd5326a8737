import { createReadStream } from "node:fs";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { PaddockError } from "../../errors/errors.js";
import { askerOf } from "../accounts/identify.js";
import { deletedSchema, listOf, routesTagged } from "../accounts/route.js";
import { trainingInfoSchema, trainingOrderSchema, type Trainings } from "./trainings.js";
import { streamOf } from "../http/streams.js";

const route = routesTagged("Evaluations and training");

/** They read everyone's chats, so they are an admin's. */
export function trainingRoutes(trainings: Trainings) {
  async function filesOf(id: string): Promise<{ folder: string; names: string[] }> {
    const { folder, state } = await trainings.require(id);
    if (folder) return { folder, names: await readdir(folder) };
    throw new PaddockError("conflict", `${id} is ${state}, so it has no files. "paddock train list" says more.`);
  }
  return [
    route("GET /v1/trainings", {
      summary: "List the trainings",
      role: "admin",
      response: listOf(trainingInfoSchema),
    }).handle(async () => ({ data: await trainings.list() })),
    route("POST /v1/trainings", {
      summary: "Train a reward model on the votes",
      role: "admin",
      body: trainingOrderSchema,
      what: "training",
      response: trainingInfoSchema,
    }).handle(async (context) => {
      const order = context.req.valid("json");
      return await trainings.start(order, askerOf(context));
    }),
    route("GET /v1/trainings/:id", { summary: "Show a training", role: "admin", response: trainingInfoSchema }).handle(
      (context) => trainings.require(context.req.param("id")),
    ),
    route("DELETE /v1/trainings/:id", {
      summary: "Cancel a training, or delete its folder",
      role: "admin",
      response: deletedSchema,
    }).handle(async (context) => {
      await trainings.remove(context.req.param("id"));
      return { id: context.req.param("id"), deleted: true };
    }),
    route("GET /v1/trainings/:id/files", {
      summary: "List a trained folder",
      role: "admin",
      response: listOf(z.string()),
    }).handle(async (context) => ({ data: (await filesOf(context.req.param("id"))).names })),
    route("GET /v1/trainings/:id/files/:name", {
      summary: "Download one of its files",
      role: "admin",
      gives: "application/octet-stream",
    }).handle(async (context) => {
      const [{ folder, names }, name] = [await filesOf(context.req.param("id")), context.req.param("name")];
      if (!names.includes(name)) {
        throw new PaddockError("not_found", `It has no such file. Its files are ${names.join(", ")}.`);
      }
      const body = streamOf(createReadStream(join(folder, name)));
      return context.body(body, 200, {
        "content-type": "application/octet-stream",
        "content-disposition": "attachment",
      });
    }),
  ];
}
