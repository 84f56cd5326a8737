import { Readable } from "node:stream";
import type { Context } from "hono";
import { z } from "zod";
import { conflict, toFailure } from "../../errors/errors.js";
import { LIMITS } from "../../input/limits.js";
import { boundedArray, integerIn } from "../../input/validation.js";
import type { Caller } from "../accounts/caller.js";
import { callerOf } from "../accounts/identify.js";
import { listOf, route } from "../accounts/route.js";
import { scopeOf } from "../chat/scopes.js";
import { modelListSchema, modelNameSchema, sceneChoiceSchema } from "../http/requests.js";
import { streamOf } from "../http/streams.js";
import type { Model } from "../models/model.js";
import { preparationStatusSchema } from "./battles/preparation.js";
import { enterRivals } from "./entrants.js";
import { preferencePairs, votesCsv } from "./exports.js";
import { misfitSchema, misfitsOf } from "./fit.js";
import { boardSchema } from "./leaderboard.js";
import { contestantsIn } from "./pool.js";
import { tallySchema } from "./ratings/tally.js";
import type { ArenaServices } from "./services.js";
import { arenaSettingsSchema, changeSettings, readSettings, settingsChangeSchema } from "./settings.js";

const orderSchema = z.strictObject({
  count: integerIn(1, LIMITS.preparedBattles),
  models: modelListSchema.nullish(),
  ...sceneChoiceSchema.shape,
});
const scopeSchema = z.object({ model: z.array(z.string()).optional() });
const pairsQuerySchema = z.object({ format: z.enum(["text", "messages"]).default("text") });

/** An error part-way breaks the connection, so that a client cannot take half a file for a whole one. */
function download(context: Context, type: string, pieces: AsyncIterable<string>): Response {
  const body = streamOf(Readable.from(pieces, { objectMode: false }));
  return context.body(body, 200, { "content-type": `${type}; charset=utf-8`, "content-disposition": "attachment" });
}

export function arenaRoutes(services: ArenaServices) {
  const { db, arena, names } = services;
  /** A name that no model answers to may be one that the board shows. Deployed models have it first. */
  const idsOnBoard = (name: string, caller: Caller): Promise<string[]> =>
    names.idsOf(name, caller).catch(async (error: unknown) => {
      if (toFailure(error).code !== "model_not_found") throw error;
      for (const filter of [{ statuses: ["deployed"] as const }, undefined]) {
        const named = (await arena.pool(filter)).filter((each) => each.name.toLowerCase() === name.toLowerCase());
        if (named.length > 0) return named.map(({ id }) => id);
      }
      throw error;
    });
  /** A guest sees the models that they were invited to compare. */
  async function modelsIn(context: Context, given: string[] | undefined): Promise<string[] | undefined> {
    const caller = callerOf(context);
    const scope = caller.models ?? given;
    return scope && [...new Set((await Promise.all(scope.map((name) => idsOnBoard(name, caller)))).flat())];
  }
  return [
    route("GET /v1/arena/leaderboard", "guest", "The ratings")
      .query(scopeSchema)
      .with({ compresses: true })
      .returns(boardSchema)
      .handle(async ({ context, query }) => arena.leaderboard.board(await modelsIn(context, query.model))),
    route("GET /v1/arena/head-to-head", "guest", "The wins of each pair")
      .query(scopeSchema)
      .with({ compresses: true })
      .returns(listOf(tallySchema))
      .handle(async ({ context, query }) => ({
        data: await arena.leaderboard.headToHead(await modelsIn(context, query.model)),
      })),
    route("GET /v1/arena/prepared", "developer", "Count the prepared battles")
      .returns(preparationStatusSchema)
      .handle(() => arena.preparation.status()),
    route("POST /v1/arena/prepared", "developer", "Prepare battles")
      .body(orderSchema, "request to prepare battles")
      .returns(preparationStatusSchema.extend({ models: z.array(z.string()).optional() }))
      .handle(async ({ body: order, caller, asker }) => {
        const models = await enterRivals(services, order.models, asker);
        await arena.preparation.order({ ...order, models }, caller);
        return { ...(await arena.preparation.status()), models };
      }),
    route("POST /v1/arena/fit", "developer", "Say what each model would not be shown of each scene")
      .body(orderSchema.omit({ count: true }).extend({ models: boundedArray(modelNameSchema, 1, 256).nullish() }))
      .returns(listOf(misfitSchema))
      .handle(async ({ body, asker }) => {
        // Battles may be ordered for a model that is still pending, which has no prompts to show yet.
        const chosen: Model[] = [];
        for (const name of body.models ?? (await contestantsIn(arena.pool))) {
          await names.model(name, asker).then(
            (model) => chosen.push(model),
            (error: unknown) => toFailure(error).code === "model_not_ready" || Promise.reject(error as Error),
          );
        }
        const scenes = await arena.scenes.longest(body, asker.caller);
        const scope = await scopeOf(services.db, asker.caller);
        return { data: await misfitsOf(services.workers, chosen, scenes, scope, asker.signal) };
      }),
    route("DELETE /v1/arena/contestants/:name{.+}", "admin", "Take a model of the folder out of battles")
      .returns(z.object({ withdrawn: z.array(z.string()) }))
      .handle(async ({ path: { name }, caller }) => {
        if (await names.submissionId(name, caller)) {
          throw conflict(
            `${name} is a submission, which is in the arena for as long as it is deployed. Deactivate it.`,
          );
        }
        const entrants = await arena.pool({ ids: await names.idsOf(name, caller), statuses: ["deployed"] });
        const withdrawn = entrants.flatMap(({ id, retirement }) => (retirement ? [] : id));
        for (const id of withdrawn) await services.retirer.withdraw(id);
        return { withdrawn };
      }),
    route("DELETE /v1/arena/prepared", "admin", "Drop the prepared battles")
      .returns(preparationStatusSchema)
      .handle(async ({ caller }) => {
        await arena.preparation.clear(caller);
        return arena.preparation.status();
      }),
    route("GET /v1/arena/settings", "developer", "Show the arena's settings")
      .returns(arenaSettingsSchema)
      .handle(() => readSettings(db)),
    route("PATCH /v1/arena/settings", "admin", "Change the arena's settings")
      .body(settingsChangeSchema, "arena settings")
      .returns(arenaSettingsSchema)
      .handle(async ({ body: changes, asker }) => {
        if (changes.baseline != null) changes.baseline = (await names.pin(changes.baseline, asker)).id;
        return changeSettings(db, changes);
      }),
    route("GET /v1/arena/votes.csv", "admin", "Export the votes")
      .gives("text/csv")
      .handle(async ({ context }) => {
        const shown = new Map((await arena.pool()).map(({ id, name }) => [id, name]));
        return download(context, "text/csv", votesCsv(db, shown));
      }),
    route("GET /v1/arena/pairs.jsonl", "admin", "Export the preference pairs")
      .query(pairsQuerySchema)
      .gives("application/jsonl")
      .handle(({ context, query: { format }, caller }) =>
        download(context, "application/jsonl", preferencePairs(db, format, caller)),
      ),
  ];
}
