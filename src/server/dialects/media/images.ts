import { randomBytes, randomInt } from "node:crypto";
import { fileTypeFromBuffer } from "file-type";
import { getMimeType } from "hono/utils/mime";
import { z } from "zod";
import { conflict, invalid, notFound, PaddockError } from "../../../errors/errors.js";
import { LIMITS } from "../../../input/limits.js";
import { HOUR_MS } from "../../../input/time.js";
import { integerIn } from "../../../input/validation.js";
import { callerOf } from "../../accounts/identify.js";
import { listOf, route } from "../../accounts/route.js";
import { authorsOf, erasedSince, lastErasure } from "../../arena/authors.js";
import { userKeyOf } from "../../arena/feedback/replies.js";
import { scopeOf } from "../../chat/scopes.js";
import { clockOf, SLACK_MS } from "../../db/clock.js";
import type { Database } from "../../db/schema.js";
import { concurrently } from "../../db/transactions.js";
import { extensionFields, userOf } from "../../http/requests.js";
import type { Services } from "../services.js";
import { mediaModel } from "./model.js";

const SIDES = { least: 16, most: 4096 };
const SIZE_RULE = `must be WIDTHxHEIGHT, each from ${SIDES.least} to ${SIDES.most}, such as 512x512`;
const isSide = (side: number): boolean => Number.isInteger(side) && side >= SIDES.least && side <= SIDES.most;
const DEFAULT_STEPS = 15;
const MAX_SEED = 2 ** 31 - 1;

const prompt = z.string().trim().max(32_000);
const imageSchema = z.object({
  model: z.string().trim().nullish(),
  prompt: prompt.min(1, "must hold some text"),
  negative_prompt: prompt.nullish(),
  n: integerIn(1, 10).nullish(),
  size: z
    .string()
    .nullish()
    .transform((size) => (size && size !== "auto" ? size : "512x512").split(/[x×]/i).map(Number))
    .refine((sides) => sides.length === 2 && sides.every(isSide), SIZE_RULE),
  step: integerIn(0, 1000).nullish(),
  seed: integerIn(-1, MAX_SEED - 10).nullish(),
  mode: z.int32().nullish(),
  file: z.string().nullish(),
  user: extensionFields.user,
  safety_identifier: extensionFields.safety_identifier,
  response_format: z.enum(["url", "b64_json"]).nullish(),
});

const madeSchema = z.union([z.object({ url: z.string() }), z.object({ b64_json: z.string() })]);

/** A few gigabytes at most. Past it, the oldest go before their hour is over. */
const MAX_KEPT = 1000;

interface Maker {
  account: string;
  user_key: string | null;
  /** From `lastErasure`, when the request began. */
  since: number;
}

/** In the database, so that any server can hand it out. Its name is all that guards it. */
async function keepImage(db: Database, base64: string, extension: string, { since, ...maker }: Maker): Promise<string> {
  const name = `${randomBytes(16).toString("hex")}.${extension}`;
  await concurrently(db, async (transaction) => {
    const erased = await erasedSince(transaction, since);
    if (authorsOf(maker).some((author) => erased.has(author))) {
      throw conflict("Its user's data was erased while the image was made, so it was not kept. Generate it again.");
    }
    const row = { ...maker, name, base64, expires_at: clockOf(db).latest() + HOUR_MS };
    await transaction.insertInto("generated_images").values(row).execute();
  });
  return name;
}

export async function keptImage(db: Database, name: string): Promise<string | undefined> {
  const images = db.selectFrom("generated_images").select("base64").where("expires_at", ">", clockOf(db).latest());
  return (await images.where("name", "=", name).executeTakeFirst())?.base64;
}

export async function eraseOldImages(db: Database): Promise<void> {
  const last = clockOf(db).latest() + HOUR_MS;
  await db
    .updateTable("generated_images")
    .set({ expires_at: last })
    .where("expires_at", ">", last + SLACK_MS)
    .execute();
  const current = db.selectFrom("generated_images").select("name").where("expires_at", ">", clockOf(db).earliest());
  await db
    .deleteFrom("generated_images")
    .where("name", "not in", current.orderBy("expires_at", "desc").limit(MAX_KEPT))
    .execute();
}

async function extensionOf(base64: string): Promise<string | undefined> {
  const { ext = "" } = (await fileTypeFromBuffer(Buffer.from(base64.slice(0, 8000), "base64"))) ?? {};
  return ["png", "jpg", "webp"].includes(ext) ? ext : undefined;
}

export const imageRoutes = (services: Services) => [
  route("POST /v1/images/generations", "user", "Make images")
    .body(imageSchema, "image request")
    .with({ maxBytes: LIMITS.imageBodyBytes })
    .returns(listOf(madeSchema).extend({ created: z.number() }))
    .handle(async ({ context, body, caller, signal }) => {
      const user = userOf(body);
      const user_key = user ? userKeyOf(user) : null;
      const maker = { account: callerOf(context).name, user_key, since: await lastErasure(services.db) };
      const source = body.file?.replace(/^data:[^,]*,/, "") || undefined;
      if (source && !(await extensionOf(source))) {
        throw invalid("file is not a PNG, JPEG or WebP image in base64. Send the image itself; no URL is fetched.");
      }
      const { name, workers, revision } = await mediaModel(context, services, "painter", body.model);
      const [prompt = "", negative] = body.prompt.split(/\|(.*)/s);
      const [width, height] = body.size as [number, number];
      const negativePrompt = body.negative_prompt ?? negative ?? "";
      const steps = body.step || revision.steps || DEFAULT_STEPS;
      const scope = await scopeOf(services.db, caller);
      const request = { prompt, negativePrompt, width, height, steps, source, mode: body.mode ?? undefined, scope };
      const given = body.seed ?? revision.seed ?? -1;
      const data: z.infer<typeof madeSchema>[] = [];
      for (let index = 0; index < (body.n ?? 1); index++) {
        const seed = given < 0 ? randomInt(1, MAX_SEED) : given + index;
        for await (const event of services.workers.call(workers.generator, "draw", { ...request, seed }, signal)) {
          if (event.type !== "image") continue;
          const extension = await extensionOf(event.image);
          if (!extension) {
            throw new PaddockError("backend_failed", `What ${name} made is not an image. See its back end's log.`);
          }
          const origin = services.publicUrl(new URL(context.req.url));
          data.push(
            body.response_format === "b64_json"
              ? { b64_json: event.image }
              : { url: `${origin}/generated-images/${await keepImage(services.db, event.image, extension, maker)}` },
          );
        }
      }
      return { created: Math.floor(Date.now() / 1000), data };
    }),
];

/** It takes no key, so that a page can show the image. */
export const generatedImageRoute = ({ db }: Services) => [
  route("GET /generated-images/:name", "anonymous", "Fetch an image, within an hour of its making")
    .gives("image/*")
    .handle(async ({ context, path: { name } }) => {
      const image = await keptImage(db, name);
      if (!image) throw notFound("There is no such image. One is kept for an hour; generate it again.");
      return context.body(Buffer.from(image, "base64"), 200, {
        "content-type": getMimeType(name) as string,
        "x-content-type-options": "nosniff",
        "cache-control": "private, max-age=3600",
      });
    }),
];
