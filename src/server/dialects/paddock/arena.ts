import { ReadableStream } from "node:stream/web";
import { promisify } from "node:util";
import { gzip } from "node:zlib";
import { type Context, Hono } from "hono";
import { z } from "zod";
import { LIMITS } from "../../../input/limits.js";
import { boundedArray, integerIn, validate } from "../../../input/validation.js";
import { preferencePairs, votesCsv } from "../../arena/exports.js";
import { changeSettings, readSettings, settingsChangeSchema } from "../../arena/settings.js";
import { allow, callerOf } from "../../accounts/identify.js";
import { idsOf, modelListSchema, rivalsIn, servingSubmission } from "../names.js";
import { jsonBody } from "../../http/requests.js";
import type { Services } from "../services.js";

const ids = boundedArray(z.string().max(200), 0, 1000)
  .nullish()
  .transform((given) => [...new Set(given)]);
export const orderSchema = z.strictObject({
  count: integerIn(1, LIMITS.preparedBattles),
  models: modelListSchema.nullish(),
  characters: ids,
  chats: ids,
});
export const pairsQuerySchema = z.object({ format: z.enum(["text", "messages"]).default("text") });

/** An error part-way breaks the connection, so that a client cannot take half a file for a whole one. */
function download(context: Context, type: string, pieces: AsyncIterable<string>): Response {
  const body = ReadableStream.from(pieces).pipeThrough(new TextEncoderStream());
  return context.body(body, 200, { "content-type": `${type}; charset=utf-8`, "content-disposition": "attachment" });
}

export function arenaRoutes(services: Services): Hono {
  const { db, arena } = services;
  const packed = new WeakMap<object, Promise<Buffer>>();
  /** A guest sees the models that they were invited to compare. */
  async function scopeOf(context: Context): Promise<string[] | undefined> {
    const names = context.req.queries("model");
    return callerOf(context).models ?? (names && idsOf(services, names));
  }
  return new Hono()
    .get("/leaderboard", allow("guest"), async (context) => {
      const board = await arena.leaderboard.board(await scopeOf(context));
      context.header("vary", "accept-encoding");
      if (!context.req.header("accept-encoding")?.includes("gzip")) return context.json(board);
      if (!packed.has(board)) packed.set(board, promisify(gzip)(JSON.stringify(board)));
      return context.body((await packed.get(board)) as Buffer<ArrayBuffer>, 200, {
        "content-type": "application/json",
        "content-encoding": "gzip",
      });
    })
    .get("/head-to-head", allow("guest"), async (context) =>
      context.json({ data: await arena.leaderboard.headToHead(await scopeOf(context)) }),
    )
    .get("/prepared", allow("developer"), async (context) => context.json(await arena.preparation.status()))
    .post("/prepared", allow("developer"), async (context) => {
      const order = validate(orderSchema, await jsonBody(context), "request to prepare battles");
      await arena.preparation.order({ ...order, models: await rivalsIn(services, order.models) }, callerOf(context));
      return context.json(await arena.preparation.status());
    })
    .delete("/prepared", allow("admin"), async (context) => {
      await arena.preparation.clear();
      return context.json(await arena.preparation.status());
    })
    .get("/settings", allow("developer"), async (context) => context.json(await readSettings(db)))
    .patch("/settings", allow("admin"), async (context) => {
      const changes = validate(settingsChangeSchema, await jsonBody(context), "arena settings");
      if (changes.baseline != null) changes.baseline = (await servingSubmission(services, changes.baseline)).name;
      return context.json(await changeSettings(db, changes));
    })
    .get("/votes.csv", allow("admin"), async (context) => {
      const names = new Map((await arena.pool()).map(({ id, name }) => [id, name]));
      return download(context, "text/csv", votesCsv(db, names));
    })
    .get("/pairs.jsonl", allow("admin"), (context) => {
      const { format } = validate(pairsQuerySchema, context.req.query(), "query");
      return download(context, "application/jsonl", preferencePairs(db, format));
    });
}
