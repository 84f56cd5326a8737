import { Readable } from "node:stream";
import type { Context } from "hono";
import { z } from "zod";
import { PaddockError } from "../../errors/errors.js";
import { LIMITS } from "../../input/limits.js";
import { boundedArray, integerIn } from "../../input/validation.js";
import { askerOf, callerOf } from "../accounts/identify.js";
import { listOf, routesTagged } from "../accounts/route.js";
import type { Database } from "../db/schema.js";
import { modelListSchema } from "../http/requests.js";
import { modelNameSchema, type Names } from "../models/names.js";
import type { WorkerClient } from "../runtime/client.js";
import type { Arena } from "./arena.js";
import { preparationStatusSchema } from "./battles/preparation.js";
import { enterRivals } from "./entrants.js";
import { preferencePairs, votesCsv } from "./exports.js";
import { misfitSchema, misfitsOf } from "./fit.js";
import { boardSchema } from "./leaderboard.js";
import { contestantsIn } from "./pool.js";
import { tallySchema } from "./ratings/tally.js";
import type { Retirer } from "./retirer.js";
import { arenaSettingsSchema, changeSettings, readSettings, settingsChangeSchema } from "./settings.js";
import { streamOf } from "../http/streams.js";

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
  const body = streamOf(Readable.from(pieces, { objectMode: false }));
  return context.body(body, 200, { "content-type": `${type}; charset=utf-8`, "content-disposition": "attachment" });
}

interface RouteServices {
  db: Database;
  arena: Arena;
  names: Names;
  workers: WorkerClient;
  retirer: Retirer;
}

export function arenaRoutes(services: RouteServices) {
  const { db, arena, names } = services;
  /** A guest sees the models that they were invited to compare. */
  async function scopeOf(context: Context, given: string[] | undefined): Promise<string[] | undefined> {
    const caller = callerOf(context);
    const scope = caller.models ?? given;
    return scope && [...new Set((await Promise.all(scope.map((name) => names.idsOf(name, caller)))).flat())];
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
      response: preparationStatusSchema.extend({ models: z.array(z.string()).optional() }),
    }).handle(async (context) => {
      const order = context.req.valid("json");
      const models = await enterRivals(services, order.models, askerOf(context));
      await arena.preparation.order({ ...order, models }, callerOf(context));
      return { ...(await arena.preparation.status()), models };
    }),
    route("POST /v1/arena/fit", {
      summary: "Say what each model would not be shown of each scene",
      role: "developer",
      body: orderSchema.omit({ count: true }).extend({ models: boundedArray(modelNameSchema, 1, 256).nullish() }),
      response: listOf(misfitSchema),
    }).handle(async (context) => {
      const [body, asker] = [context.req.valid("json"), askerOf(context)];
      const chosen = await Promise.all(
        (body.models ?? (await contestantsIn(arena.pool))).map((name) => names.model(name, asker)),
      );
      return {
        data: await misfitsOf(services.workers, chosen, await arena.scenes.longest(body, asker.caller), asker.signal),
      };
    }),
    route("DELETE /v1/arena/contestants/:name{.+}", {
      summary: "Take a model of the folder out of battles",
      role: "admin",
      response: z.object({ withdrawn: z.array(z.string()) }),
    }).handle(async (context) => {
      const name = context.req.param("name");
      if (await names.submissionId(name, callerOf(context))) {
        throw new PaddockError(
          "conflict",
          `${name} is a submission, which is in the arena for as long as it is deployed. Deactivate it.`,
        );
      }
      const entrants = await arena.pool({ ids: await names.idsOf(name, callerOf(context)), statuses: ["deployed"] });
      const withdrawn = entrants.flatMap(({ id, retirement }) => (retirement ? [] : id));
      for (const id of withdrawn) await services.retirer.withdraw(id);
      return { withdrawn };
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
      if (changes.baseline != null) changes.baseline = (await names.pin(changes.baseline, askerOf(context))).id;
      return await changeSettings(db, changes);
    }),
    route("GET /v1/arena/votes.csv", { summary: "Export the votes", role: "admin", gives: "text/csv" }).handle(
      async (context) => {
        const shown = new Map((await arena.pool()).map(({ id, name }) => [id, name]));
        return download(context, "text/csv", votesCsv(db, shown));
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
