import { ReadableStream } from "node:stream/web";
import type { Context } from "hono";
import { z } from "zod";
import { LIMITS } from "../../input/limits.js";
import { boundedArray, integerIn } from "../../input/validation.js";
import { preferencePairs, votesCsv } from "./exports.js";
import { changeSettings, readSettings, settingsChangeSchema, arenaSettingsSchema } from "./settings.js";
import { callerOf } from "../accounts/identify.js";
import { modelListSchema } from "../http/requests.js";
import { listOf, routesTagged } from "../accounts/route.js";
import { preparationStatusSchema } from "./battles/preparation.js";
import { boardSchema } from "./leaderboard.js";
import { tallySchema } from "./ratings/tally.js";
import type { Database } from "../db/schema.js";
import type { Arena } from "./arena.js";
import type { Lookup } from "../models/lookup.js";

const route = routesTagged("Arena");

const ids = boundedArray(z.string().max(200), 0, 1000)
  .nullish()
  .transform((given) => [...new Set(given)]);
const orderSchema = z.strictObject({
  count: integerIn(1, LIMITS.preparedBattles),
  models: modelListSchema.nullish(),
  characters: ids,
  chats: ids,
});
const scopeSchema = z.object({ model: z.array(z.string()).optional() });
const pairsQuerySchema = z.object({ format: z.enum(["text", "messages"]).default("text") });

/** An error part-way breaks the connection, so that a client cannot take half a file for a whole one. */
function download(context: Context, type: string, pieces: AsyncIterable<string>): Response {
  const body = ReadableStream.from(pieces).pipeThrough(new TextEncoderStream());
  return context.body(body, 200, { "content-type": `${type}; charset=utf-8`, "content-disposition": "attachment" });
}

interface RouteServices {
  db: Database;
  arena: Arena;
  lookup: Lookup;
}

export function arenaRoutes(services: RouteServices) {
  const { db, arena } = services;
  /** A guest sees the models that they were invited to compare. */
  async function scopeOf(context: Context, names: string[] | undefined): Promise<string[] | undefined> {
    return callerOf(context).models ?? (names && services.lookup.idsOf(names));
  }
  return [
    route("GET /v1/arena/leaderboard", {
      summary: "The ratings",
      role: "guest",
      query: scopeSchema,
      response: boardSchema,
      compresses: true,
    }).handle(async (context) => arena.leaderboard.board(await scopeOf(context, context.req.valid("query").model))),
    route("GET /v1/arena/head-to-head", {
      summary: "The wins of each pair",
      role: "guest",
      query: scopeSchema,
      response: listOf(tallySchema),
    }).handle(async (context) => ({
      data: await arena.leaderboard.headToHead(await scopeOf(context, context.req.valid("query").model)),
    })),
    route("GET /v1/arena/prepared", {
      summary: "Count the prepared battles",
      role: "developer",
      response: preparationStatusSchema,
    }).handle(() => arena.preparation.status()),
    route("POST /v1/arena/prepared", {
      summary: "Prepare battles",
      role: "developer",
      body: orderSchema,
      what: "request to prepare battles",
      response: preparationStatusSchema,
    }).handle(async (context) => {
      const order = context.req.valid("json");
      await arena.preparation.order(
        { ...order, models: await services.lookup.rivalsIn(order.models) },
        callerOf(context),
      );
      return await arena.preparation.status();
    }),
    route("DELETE /v1/arena/prepared", {
      summary: "Drop the prepared battles",
      role: "admin",
      response: preparationStatusSchema,
    }).handle(async () => {
      await arena.preparation.clear();
      return await arena.preparation.status();
    }),
    route("GET /v1/arena/settings", {
      summary: "Show the arena's settings",
      role: "developer",
      response: arenaSettingsSchema,
    }).handle(() => readSettings(db)),
    route("PATCH /v1/arena/settings", {
      summary: "Change the arena's settings",
      role: "admin",
      body: settingsChangeSchema,
      what: "arena settings",
      response: arenaSettingsSchema,
    }).handle(async (context) => {
      const changes = context.req.valid("json");
      if (changes.baseline != null) changes.baseline = (await services.lookup.servingSubmission(changes.baseline)).name;
      return await changeSettings(db, changes);
    }),
    route("GET /v1/arena/votes.csv", { summary: "Export the votes", role: "admin", gives: "text/csv" }).handle(
      async (context) => {
        const names = new Map((await arena.pool()).map(({ id, name }) => [id, name]));
        return download(context, "text/csv", votesCsv(db, names));
      },
    ),
    route("GET /v1/arena/pairs.jsonl", {
      summary: "Export the preference pairs",
      role: "admin",
      query: pairsQuerySchema,
      gives: "application/jsonl",
    }).handle((context) => {
      const { format } = context.req.valid("query");
      return download(context, "application/jsonl", preferencePairs(db, format));
    }),
  ];
}
